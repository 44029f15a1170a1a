/* What a search holds beside a job that is all state, and how it goes on under a cap. */
#include "device/cpu.h"
#include "tests/support/programs.h"
#include "tests/support/toy.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(footprint, SANDBOXED);

enum { PARTS = 8, PART = 1 << 20 /* floats */, JOB_BYTES = 4 * PARTS * PART };

static float *tensors;
static size_t most_resident, most_files;

static size_t resident(void) {
    size_t bytes = 0;
    EXPECT_OK(cpu_device.memory_in_use(NULL, &bytes));
    return bytes;
}

/* a=5 is right, and a=6 is wrong in one element of the last tensor, from step 10. */
static int step_tensors(toy *self) {
    for (size_t i = 0; i < (size_t)PARTS * PART; i++)
        tensors[i] += 0.25F;
    tensors[PARTS * PART - 7] += (float)(self->a == 6 && self->state.steps >= 10);
    most_resident = resident() > most_resident ? resident() : most_resident;
    most_files += count_files("spill/*");
    return 0;
}

static void list_tensors(toy *self, autotune_buffers *list) {
    (void)self;
    for (size_t i = 0; i < PARTS; i++)
        autotune_buffers_add(list, (char[]){(char)('a' + i), '\0'}, tensors + i * PART, PART,
                             AUTOTUNE_F32, AUTOTUNE_STATE);
}

static toy *start_large_toy(void) {
    toy *t = toy_start("0,5,6");
    tensors = keep_memory(malloc(JOB_BYTES));
    for (size_t i = 0; i < (size_t)PARTS * PART; i++)
        tensors[i] = 0.125F * (float)(i % 1000);
    t->on_step = step_tensors;
    t->on_buffers = list_tensors;
    t->options.budget_seconds = 0.6;
    cr_assert_eq(mkdir("spill", 0700), 0);
    setenv("TMPDIR", "spill", 1);
    return t;
}

static void expect_restored(void) {
    size_t changed = 0;
    for (size_t i = 0; i < (size_t)PARTS * PART; i++)
        changed += tensors[i] != 0.125F * (float)(i % 1000);
    cr_expect_eq(changed, 0);
}

static void expect_tuned(toy *t) {
    json_t *trials = stored_trials(toy_search(t));
    cr_expect_eq(t->a, 5);
    EXPECT_CONTAINS(json_text_at(trial_with(trials, "a", "6"), "reason"), "'h': element 1048569");
    cr_expect_eq(most_files, 0, "the file never has a name, so no death can leave it behind");
    expect_restored();
}

Test(footprint, a_search_peaks_within_eleven_quarters_of_the_job) {
    toy *t = start_large_toy();
    size_t job = resident();
#ifdef __SANITIZE_ADDRESS__
    cr_skip_test("the sanitizer keeps freed memory resident");
#endif
    expect_tuned(t);
    cr_expect_leq((double)most_resident, 2.75 * (double)job);
}

Test(footprint, a_live_run_peaks_within_twice_the_job) {
    toy *t = start_large_toy();
    size_t job = resident();
    autotune_live *live = NULL;
#ifdef __SANITIZE_ADDRESS__
    cr_skip_test("the sanitizer keeps freed memory resident");
#endif
    t->options.budget_seconds = 0;
    EXPECT_OK(autotune_live_begin(&t->work, &t->options, &live));
    for (int step = 0; step < 8; step++)
        EXPECT_OK(autotune_live_step(live));
    EXPECT_OK(autotune_live_end(live, NULL));
    cr_expect_gt((double)most_resident, 1.25 * (double)job, "it has had a look");
    cr_expect_leq((double)most_resident, 2 * (double)job);
}

static size_t cap_data(size_t spare) {
    char status[4096] = "";
    FILE *file = fopen("/proc/self/status", "r");
    cr_assert(file && fread(status, 1, sizeof status - 1, file) > 0 && fclose(file) == 0);
    size_t data = strtoull(strstr(status, "VmData:") + 7, NULL, 10);
    struct rlimit limit = {1024 * data + spare, RLIM_INFINITY};
    cr_assert_eq(setrlimit(RLIMIT_DATA, &limit), 0);
    return cpu_free_memory();
}

Test(footprint, under_a_cap_it_tunes_from_a_file) {
    toy *t = start_large_toy();
    cr_assert_leq(cap_data(JOB_BYTES), JOB_BYTES);
    expect_tuned(t);
    setrlimit(RLIMIT_DATA, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
}

Test(footprint, without_room_anywhere_it_says_so_and_leaves_the_job_alone) {
    toy *t = start_large_toy();
    cap_data(JOB_BYTES);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, RLIM_INFINITY}), 0);
    EXPECT_ERROR(toy_try(t, NULL), AUTOTUNE_ERROR_MEMORY, "neither memory nor a temporary file");
    setrlimit(RLIMIT_DATA, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    cr_expect(t->a == 0 && t->steps == 0);
    expect_restored();
}
