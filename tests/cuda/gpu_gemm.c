/* The public GEMM on a GPU. */
#include "kernels/cuda/cuda_engine.h"
#include "tests/support/cuda/gpu_box.h"
#include "tests/support/gemm_cases.h"

static engine gpu;

/* An open engine keeps the context alive from one product to the next. */
static void enter(void) {
    gpu_box_enter();
    EXPECT_OK(engine_open(&gpu, "cuda", 0));
}

static void leave(void) {
    engine_close(&gpu);
    sandbox_leave();
}

TestSuite(gpu_gemm, .init = enter, .fini = leave);

Test(gpu_gemm, every_algorithm_is_right_in_fp32) {
    gemm_expect_all_variants_right("cuda", AUTOTUNE_F32, false);
}

Test(gpu_gemm, every_algorithm_is_right_in_tf32) {
    gemm_expect_all_variants_right("cuda", AUTOTUNE_F32, true);
}

Test(gpu_gemm, every_algorithm_is_right_in_bf16) {
    if (gpu.backend->refuses_precision(&gpu, "bf16"))
        cr_skip_test("this GPU has no bf16");
    gemm_expect_all_variants_right("cuda", AUTOTUNE_BF16, false);
}

Test(gpu_gemm, every_algorithm_is_right_in_fp16) {
    gemm_expect_all_variants_right("cuda", AUTOTUNE_F16, false);
}

Test(gpu_gemm, empty_products_follow_blas) {
    gemm_expect_empty_products_right("cuda");
}

Test(gpu_gemm, recorded_shapes_tuned_offline_never_miss) {
    gemm_expect_offline_tuning_leaves_no_miss("cuda");
}

typedef struct square {
    autotune_gemm_handle *handle;
    void *a, *c;
} square;

static autotune_status queue_square(void *user) {
    const square *self = user;
    autotune_gemm_shape shape = {sizeof shape, AUTOTUNE_F32, .m = 2, .n = 2, .k = 2};
    return autotune_gemm(self->handle, &shape, 1, self->a, self->a, 1, self->c, NULL);
}

Test(gpu_gemm, a_capture_is_never_broken_by_tuning) {
    float values[] = {1, 2, 3, 4};
    square work = {0};
    autotune_options search = {sizeof search, .candidate_steps = 40};
    autotune_gemm_options options = {sizeof options, "cuda", gpu.device.stream, .search = &search};
    EXPECT_OK(autotune_gemm_open(&options, &work.handle));
    EXPECT_OK(engine_allocate(&gpu, sizeof values, &work.a));
    EXPECT_OK(engine_allocate(&gpu, sizeof values, &work.c));
    EXPECT_OK(engine_write(&gpu, work.a, values, sizeof values));
    for (size_t tuned = 0; tuned < 2; tuned++) {
        void *graph = NULL;
        EXPECT_OK(graph_recorder.record(&gpu, queue_square, &work, &graph));
        cr_expect_eq(json_array_size(gemm_results(work.handle)), tuned);
        EXPECT_OK(graph_recorder.replay(&gpu, graph));
        EXPECT_OK(queue_square(&work));
        EXPECT_OK(engine_read(&gpu, values, work.c, sizeof values));
        graph_recorder.forget(&gpu, graph);
    }
    cr_expect(values[0] == 4 * 7 && values[1] == 4 * 10 && values[3] == 4 * 22);
    autotune_gemm_close(work.handle);
    engine_release(&gpu, work.a);
    engine_release(&gpu, work.c);
}

Test(gpu_gemm, memory_of_the_wrong_device_is_refused) {
    const gemm_case small = {{.type = AUTOTUNE_F32, .m = 2, .n = 2, .k = 2}, 1};
    autotune_gemm_handle *on_gpu = gemm_open_on("cuda", NULL);
    autotune_gemm_handle *on_cpu = gemm_open_on("cpu", NULL);
    EXPECT_INVALID(gemm_try(on_gpu, "cpu", &small), "memory of the host, but");
    EXPECT_INVALID(gemm_try(on_cpu, "cuda", &small), "memory of cuda:0, but");
    autotune_gemm_close(on_gpu);
    autotune_gemm_close(on_cpu);
}
