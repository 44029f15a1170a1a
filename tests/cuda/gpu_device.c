/* The GPU as a device, and its two timers. */
#include "base/array.h"
#include "device/cuda/driver.h"
#include "profiler/timer.h"
#include "tests/support/cuda/gpu_box.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(gpu_device, ON_GPU);

Test(gpu_device, small_memory_starts_as_zeros_and_either_side_may_be_the_host) {
    device gpu;
    void *memory = NULL;
    char text[8] = "unread";
    char name[32];
    EXPECT_OK(device_open(&gpu, "cuda:0", NULL));
    EXPECT_CONTAINS(gpu.identity, " SMs, ");
    EXPECT_OK(gpu.kind->allocate(&gpu, sizeof text, &memory));
    EXPECT_OK(gpu.kind->read(&gpu, text, memory, sizeof text));
    cr_expect_arr_eq(text, (char[8]){0}, sizeof text);
    EXPECT_OK(gpu.kind->fill(&gpu, memory, 'x', 3));
    EXPECT_OK(gpu.kind->write(&gpu, (char *)memory + 3, "yz", 2));
    EXPECT_OK(gpu.kind->read(&gpu, text, memory, sizeof text));
    EXPECT_OK(gpu.kind->fill(&gpu, text, 'a', 1));
    EXPECT_OK(gpu.kind->write(&gpu, text + 1, "b", 1));
    cr_expect_str_eq(text, "abxyz");
    cr_expect(!device_locate(text, name, sizeof name) && device_locate(memory, name, sizeof name));
    cr_expect_str_eq(name, "cuda:0");
    gpu.kind->release(&gpu, memory);

    CUcontext current = NULL;
    EXPECT_OK(DRIVER(cuCtxGetCurrent, &current));
    cr_expect_null(current, "the thread's context is left as it was");
    EXPECT_ERROR(gpu.kind->allocate(&gpu, (size_t)1 << 50, &memory), AUTOTUNE_ERROR_MEMORY,
                 "out of memory");
    EXPECT_OK(gpu.kind->synchronize(&gpu));
    device_close(&gpu);
    EXPECT_ERROR(device_open(&gpu, "cuda:99", NULL), AUTOTUNE_ERROR_DEVICE, "there is no cuda:99");
}

Test(gpu_device, small_uploads_that_lap_the_staging_ring_all_arrive) {
    enum { PIECES = 40, PIECE = (1 << 20) + 12 };
    device gpu;
    void *memory = NULL;
    char *host = keep_memory(malloc(PIECE));
    EXPECT_OK(device_open(&gpu, "cuda", NULL));
    EXPECT_OK(gpu.kind->allocate(&gpu, (size_t)PIECES * PIECE, &memory));
    for (size_t i = 0; i < PIECES; i++)
        EXPECT_OK(
            gpu.kind->send(&gpu, (char *)memory + i * PIECE, memset(host, (int)i, PIECE), PIECE));
    for (size_t i = 0; i < PIECES; i++) {
        EXPECT_OK(gpu.kind->read(&gpu, host, (char *)memory + i * PIECE, PIECE));
        cr_expect(host[0] == (char)i && memcmp(host, host + 1, PIECE - 1) == 0, "piece %zu", i);
    }
    gpu.kind->release(&gpu, memory);
    device_close(&gpu);
}

Test(gpu_device, a_forked_child_is_told_to_exec) {
    device gpu;
    device other;
    int status = 0;
    EXPECT_OK(device_open(&gpu, "cuda", NULL));
    pid_t child = fork();
    if (child == 0)
        _exit(gpu.kind->synchronize(&gpu) == AUTOTUNE_OK ||
              device_open(&other, "cuda", NULL) == AUTOTUNE_OK ||
              !strstr(autotune_last_error(), "must exec"));
    cr_expect(waitpid(child, &status, 0) == child && status == 0);
    device_close(&gpu);
}

static json_t *profile_step(timer *clock, autotune_trainer *trainer) {
    autotune_batch batch = tangle_batch(TANGLE_BATCH, 1);
    timer_sample sample = {0};
    EXPECT_OK(autotune_trainer_step(trainer, &batch, NULL));
    EXPECT_OK(clock->kind->begin(clock));
    EXPECT_OK(autotune_trainer_step(trainer, &batch, NULL));
    EXPECT_OK(clock->kind->end(clock, &sample));
    cr_expect_gt(sample.ms, 0);
    return keep_json(clock->kind->profile(clock));
}

Test(gpu_device, cupti_sees_each_kernel_of_a_step_in_a_graph_or_not) {
    for (compile_mode mode = COMPILE_DEFAULT; mode <= COMPILE_REDUCE_OVERHEAD; mode++) {
        autotune_trainer *trainer =
            trainer_on("cuda", small_mlp(), NULL, (recipe){FP32, mode, FORM_FUSED});
        timer clock;
        EXPECT_OK(timer_open(&clock, &trainer->engine.device));
        cr_assert_str_eq(clock.kind->name, "cupti");
        json_t *profile = profile_step(&clock, trainer);
        double launches = json_number_at(profile, "launches");
        cr_expect_geq(launches, (double)trainer->steps[0].executor.code.instruction_count);
        cr_expect_eq(json_number_at(profile, "graph_launches"),
                     mode == COMPILE_DEFAULT ? 0 : launches);
        cr_expect_eq(json_number_at(profile, "copies"), 2);
        cr_expect_eq(json_number_at(profile, "copied_bytes"),
                     TANGLE_BATCH * TANGLE_ROWS * (TANGLE_IN + 1) * 4);
        cr_expect_leq(json_number_at(profile, "busy_ms"), json_number_at(profile, "span_ms"));
        EXPECT_CONTAINS(keep_memory(json_dumps(profile, 0)),
                        "\"advance_f32_0x0\", \"launches\": 1");
        EXPECT_OK(timer_stop_tracing(&clock));
        cr_expect_str_eq(clock.kind->name, "events");
        cr_expect_null(json_object_get(profile_step(&clock, trainer), "kernels"));
        timer_close(&clock);
        autotune_trainer_free(trainer);
    }
}
