/* The timers, when CUPTI is unavailable or loses records. The doubles' times are exact. */
#include "base/array.h"
#include "profiler/timer.h"
#include "tests/support/cuda/gpu_box.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

TestSuite(double_timers, ON_GPU);

static autotune_trainer *trainer;
static timer stopwatch;

static void start(compile_mode mode) {
    autotune_batch batch = tangle_batch(TANGLE_BATCH, 1);
    trainer = trainer_on("cuda", small_mlp(), NULL, (recipe){FP32, mode, FORM_FUSED});
    EXPECT_OK(autotune_trainer_step(trainer, &batch, NULL));
    EXPECT_OK(timer_open(&stopwatch, &trainer->engine.device));
}

static void stop(void) {
    timer_close(&stopwatch);
    autotune_trainer_free(trainer);
}

static double time_step(timer *with) {
    autotune_batch batch = tangle_batch(TANGLE_BATCH, 1);
    timer_sample sample = {0};
    EXPECT_OK(with->kind->begin(with));
    EXPECT_OK(autotune_trainer_step(trainer, &batch, NULL));
    EXPECT_OK(with->kind->end(with, &sample));
    return sample.ms;
}

static json_t *profile(void) {
    time_step(&stopwatch);
    return keep_json(stopwatch.kind->profile(&stopwatch));
}

Test(double_timers, the_span_counts_the_gaps_that_a_graph_saves) {
    start(COMPILE_DEFAULT);
    json_t *launched = profile();
    stop();
    start(COMPILE_REDUCE_OVERHEAD);
    json_t *replayed = profile();
    cr_expect_float_eq(json_number_at(launched, "busy_ms"), json_number_at(replayed, "busy_ms"),
                       1e-9);
    cr_expect_gt(json_number_at(launched, "span_ms"), json_number_at(replayed, "span_ms"));
    cr_expect_float_eq(time_step(&stopwatch), json_number_at(replayed, "span_ms"), 1e-9);
    stop();
}

Test(double_timers, samples_with_dropped_late_or_timeless_records_are_discarded) {
    int lost = 0;
    start(COMPILE_DEFAULT);
    double true_ms = time_step(&stopwatch);
    plant("cupti-flaky");
    for (int i = 0; i < 10; i++) {
        double ms = time_step(&stopwatch);
        cr_expect(ms == 0 || ms == true_ms, "sample %d: %g, not %g", i, ms, true_ms);
        lost += ms == 0;
    }
    cr_expect_eq(lost, 6);
    stop();
}

Test(double_timers, events_stand_in_and_the_warning_says_why) {
    const char *const cases[][2] = {{"cupti-busy", "another profiler or debugger is using CUPTI"},
                                    {"cupti-denied", "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"},
                                    {"cupti-foreign-clock", "has changed CUPTI's clock"},
                                    {"cupti-silent", "it delivers no usable records"}};
    setenv("AUTOTUNE_LOG", "info", 1);
    int kept_stderr = dup(STDERR_FILENO);
    cr_assert(freopen("log", "w", stderr));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        plant(cases[i][0]);
        start(COMPILE_DEFAULT);
        cr_expect_str_eq(stopwatch.kind->name, "events");
        cr_expect_gt(time_step(&stopwatch), 0);
        stop();
        fflush(stderr);
        EXPECT_CONTAINS(read_file("log", NULL), cases[i][1]);
    }
    dup2(kept_stderr, STDERR_FILENO);
    EXPECT_CONTAINS(read_file("log", NULL), "warning: timing with events: cannot use cupti");
    cr_expect_null(strstr(read_file("log", NULL), "refuses"));
}

static void *open_elsewhere(void *name) {
    timer other;
    EXPECT_OK(timer_open(&other, &trainer->engine.device));
    *(const char **)name = other.kind->name;
    timer_close(&other);
    return NULL;
}

Test(double_timers, nested_timers_share_one_subscription_and_confirm_untraced) {
    timer inner;
    pthread_t thread;
    const char *name = NULL;
    start(COMPILE_REDUCE_OVERHEAD);
    double traced_ms = time_step(&stopwatch);
    EXPECT_OK(timer_open(&inner, &trainer->engine.device));
    cr_expect_eq(time_step(&inner), traced_ms);
    EXPECT_OK(timer_stop_tracing(&inner));
    double nested_untraced_ms = time_step(&inner);
    timer_close(&inner);
    cr_expect_eq(time_step(&stopwatch), traced_ms);
    cr_assert(!pthread_create(&thread, NULL, open_elsewhere, (void *)&name) &&
              !pthread_join(thread, NULL));
    cr_expect_str_eq(name, "events");
    EXPECT_OK(timer_stop_tracing(&stopwatch));
    cr_expect_eq(time_step(&stopwatch), nested_untraced_ms);
    stop();
}

Test(double_timers, clocks_and_throttling_are_recorded) {
    start(COMPILE_DEFAULT);
    cr_expect_eq(json_array_size(json_object_get(profile(), "throttling")), 0);
    plant("throttled");
    json_t *hot = profile();
    cr_expect(json_number_at(hot, "sm_mhz") == 1000 && json_number_at(hot, "memory_mhz") == 2000);
    cr_expect_str_eq(keep_memory(json_dumps(json_object_get(hot, "throttling"), 0)),
                     "[\"power cap\", \"thermal\"]");
    stop();
}

Test(double_timers, nvml_is_optional_and_a_newer_cupti_takes_our_clock) {
    plant("no-nvml,cupti-13.1");
    start(COMPILE_DEFAULT);
    json_t *plain = profile();
    cr_expect(json_object_get(plain, "kernels") && !json_object_get(plain, "sm_mhz"));
    stop();
}
