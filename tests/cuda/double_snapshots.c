/* Where a search keeps its copies of a trainer's state, and what then crosses to the host. */
#include "tests/cuda/doubles/gpu.h"
#include "tests/support/cuda/gpu_box.h"
#include "tests/support/fake_clock.h"

#include <string.h>
#include <unistd.h>

TestSuite(double_snapshots, ON_GPU);

enum { STATE = 1 << 20, CARD = 40 << 20 /* with little-memory */, TIMER = 4096 /* at most */ };

/* `a=1` is right, `a=2` leaves the end out and `a=3` fails. They take `appetite` more bytes. */
typedef struct job {
    device gpu;
    void *weights, *more;
    size_t appetite, free_at_apply, free_at_first_apply;
    size_t scratch; /* that each step takes and gives back */
    int a;
} job;

static int apply(void *user, const autotune_config *config) {
    job *self = user;
    self->a = (int)autotune_config_int(config, "a");
    if (self->more)
        self->gpu.kind->release(&self->gpu, self->more);
    self->more = NULL;
    TRY(self->gpu.kind->memory_free(&self->gpu, &self->free_at_apply));
    if (!self->free_at_first_apply)
        self->free_at_first_apply = self->free_at_apply;
    return self->a ? (int)self->gpu.kind->allocate(&self->gpu, self->appetite, &self->more) : 0;
}

static int step(void *user) {
    job *self = user;
    void *scratch = NULL;
    if (self->a == 3)
        return 1;
    if (self->scratch) {
        TRY(self->gpu.kind->allocate(&self->gpu, self->scratch, &scratch));
        self->gpu.kind->release(&self->gpu, scratch);
    }
    for (int i = 0; i < (self->a ? 1 : 3); i++)
        TRY(self->gpu.kind->fill(&self->gpu, self->weights, 0x3F, STATE - (self->a == 2 ? 8 : 0)));
    return 0;
}

static void list(void *user, autotune_buffers *buffers) {
    autotune_buffers_add(buffers, "weights", ((job *)user)->weights, STATE / 4, AUTOTUNE_F32,
                         AUTOTUNE_STATE);
}

static autotune_workload open_job(job *self, const char *values) {
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "a", values);
    EXPECT_OK(device_open(&self->gpu, "cuda", NULL));
    EXPECT_OK(self->gpu.kind->allocate(&self->gpu, STATE, &self->weights));
    return (autotune_workload){sizeof(autotune_workload), "job", space, self, apply, step, list};
}

static void close_job(job *self, const autotune_workload *work) {
    autotune_space_free((autotune_space *)work->space);
    self->gpu.kind->release(&self->gpu, self->weights);
    if (self->more)
        self->gpu.kind->release(&self->gpu, self->more);
    device_close(&self->gpu);
}

/* Returns what crossed during the search, and the baseline's peak in `peak`. */
static gpu_traffic expect_tuned(size_t appetite, uint64_t memory_limit, double *peak) {
    job subject = {.appetite = appetite};
    char *after = keep_memory(malloc(STATE));
    autotune_workload work = open_job(&subject, "0,1,2");
    EXPECT_OK(subject.gpu.kind->fill(&subject.gpu, subject.weights, 0x3E, STATE));
    autotune_options options = {sizeof options, 800, .memory_limit_bytes = memory_limit};
    EXPECT_OK(autotune_search(&work, &options, NULL));
    gpu_traffic moved = gpu_crossed;

    const json_t *entry = json_array_get(stored_entries(), 0);
    cr_expect_eq(subject.a, 1);
    EXPECT_CONTAINS(json_text_at(trial_with(stored_trials(entry), "a", "2"), "reason"), "262142");
    *peak = json_number_at(entry, "peak_bytes");
    EXPECT_OK(subject.gpu.kind->read(&subject.gpu, after, subject.weights, STATE));
    cr_expect(after[0] == 0x3E && memcmp(after, after + 1, STATE - 1) == 0);
    close_job(&subject, &work);
    return moved;
}

Test(double_snapshots, they_stay_on_the_gpu_and_do_not_count_as_the_jobs) {
    double peak = 0;
    gpu_traffic moved = expect_tuned(256, 0, &peak);
    cr_expect_lt(moved.pinned + moved.pageable, STATE / 16);
    cr_expect(peak >= STATE && peak < STATE + 256 + TIMER, "%g", peak);
}

Test(double_snapshots, they_give_way_to_a_candidate_that_fills_the_gpu) {
    plant("little-memory");
    expect_tuned(CARD - STATE - TIMER, 0, &(double){0});
}

Test(double_snapshots, one_that_fails_for_another_reason_does_not_keep_them_away) {
    plant("little-memory");
    job subject = {.appetite = 256};
    autotune_workload work = open_job(&subject, "0,3,1");
    EXPECT_OK(autotune_search(&work, &(autotune_options){sizeof(autotune_options), 800}, NULL));
    cr_expect_eq(subject.a, 1);
    cr_expect_leq(subject.free_at_apply, CARD - 2 * STATE);
    close_job(&subject, &work);
}

Test(double_snapshots, they_wait_for_the_first_step_before_they_take_much) {
    plant("little-memory");
    job subject = {.appetite = 256};
    autotune_workload work = open_job(&subject, "0,1");
    void *rest = NULL;
    EXPECT_OK(subject.gpu.kind->allocate(&subject.gpu, CARD - 17 * STATE, &rest));
    EXPECT_OK(autotune_search(&work, &(autotune_options){sizeof(autotune_options), 800}, NULL));
    cr_expect_eq(subject.a, 1);
    cr_expect_geq(subject.free_at_first_apply, 16 * STATE - TIMER);
    cr_expect_leq(gpu_crossed.pinned, (size_t)6 * STATE, "after that step they move in");
    subject.gpu.kind->release(&subject.gpu, rest);
    close_job(&subject, &work);
}

static void expect_to_cross_pinned(uint64_t memory_limit) {
    gpu_traffic moved = expect_tuned(256, memory_limit, &(double){0});
    cr_expect_gt(moved.pinned, STATE);
    cr_expect_lt(moved.pageable, STATE / 16);
}

Test(double_snapshots, they_go_through_pinned_memory_under_a_memory_limit) {
    expect_to_cross_pinned((uint64_t)2 * STATE);
}

Test(double_snapshots, without_a_compiler_the_host_compares_them) {
    setenv("XDG_CACHE_HOME", "/dev/null", 1);
    plant("no-compiling");
    expect_to_cross_pinned(0);
}

/* With so much scratch from some batch on. */
static void expect_tuned_live(size_t scratch, int from) {
    job subject = {.appetite = 256};
    size_t free = 0;
    plant("little-memory");
    autotune_live *live = NULL;
    gpu_time_observer = fake_clock_spend;
    fake_clock_spend(0);
    autotune_workload work = open_job(&subject, "0,1");
    EXPECT_OK(autotune_live_begin(&work, NULL, &live));
    for (int i = 0; i < 40; i++) {
        EXPECT_OK(subject.gpu.kind->fill(&subject.gpu, subject.weights, 0x3E, STATE));
        subject.scratch = i < from ? 0 : scratch;
        EXPECT_OK(autotune_live_step(live));
        EXPECT_OK(subject.gpu.kind->memory_free(&subject.gpu, &free));
        cr_expect_geq(free, CARD - STATE - 256 - TIMER, "between calls the GPU is the trainer's");
    }
    autotune_live_end(live, NULL);
    cr_expect_eq(subject.a, 1, "from batch %d", from);
    close_job(&subject, &work);
}

Test(double_snapshots, live_tuning_keeps_them_on_the_gpu_too) {
    expect_tuned_live(0, 0);
    cr_expect_eq(gpu_crossed.pinned, 0, "as a snapshot on the host would cross");
}

Test(double_snapshots, and_they_give_way_to_a_batch_that_fills_it) {
    for (int from = 2; from < 18; from += 3) { /* in looks, and in audits */
        unlink(CACHE_FILE);
        expect_tuned_live(CARD - STATE - 256 - TIMER, from);
    }
}
