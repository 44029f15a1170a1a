/* Default searches of large jobs, on the hollow double: all of the host's code runs at the
 * real sizes, and its copies are counted. What needs arithmetic is modelled here: times, and what
 * the audit and the check would find. */
#include "bench/support/traffic.h"
#include "cli/models.h"
#include "device/cuda/compiler.h"
#include "ops/verify.h"
#include "tests/cuda/doubles/gpu.h"
#include "tests/support/cuda/gpu_box.h"
#include "tests/support/fake_clock.h"
#include "tuner/check/difference.h"
#include "tuner/check/pass.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

/* An H100's rates, in each nanosecond. The check's kernel is given a tenth of the memory's. */
static const double bytes_rate = 2700, check_bytes_rate = 270;
static const double fp32_rate = 45e3, tf32_rate = 325e3, narrow_rate = 650e3;
static const double compile_ms = 150, cudnn_plan_ms = 1000; /* one after another */

static bool has_cached_code;
static const precision *applied[2]; /* the last, and the one before it */
static uint64_t batch_bytes, check_bytes;

static uint64_t crossed(void) {
    return gpu_crossed.pinned + gpu_crossed.pageable;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#define WRAP(function)                                                                             \
    __typeof__(function) __real_##function, __wrap_##function /* NOLINT(bugprone-macro-*) */
WRAP(code_cache_write);
WRAP(compiler_fetch);
WRAP(difference_expect);
WRAP(difference_measure);
WRAP(kernel_run);
WRAP(pass_run);
WRAP(trainer_configure);
WRAP(trainer_fill_tensor);
WRAP(trainer_step);
WRAP(verify_results);
WRAP(verify_spots);

autotune_status __wrap_kernel_run(const kernel *self, void *const *operands) {
    const kernel_problem *p = &self->problem;
    double rate = p->type != AUTOTUNE_F32 ? narrow_rate
                  : p->flags & WITH_TF32  ? tf32_rate
                                          : fp32_rate;
    gpu_next_kernel_nanoseconds =
        (uint64_t)fmax(problem_flops(p) / rate, traffic_bytes(p) / bytes_rate);
    return __real_kernel_run(self, operands);
}

autotune_status __wrap_pass_run(const pass_kind *kind, const buffer_set *set, void *context) {
    gpu_next_kernel_nanoseconds =
        (uint64_t)(TASK_OPERANDS * (double)buffer_set_size(set) / check_bytes_rate);
    check_bytes -= crossed();
    autotune_status status = __real_pass_run(kind, set, context);
    check_bytes += crossed();
    return status;
}

autotune_status __wrap_compiler_fetch(const char *source, const embedded_file *files,
                                      int capability, compiled_code *code) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool has_check_kernel; /* which every later search finds in the cache */
    (void)source;
    (void)capability;
    pthread_mutex_lock(&lock);
    fake_clock_spend(
        has_cached_code || (files == pass_program.files && has_check_kernel) ? 0 : compile_ms);
    has_check_kernel |= files == pass_program.files;
    pthread_mutex_unlock(&lock);
    *code = (compiled_code){0};
    return AUTOTUNE_OK;
}

void __wrap_code_cache_write(const hash *key, const compiled_code *code) {
    fake_clock_spend(has_cached_code ? 0 : cudnn_plan_ms);
    __real_code_cache_write(key, code);
}

autotune_status __wrap_trainer_fill_tensor(autotune_trainer *self, const graph_node *node,
                                           autotune_init init, double scale, uint64_t seed) {
    return init == AUTOTUNE_INIT_CONSTANT
               ? __real_trainer_fill_tensor(self, node, init, scale, seed)
               : AUTOTUNE_OK; /* seconds of random numbers, which would be kept nowhere */
}

autotune_status __wrap_trainer_configure(autotune_trainer *self, recipe how, json_t *variants) {
    applied[1] = applied[0];
    applied[0] = how.precision;
    return __real_trainer_configure(self, how, variants);
}

autotune_status __wrap_trainer_step(autotune_trainer *trainer, const autotune_batch *batch) {
    batch_bytes += batch->count * 4 * (trainer_input_count(trainer) + trainer_label_count(trainer));
    return __real_trainer_step(trainer, batch);
}

static autotune_status pardon(autotune_status status) {
    return status == AUTOTUNE_ERROR_DEVICE ? AUTOTUNE_OK : status;
}

autotune_status __wrap_verify_spots(const kernel *subject) {
    return pardon(__real_verify_spots(subject));
}

autotune_status __wrap_verify_results(const kernel *subject) {
    return pardon(__real_verify_results(subject));
}

autotune_status __wrap_difference_expect(step_result baseline, const buffer_set *before,
                                         expectation *rows) {
    TRY(__real_difference_expect(baseline, before, rows));
    for (size_t i = 0; i < baseline.outputs->count + baseline.state->count; i++)
        rows[i].rms = rows[i].count > 0;
    return AUTOTUNE_OK;
}

/* A coarse precision is off by 2%, which only probes can excuse. */
autotune_status __wrap_difference_measure(const contrast *of, difference *rows) {
    TRY(__real_difference_measure(of, rows));
    bool is_model = strcmp(of->rows[0].name, "loss") == 0;
    /* A kept result, which is the run before last's, lacks the state of bytes at the list's end. */
    const precision *by = applied[is_model && !of->got.state->items[of->got.state->count - 1].data];
    double share = is_model && by != FP32 ? 0.02 : 5 * of->got_nudge.size;
    for (size_t i = 0; i < of->got.outputs->count + of->got.state->count; i++) {
        double norm = sqrt((double)of->rows[i].count);
        rows[i] = (difference){rows[i].type, share == 0, share * norm, norm, norm, norm * norm};
    }
    return AUTOTUNE_OK;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

TestSuite(double_large_search, ON_GPU);

/* Leaves the bytes that it moved in `gpu_crossed`. */
static void expect_bf16_in_time(const char *name, size_t count) {
    const builtin_model *builtin = NULL;
    autotune_trainer *trainer = NULL;
    char here[PATH_MAX];
    cr_assert(getcwd(here, sizeof here));
    setenv("XDG_CACHE_HOME", here, 1);
    gpu_time_observer = fake_clock_spend;
    fake_clock_spend(0);
    EXPECT_OK(builtin_find(name, &builtin));
    autotune_model *model = builtin_build(builtin);
    autotune_optimizer adamw = {sizeof adamw, .weight_decay = 0.01};
    autotune_trainer_options options = {sizeof options, "cuda"};
    EXPECT_OK(trainer_create(model, &adamw, count, &options, &trainer));
    autotune_batch sample = {sizeof sample, count,
                             keep_memory(calloc(count * trainer_input_count(trainer), 4)),
                             keep_memory(calloc(count * trainer_label_count(trainer), 4))};
    gpu_crossed = (gpu_traffic){0};
    batch_bytes = check_bytes = 0;
    EXPECT_OK(trainer_tune(trainer, &sample, NULL));
    json_t *result =
        keep_json(json_loads(autotune_result_json(autotune_trainer_result(trainer)), 0, NULL));
    double seconds = json_number_at(result, "search_s");
    cr_log_info("%.1f ms, from %.1f, after %.0f trials in %.1f s; %.1f MB crossed, of which the "
                "steps' batches %.1f and the check %.1f",
                json_number_at(result, "best_ms"), json_number_at(result, "baseline_ms"),
                json_number_at(result, "trials"), seconds, 1e-6 * (double)crossed(),
                1e-6 * (double)batch_bytes, 1e-6 * (double)check_bytes);
    cr_expect_eq(trainer->how.precision, BF16);
    cr_expect_str_eq(json_text_at(result, "check"), "passed");
    cr_expect_eq(json_number_at(result, "checked_steps"), 16);
    double budget = 0;
    const json_t *entries = stored_entries();
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (json_integer_at(json_array_get(entries, i), "id") == json_integer_at(result, "id"))
            budget = json_number_at(json_array_get(entries, i), "budget_s");
    cr_log_info("its budget was %.0f s", budget);
    cr_expect_leq(seconds, budget);
    autotune_trainer_free(trainer);
    autotune_model_free(model);
}

Test(double_large_search, the_first_of_gpt2_moves_under_100_mb_in_all) {
    plant("hollow");
    expect_bf16_in_time("gpt2", 32);
    cr_expect_lt(crossed(), 100000000);
}

/* With no time spent on compiling, it takes the most steps and audits the most kernels. */
Test(double_large_search, so_does_a_later_one) {
    plant("hollow");
    has_cached_code = true;
    expect_bf16_in_time("gpt2", 32);
    cr_expect_lt(crossed(), 100000000);
}

/* In fp32 their activations take 28, 34 and 26 GB. */
Test(double_large_search, jobs_that_fit_24_gb_only_in_16_bits_are_tuned) {
    plant("hollow,little-memory");
    expect_bf16_in_time("gpt-tiny", 1536);
    if (!getenv("LARGE_SEARCHES")) /* these fill gigabytes of the host's memory */
        return;
    expect_bf16_in_time("gpt2", 32);
    has_cached_code = true;
    expect_bf16_in_time("resnet50", 256);
}
