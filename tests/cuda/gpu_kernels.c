/* Every GPU kernel against the fp64 reference. */
#include "base/array.h"
#include "base/element.h"
#include "kernels/cuda/cuda_backend.h"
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
    for (const precision *each = precisions; each < precisions + GPU_PRECISIONS; each++)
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

typedef struct tour {
    engine on;
    size_t turn;
} tour;

static bool is_ours(const kernel_variant *variant) {
    return strncmp(variant->name, "cudnn", strlen("cudnn")) != 0;
}

static autotune_status verify_in_turn(void *context, const kernel_problem *problem) {
    tour *self = context;
    const char *names[NVRTC_VARIANTS + ATTENTION_VARIANTS];
    size_t count = 0;
    for (const kernel_variant *const *each = self->on.backend->variants; *each; each++)
        if (is_ours(*each) && (*each)->supports(*each, problem, 0))
            names[count++] = (*each)->name;
    cr_expect(count > 0 || problem_is_convolution(problem), "%s", kernel_op_name(problem->op));
    self->turn++;
    for (size_t i = 0; i < count; i++)
        if (i == self->turn % count || wants_every_kernel())
            cr_expect(verify_variant(&self->on, problem, names[i]), "%s", autotune_last_error());
    return AUTOTUNE_OK;
}

static void tour_layers(autotune_status (*offer)(const layer_survey *), layer_survey size) {
    tour round = {.turn = size.channels};
    const precision *usual = size.precision;
    EXPECT_OK(engine_open(&round.on, "cuda", 0));
    size.visit = verify_in_turn;
    size.context = &round;
    size.optional_flags = round.on.backend->optional_flags;
    for (size.precision = precisions; size.precision < precisions + GPU_PRECISIONS;
         size.precision++)
        if ((size.precision == usual || wants_every_kernel()) &&
            !round.on.backend->refuses_precision(&round.on, size.precision->name))
            EXPECT_OK(offer(&size));
    engine_close(&round.on);
}

Test(gpu_kernels, small_images_with_channels_last) {
    tour_layers(survey_images, (layer_survey){&precisions[PRECISION_BF16], 5, 72, 9, 8, 8, 0});
}

Test(gpu_kernels, small_images_with_channels_first) {
    tour_layers(survey_images, (layer_survey){FP32, 37, 3, 10, 14, 8, 1});
}

Test(gpu_kernels, small_sequences_of_whole_vectors) {
    tour_layers(survey_sequences, (layer_survey){&precisions[PRECISION_BF16], 2, 48, 133, 7});
}

Test(gpu_kernels, small_sequences_of_odd_sizes) {
    tour_layers(survey_sequences, (layer_survey){FP32, 3, 11, 69, 300});
}

Test(gpu_kernels, layers_at_the_edges_of_their_launch_shapes) {
    const autotune_type f32 = AUTOTUNE_F32;
    const autotune_type f16 = AUTOTUNE_F16;
    const layer_settings norm = {.epsilon = 1e-5F};
    const struct {
        const char *variant;
        kernel_problem problem;
    } cases[] = {
        /* GPT-2's rows: three vectors for a thread, or three warps for a row. */
        {"nvrtc", {KERNEL_LAYER_NORM, f16, f16, 9, 768, 0, WITH_ADDEND, .layer = norm}},
        {"nvrtc-256x8", {KERNEL_LAYER_NORM_BACKWARD, f16, f16, 9, 768, 0, WITH_ADDEND}},
        /* Rows too long for registers. */
        {"nvrtc", {KERNEL_LAYER_NORM, f32, f32, 2, 9004, .layer = norm}},
        {"nvrtc", {KERNEL_LAYER_NORM_BACKWARD, f32, f32, 5, 9004}},
        /* A table wider than a block. */
        {"nvrtc-256x2", {KERNEL_EMBEDDING_BACKWARD, f16, f32, 70, 522, 3, .layer = {35}}},
        /* Three slices that add to the keys' gradients; and rows of several batches of scores. */
        {"sliced-64",
         {KERNEL_ATTENTION_BACKWARD, f32, f32, 260, 12, 0, WITH_CAUSAL | WITH_TF32,
          .layer = {130, 3}}},
        {"sliced", {KERNEL_ATTENTION, f32, f32, 523, 4, 0, WITH_CAUSAL, .layer = {523, 1}}},
        {"sliced", {KERNEL_ATTENTION_BACKWARD, f32, f32, 523, 4, .layer = {523, 1}}},
    };
    engine on;
    EXPECT_OK(engine_open(&on, "cuda", 0));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect(verify_variant(&on, &cases[i].problem, cases[i].variant), "%s",
                  autotune_last_error());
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

Test(gpu_kernels, small_a_token_outside_the_table_gives_nan_and_no_gradient) {
    const autotune_type f32 = AUTOTUNE_F32;
    const int32_t tokens[] = {1, 2, -1, 1};
    const float values[] = {3, 5, 7, 11};
    float out[4];
    engine on;
    EXPECT_OK(engine_open(&on, "cuda", 0));
    run_on(&on, (kernel_problem){KERNEL_EMBEDDING, f32, f32, 4, 1, 2, .layer = {4}},
           (const void *[4]){NULL, tokens, values}, (void *[4]){out});
    cr_expect(out[0] == 5 && isnan(out[1]) && isnan(out[2]) && out[3] == 5);
    run_on(&on, (kernel_problem){KERNEL_EMBEDDING_BACKWARD, f32, f32, 4, 1, 2, .layer = {4}},
           (const void *[4]){NULL, values, NULL, tokens}, (void *[4]){out});
    cr_expect(out[0] == 0 && out[1] == 14);
    engine_close(&on);
}
