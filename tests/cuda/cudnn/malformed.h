/* malformed.h - graphs that the real cuDNN refuses, so that its double is held to the same. */
#ifndef TESTS_CUDA_CUDNN_MALFORMED_H
#define TESTS_CUDA_CUDNN_MALFORMED_H

#include "kernels/cuda/cudnn_plan.h"
#include "tests/support/sandbox.h"

static bool can_plan(const cudnn_target *on, kernel_problem problem) {
    cudnn_plan plan;
    autotune_status status = cudnn_plan_make(&plan, on, (cudnn_request){&problem});
    cudnn_plan_free(&plan);
    return status == AUTOTUNE_OK;
}

static bool can_describe(cudnn_shape x, cudnn_shape y) {
    cudnn_builder graph = {0};
    cudnn_tensor input = builder_operand(&graph, x, 1, 0);
    builder_pointwise(&graph, CUDNN_POINTWISE_ADD, builder_operand(&graph, y, 0, 0), input, input);
    builder_free(&graph);
    return graph.error.status == AUTOTUNE_OK;
}

static void expect_bad_descriptors_to_be_refused(void) {
    const cudnn_shape good = {CUDNN_DATA_FLOAT, {2, 8, 1, 1}, {8, 1, 8, 8}};
    cr_expect(can_describe(good, good));
    cr_expect_not(can_describe(good, (cudnn_shape){good.type, {2, -8, 1, 1}, {8, 1, 8, 8}}));
    const cudnn_attribute wrong[] = {VALUE_OF(TENSOR_UNIQUE_ID, INT64, int64_t, 1), /* alone */
                                     VALUE_OF(TENSOR_UNIQUE_ID, FLOAT, float, 1),
                                     VALUE_OF(POINTWISE_AXIS, INT64, int64_t, 1)};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        descriptor made = NULL;
        EXPECT_ERROR(descriptor_make(&made, CUDNN_BACKEND_TENSOR_DESCRIPTOR, &wrong[i], 1),
                     AUTOTUNE_ERROR_DEVICE,
                     i ? "cudnnBackendSetAttribute" : "cudnnBackendFinalize");
    }
}

static void expect_malformed_graphs_to_be_refused(const cudnn_target *on) {
    expect_bad_descriptors_to_be_refused();
    kernel_problem p =
        image_problem(KERNEL_CONVOLUTION, AUTOTUNE_BF16,
                      (image_geometry){2, {8, 6, 6, 8}, {8, .block = 8}, 3, 3, 1, 1});
    cr_expect(can_plan(on, p));
    p.image.stride = 2; /* and y keeps its size */
    cr_expect_not(can_plan(on, p));

    p = (kernel_problem){KERNEL_ATTENTION_BACKWARD, AUTOTUNE_F32,    AUTOTUNE_F32, 128, 64,
                         .flags = WITH_TF32,        .layer = {64, 2}};
    cr_expect_not(can_plan(on, p));
    p = (kernel_problem){KERNEL_ATTENTION, AUTOTUNE_BF16, AUTOTUNE_BF16, 128, 24, .layer = {64, 2}};
    cr_expect_not(can_plan(on, p), "heads of 12 features");
}

#endif
