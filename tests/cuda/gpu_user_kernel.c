/* Tuning a user's CUDA kernel. */
#include "device/device.h"
#include "tests/support/cuda/gpu_box.h"
#include "tests/support/specs.h"

TestSuite(gpu_user_kernel, ON_GPU);

Test(gpu_user_kernel, small_example_matches_its_reference_and_is_cached) {
    autotune_options options = {
        .size = sizeof options,
        .pin = "BLOCK_X=8,BLOCK_Y=8,BLOCK_DEPTH=8,TILE_X=2,TILE_Y!=2,TILE_Y!=8"};
    write_example_spec("matmul_cuda.json", 19, 11, 13);
    json_t *result = tune_spec(&options);
    cr_expect_eq(json_number_at(result, "trials"), 2);
    cr_expect_eq(json_number_at(result, "rejected_trials"), 0);
    cr_expect_str_eq(json_text_at(result, "check"), "passed");
    cr_expect_str_eq(json_text_at(tune_spec(&options), "source"), "cache");
}

/* Each block reverses its part of x, scales it and adds it to y, by way of dynamic shared memory.
 */
static void write_kernel(const char *threads) {
    write_format("scale.h", "__constant__ float scale[2];\n");
    write_format(
        "f.cu",
        "#include \"scale.h\"\n"
        "namespace ns { template <int N> __global__ void f(float *y, int n, const float *x,\n"
        "                                                  double shift) {\n"
        "    extern __shared__ float part[];\n"
        "    int i = blockIdx.x * N + threadIdx.x;\n"
        "    part[N - 1 - threadIdx.x] = i < n ? x[i] : 0;\n"
        "    __syncthreads();\n"
        "    if (i < n - (N == 128))\n"
        "        y[i] += scale[1] * part[N - 1 - threadIdx.x] + (float)shift;\n"
        "} }\n");
    char space[128];
    snprintf(space, sizeof space, "`TuningParameters`: [{`Name`: `B`, `Values`: %s}]", threads);
    write_spec(
        space,
        "`Language`: `CUDA`, `KernelName`: `ns::f<B>`, `KernelFile`: `f.cu`, "
        "`CompilerOptions`: [`-O3`], `ProblemSize`: 100, `LocalSize`: {`X`: `B`}, "
        "`SharedMemory`: `1024 * B if B == 64 else 1024 * 1024 if B == 256 else 4 * B`, "
        "`Arguments`: ["
        "{`Name`: `y`, `Type`: `float`, `MemoryType`: `Vector`, `Size`: 100, `FillValue`: 1},"
        "{`Type`: `int32`, `MemoryType`: `Scalar`, `FillValue`: 100},"
        "{`Name`: `scale`, `Type`: `float`, `MemoryType`: `Symbol`, `Size`: 2, "
        " `FillType`: `Generator`, `DataSource`: `3 * i`},"
        "{`Type`: `float`, `MemoryType`: `Vector`, `Size`: 100, `AccessType`: `ReadOnly`, "
        " `FillType`: `Generator`, `DataSource`: `i`},"
        "{`Type`: `double`, `MemoryType`: `Scalar`, `FillValue`: 0.5}], "
        "`ReferenceArguments`: [{`TargetName`: `y`, `FillType`: `Generator`, "
        " `DataSource`: `1.5 + 3 * i`}]");
}

Test(gpu_user_kernel, what_is_wrong_or_cannot_launch_is_rejected) {
    write_kernel("[32, 64, 128, 256, 2048]");
    json_t *result = tune_spec(NULL);
    cr_expect_eq(json_number_at(result, "rejected_trials"), 3);
    expect_trial(result, "B", "128", "wrong", "element 99 is 1, and the reference has 298.5");
    expect_trial(result, "B", "256", "failed", "1048576 bytes of shared memory");
    expect_trial(result, "B", "2048", "failed", "the block's X is 2048");
}

Test(gpu_user_kernel, small_run_takes_the_callers_data) {
    float numbers[100] = {[99] = 7};
    void *y = NULL;
    void *x = NULL;
    device gpu;
    write_kernel("[32]");
    EXPECT_OK(device_open(&gpu, "cuda", NULL));
    EXPECT_OK(gpu.kind->allocate(&gpu, sizeof numbers, &y));
    EXPECT_OK(gpu.kind->allocate(&gpu, sizeof numbers, &x));
    EXPECT_OK(gpu.kind->write(&gpu, x, numbers, sizeof numbers));
    autotune_kernel *opened = open_spec();
    EXPECT_CONTAINS(autotune_kernel_header(opened), "<<<dim3(4, 1, 1), dim3(32, 1, 1), 128>>>");
    void *arguments[] = {y, &(int){100}, (float[]){0, 10}, x, &(double){2}};
    EXPECT_OK(autotune_kernel_run(opened, arguments, 5));
    EXPECT_OK(gpu.kind->read(&gpu, numbers, y, sizeof numbers));
    cr_expect(numbers[0] == 2 && numbers[99] == 72);
    autotune_kernel_close(opened);
    gpu.kind->release(&gpu, y);
    gpu.kind->release(&gpu, x);
    device_close(&gpu);
}
