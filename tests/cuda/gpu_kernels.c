/* Every GPU kernel against the fp64 reference. */
#include "base/array.h"
#include "base/element.h"
#include "ops/operands.h"
#include "ops/survey.h"
#include "ops/verify.h"
#include "tests/support/cuda/gpu_box.h"

#include <math.h>
#include <string.h>

TestSuite(gpu_kernels, ON_GPU);

/* Twice: a kernel must leave its workspace fit for the next launch, and the doubles run every other
 * launch's threads backwards. */
static bool verify_variant(engine *on, const kernel_problem *problem, const char *variant) {
    kernel subject;
    if (kernel_open(&subject, on, problem, variant) != AUTOTUNE_OK)
        return false;
    for (int run = 0; run < 2; run++)
        cr_expect_eq(verify_kernel(&subject), AUTOTUNE_OK, "%s", autotune_last_error());
    kernel_close(&subject);
    return true;
}

static autotune_status verify_default(void *on, const kernel_problem *problem) {
    cr_expect(verify_variant(on, problem, DEFAULT_VARIANT), "%s", autotune_last_error());
    return AUTOTUNE_OK;
}

static autotune_status verify_each_variant(void *context, const kernel_problem *problem) {
    engine *on = context;
    int ran = 0;
    for (const kernel_variant *const *each = on->backend->variants; *each; each++) {
        if (!(*each)->supports(*each, problem, 0))
            continue;
        bool opened = verify_variant(on, problem, (*each)->name);
        /* Only cuBLASLt may have nothing to offer. */
        cr_expect(opened || strstr(autotune_last_error(), "cuBLASLt offers") ||
                      strstr(autotune_last_error(), "CUBLAS_STATUS_NOT_SUPPORTED"),
                  "%s", autotune_last_error());
        ran += opened;
    }
    cr_expect_gt(ran, 0);
    return AUTOTUNE_OK;
}

static void sweep(size_t rows, size_t columns, size_t depth,
                  autotune_status (*visit)(void *on, const kernel_problem *problem)) {
    engine on;
    EXPECT_OK(engine_open(&on, "cuda", 0));
    for (const precision *each = precisions; each < precisions + PRECISIONS; each++)
        if (!on.backend->refuses_precision(&on, each->name))
            EXPECT_OK(survey_problems(
                &(survey){each, on.backend->optional_flags, rows, columns, depth, visit, &on}));
    engine_close(&on);
}

/* The same as autotune doctor's, so that they share compiled kernels. */
Test(gpu_kernels, every_variant) {
    sweep(133, 152, 75, verify_each_variant);
}

Test(gpu_kernels, small_one_element) {
    sweep(1, 1, 1, verify_default);
}

Test(gpu_kernels, small_odd_sizes_with_sums_split_between_blocks) {
    sweep(531, 11, 31, verify_default);
}

Test(gpu_kernels, small_rows_that_each_take_a_block) {
    sweep(3, 2054, 2, verify_default);
}

static autotune_status verify_ours(void *on, const kernel_problem *problem) {
    return problem_is_convolution(problem) ? AUTOTUNE_OK : verify_default(on, problem);
}

Test(gpu_kernels, images) {
    engine on;
    EXPECT_OK(engine_open(&on, "cuda", 0));
    EXPECT_OK(survey_images(
        &(layer_survey){&precisions[PRECISION_BF16], 5, 72, 9, 8, 8, 0, verify_ours, &on}));
    engine_close(&on);
}

static void run_on(engine *on, kernel_problem problem, const void *const *inputs,
                   void *const *outputs) {
    kernel subject;
    operand_set operands;
    EXPECT_OK(operands_make(&operands, on, &problem));
    EXPECT_OK(kernel_open(&subject, on, &problem, DEFAULT_VARIANT));
    for (size_t i = 0; i < 4; i++)
        if (inputs[i])
            EXPECT_OK(
                engine_write(on, operands.device[i], inputs[i], operand_size(&operands.shapes[i])));
    EXPECT_OK(kernel_run(&subject, operands.device));
    for (size_t i = 0; i < 4; i++)
        if (outputs[i])
            EXPECT_OK(
                engine_read(on, outputs[i], operands.device[i], operand_size(&operands.shapes[i])));
    kernel_close(&subject);
    operands_free(&operands);
}

Test(gpu_kernels, small_extreme_values_neither_overflow_nor_hide_a_nan) {
    const autotune_type f32 = AUTOTUNE_F32;
    const float edges[] = {NAN, 1e5F, -1e4F, 1 + 0x3p-11F};
    const float logits[] = {1e4F, -1e4F, -INFINITY};
    const int32_t label = 1;
    float out[4];
    float loss = 0;
    uint16_t halves[4];
    double widened[4];
    engine on;
    EXPECT_OK(engine_open(&on, "cuda", 0));
    run_on(&on, (kernel_problem){KERNEL_CAST, f32, AUTOTUNE_F16, 1, 4},
           (const void *[4]){NULL, edges}, (void *[4]){halves});
    elements_load(AUTOTUNE_F16, halves, 0, 4, widened);
    cr_expect(isnan(widened[0]) && widened[1] == INFINITY && widened[3] == 1 + 0x1p-9);
    for (kernel_op op = KERNEL_RELU; op <= KERNEL_GELU; op++) {
        run_on(&on, (kernel_problem){op, f32, f32, 1, 3}, (const void *[4]){NULL, edges},
               (void *[4]){out});
        cr_expect(isnan(out[0]) && out[1] == 1e5F && out[2] == 0);
    }
    run_on(&on, (kernel_problem){KERNEL_CROSS_ENTROPY, f32, f32, 1, 3, 0, WITH_GRADIENT},
           (const void *[4]){NULL, logits, &label}, (void *[4]){&loss, NULL, NULL, out});
    cr_expect(loss == 20000 && out[0] == 1 && out[1] == -1 && out[2] == 0);
    engine_close(&on);
}
