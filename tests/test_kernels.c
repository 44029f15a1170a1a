/* Every variant of every kernel that this CPU can run, against the fp64 reference. bf16 runs on
 * any CPU here, through our own kernels. */
#include "base/array.h"
#include "base/element.h"
#include "base/hash.h"
#include "base/text.h"
#include "kernels/cpu/cpu_backend.h"
#include "ops/operands.h"
#include "ops/survey.h"
#include "ops/verify.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <string.h>

TestSuite(kernels, SANDBOXED);

typedef struct census {
    engine engine;
    int runs[32]; /* for each variant */
} census;

static autotune_status verify_variants(void *context, const kernel_problem *problem) {
    census *self = context;
    kernel subject;
    EXPECT_OK(kernel_open(&subject, &self->engine, problem, DEFAULT_VARIANT));
    kernel_close(&subject);
    const kernel_variant *const *variants = self->engine.backend->variants;
    for (size_t i = 0; variants[i]; i++) {
        if (!variants[i]->supports(variants[i], problem, self->engine.threads) ||
            kernel_open(&subject, &self->engine, problem, variants[i]->name) != AUTOTUNE_OK)
            continue;
        cr_expect_eq(verify_kernel(&subject), AUTOTUNE_OK, "%s", autotune_last_error());
        if (problem_flops(problem) > 0)
            cr_expect_eq(verify_at_any_size(&subject, NULL), AUTOTUNE_OK, "%s",
                         autotune_last_error());
        self->runs[i]++;
        kernel_close(&subject);
    }
    return AUTOTUNE_OK;
}

/* Around the vector widths, tiles and blocks, and past the size where threads start. */
static const size_t sizes[][3] = {{1, 1, 1},     {1, 17, 3},   {7, 2, 1},     {6, 16, 16},
                                  {13, 33, 31},  {48, 64, 32}, {25, 10, 513}, {139, 261, 9},
                                  {530, 35, 20}, {3, 5500, 2}, {50, 49, 270}};

static void verify_all(size_t which, int threads) {
    autotune_type type = precisions[which].type;
    census all = {0};
    EXPECT_OK(engine_open(&all.engine, "cpu", threads));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        EXPECT_OK(survey_problems(&(survey){&precisions[which], WITH_UPDATE, sizes[i][0],
                                            sizes[i][1], sizes[i][2], verify_variants, &all}));
    const kernel_variant *const *variants = all.engine.backend->variants;
    for (size_t i = 0; variants[i]; i++) {
        kernel_problem product = {KERNEL_MATMUL, type, type, 48, 64, 32, precisions[which].flags};
        /* These two depend on what this build of oneDNN has to offer. */
        bool optional = strstr(variants[i]->name, "second") || strstr(variants[i]->name, "packed");
        if (variants[i]->supports(variants[i], &product, threads) && !optional)
            cr_expect_gt(all.runs[i], 0, "%s never ran", variants[i]->name);
        cr_log_info("%s: %d problems", variants[i]->name, all.runs[i]);
    }
    engine_close(&all.engine);
}

Test(kernels, fp32_on_one_thread) {
    verify_all(PRECISION_FP32, 1);
}

Test(kernels, fp32_on_three_threads) {
    verify_all(PRECISION_FP32, 3);
}

Test(kernels, bf16_on_two_threads) {
    verify_all(PRECISION_BF16, 2);
}

Test(kernels, int16_on_three_threads) {
    verify_all(PRECISION_INT16, 3);
}

/* Samples, channels, height, width, channels out, and block. */
static const unsigned image_sizes[][6] = {
    {1, 1, 1, 1, 1, 0},   {2, 3, 9, 14, 19, 0},  {3, 5, 7, 6, 4, 1},
    {2, 16, 5, 7, 24, 8}, {2, 16, 3, 3, 16, 16}, {1, 3, 8, 8, 16, 8},
    {1, 32, 6, 5, 64, 0}, {5, 2, 70, 25, 3, 1},  {4, 70, 2, 1, 9, 0}};

/* Samples, features, tokens and vocabulary. */
static const unsigned sequence_sizes[][4] = {
    {1, 1, 1, 1}, {3, 10, 7, 5}, {2, 64, 50, 300}, {1, 7, 275, 3}, {1, 270, 5, 9}};

static void verify_layers(size_t which, int threads) {
    census all = {0};
    EXPECT_OK(engine_open(&all.engine, "cpu", threads));
    for (size_t i = 0; i < COUNT_OF(image_sizes); i++) {
        const unsigned *s = image_sizes[i];
        EXPECT_OK(survey_images(&(layer_survey){&precisions[which], s[0], s[1], s[2], s[3], s[4],
                                                s[5], verify_variants, &all}));
    }
    for (size_t i = 0; i < COUNT_OF(sequence_sizes); i++) {
        const unsigned *s = sequence_sizes[i];
        EXPECT_OK(survey_sequences(&(layer_survey){&precisions[which], s[0], s[1], s[2], s[3],
                                                   .visit = verify_variants, .context = &all}));
    }
    const kernel_variant *const *variants = all.engine.backend->variants;
    for (size_t i = 0; variants[i] && which == PRECISION_FP32; i++)
        if (variants[i] == &onednn_convolution_variant ||
            variants[i] == &winograd_variant_portable ||
            variants[i] == &onednn_reordered_convolution_variant)
            cr_expect_gt(all.runs[i], 0, "%s never ran", variants[i]->name);
    engine_close(&all.engine);
}

Test(kernels, layers_in_fp32_on_three_threads) {
    verify_layers(PRECISION_FP32, 3);
}

Test(kernels, layers_in_bf16_on_two_threads) {
    verify_layers(PRECISION_BF16, 2);
}

Test(kernels, layers_in_int16_on_two_threads) {
    verify_layers(PRECISION_INT16, 2);
}

/* Winograd's with the filter shared, and its gradient in batches; then more than a block of each
 * of a product's sizes. */
Test(kernels, large_convolutions_and_products) {
    census all = {0};
    const image_geometry images[] = {{3, {32, 27, 26, 32}, {32, .block = 32}, 3, 3, 1, 1},
                                     {4, {32, 13, 14, 32}, {96, .block = 96}, 3, 3, 1, 2}};
    EXPECT_OK(engine_open(&all.engine, "cpu", 2));
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        for (kernel_op op = KERNEL_CONVOLUTION; op <= KERNEL_CONVOLUTION_FILTER; op++) {
            kernel_problem problem = image_problem(op, AUTOTUNE_F32, images[i]);
            verify_variants(&all, &problem);
            problem = image_problem(op, AUTOTUNE_BF16, images[i]);
            verify_variants(&all, &problem);
        }
    }
    verify_variants(&all,
                    &(kernel_problem){KERNEL_MATMUL, AUTOTUNE_F32, AUTOTUNE_F32, 2200, 5, 260});
    verify_variants(&all,
                    &(kernel_problem){KERNEL_MATMUL, AUTOTUNE_F32, AUTOTUNE_F32, 2200, 260, 5});
    engine_close(&all.engine);
}

/* Each word alone, and some together. */
static void verify_settings(engine *on, kernel_problem problem) {
    char *rest = keep_memory(engine_kernel_names(on, &problem, false));
    size_t verified = 0;
    for (size_t count = 0; rest; count++) {
        const char *name = text_next_item(&rest);
        kernel subject;
        if (!strchr(name, ':') || (strchr(name, ':') != strrchr(name, ':') && count % 11))
            continue;
        EXPECT_OK(kernel_open(&subject, on, &problem, name));
        cr_expect_eq(problem_flops(&problem) < 4e7 ? verify_kernel(&subject)
                                                   : verify_at_any_size(&subject, NULL),
                     AUTOTUNE_OK, "%s", autotune_last_error());
        kernel_close(&subject);
        verified++;
    }
    cr_expect_gt(verified, 1);
}

Test(kernels, the_settings_of_our_own_kernels) {
    const update_rule adamw = {true, 0.9F, 0.99F, 0.1F, 0.01F, 1e-3F, .weight_decay = 0.1F};
    const image_geometry images[] = {{2, {32, 25, 22, 32}, {32, .block = 32}, 3, 3, 1, 1},
                                     {1, {35, 9, 8, 35}, {140, .block = 140}, 3, 3, 2, 1}};
    const size_t tested[] = {PRECISION_BF16, PRECISION_INT16, PRECISION_FP32};
    for (int threads = 2; threads <= 6; threads += 2) {
        autotune_type type = precisions[tested[threads / 2 - 1]].type;
        unsigned rounding = precisions[tested[threads / 2 - 1]].flags;
        engine on;
        EXPECT_OK(engine_open(&on, "cpu", threads));
        verify_settings(&on,
                        (kernel_problem){KERNEL_MATMUL, type, type, 21, 551, 1071,
                                         WITH_B_TRANSPOSED | WITH_BIAS | WITH_RELU | rounding});
        verify_settings(&on, (kernel_problem){KERNEL_MATMUL, type, type, 1301, 530, 531, rounding});
        verify_settings(&on, (kernel_problem){KERNEL_MATMUL, type, AUTOTUNE_F32, 110, 140, 601,
                                              WITH_A_TRANSPOSED | WITH_UPDATE | rounding, adamw});
        for (size_t i = 0; i < 3 * COUNT_OF(images); i++) {
            kernel_problem problem =
                image_problem((kernel_op)(KERNEL_CONVOLUTION + i % 3), type, images[i / 3]);
            problem.flags = rounding | (problem.op == KERNEL_CONVOLUTION_FILTER ? WITH_UPDATE : 0U);
            problem.rule = adamw;
            verify_settings(&on, problem);
        }
        engine_close(&on);
    }
}

Test(kernels, a_name_with_a_word_that_is_unknown_opens_nothing) {
    engine on;
    kernel subject;
    kernel_problem product = {KERNEL_MATMUL, AUTOTUNE_F32, AUTOTUNE_F32, 5, 9, 3};
    EXPECT_OK(engine_open(&on, "cpu", 1));
    EXPECT_ERROR(kernel_open(&subject, &on, &product, "portable:width7"), AUTOTUNE_ERROR_DEVICE,
                 "portable:width7");
    engine_close(&on);
}

static const kernel_variant *genuine;

static autotune_status run_with_a_slip(const kernel *self, void *const *operands) {
    autotune_status status = genuine->run(self, operands);
    ((float *)operands[0])[40] += 1e-4F;
    return status;
}

static autotune_status run_nothing(const kernel *self, void *const *operands) {
    (void)self;
    (void)operands;
    return AUTOTUNE_OK;
}

Test(kernels, the_verifier_catches_a_slip_and_an_idle_kernel) {
    engine on;
    kernel subject;
    kernel_problem gelu = {KERNEL_GELU, AUTOTUNE_F32, AUTOTUNE_F32, 5, 9};
    EXPECT_OK(engine_open(&on, "cpu", 1));
    EXPECT_OK(kernel_open(&subject, &on, &gelu, "portable"));
    EXPECT_OK(verify_kernel(&subject));
    genuine = subject.variant;
    kernel_variant faulty = *genuine;
    subject.variant = &faulty;
    faulty.run = run_with_a_slip;
    EXPECT_ERROR(verify_kernel(&subject), AUTOTUNE_ERROR_DEVICE, "operand 0: element 40");
    faulty.run = run_nothing;
    EXPECT_ERROR(verify_kernel(&subject), AUTOTUNE_ERROR_DEVICE, "operand 0: element 0");
    kernel_close(&subject);
    engine_close(&on);
}

static void run_each_variant(kernel_problem problem, void *const *operands, void (*judge)(void)) {
    engine on;
    kernel subject;
    EXPECT_OK(engine_open(&on, "cpu", 1));
    for (const kernel_variant *const *each = on.backend->variants; *each; each++) {
        if (kernel_open(&subject, &on, &problem, (*each)->name) != AUTOTUNE_OK)
            continue;
        EXPECT_OK(kernel_run(&subject, operands));
        judge();
        kernel_close(&subject);
    }
    engine_close(&on);
}

static float results[8];
static uint16_t narrow_results[8];

static void judge_cast(void) {
    double widened[4];
    elements_load(AUTOTUNE_BF16, narrow_results, 0, 4, widened);
    cr_expect(isnan(widened[0]) && widened[1] == -INFINITY && widened[2] == 1 &&
              widened[3] == 1 + 0x1p-6);
}

static void judge_activation(void) {
    cr_expect(isnan(results[0]) && results[1] == 1e4F && fabsf(results[2]) < 1e-30F);
}

static void judge_loss(void) {
    cr_expect(results[0] == 20000 && results[1] == 1 && results[2] == -1 && results[3] == 0);
}

Test(kernels, extreme_values_neither_overflow_nor_hide_a_nan) {
    const autotune_type f32 = AUTOTUNE_F32;
    float edges[] = {0, -INFINITY, 1 + 0x1p-8F, 1 + 0x3p-8F};
    float large[] = {NAN, 1e4F, -1e4F, 0};
    int32_t label = 1;
    memcpy(edges, &(uint32_t){UINT32_MAX}, sizeof *edges); /* the NaN that poisons buffers */
    run_each_variant((kernel_problem){KERNEL_CAST, f32, AUTOTUNE_BF16, 1, 4},
                     (void *[MOST_OPERANDS]){narrow_results, edges}, judge_cast);
    for (kernel_op op = KERNEL_RELU; op <= KERNEL_GELU; op++)
        run_each_variant((kernel_problem){op, f32, f32, 1, 3},
                         (void *[MOST_OPERANDS]){results, large}, judge_activation);
    run_each_variant((kernel_problem){KERNEL_CROSS_ENTROPY, f32, f32, 1, 3, 0, WITH_GRADIENT},
                     (void *[MOST_OPERANDS]){results, large + 1, &label, results + 1}, judge_loss);
}

static uint64_t bits_of_product(engine *on, const kernel_problem *product, const char *variant) {
    kernel subject;
    operand_set operands;
    hash sum = {0};
    if (kernel_open(&subject, on, product, variant) != AUTOTUNE_OK)
        return 0;
    EXPECT_OK(operands_make(&operands, on, product));
    EXPECT_OK(kernel_run(&subject, operands.device));
    hash_bytes(&sum, operands.device[0], operand_size(&operands.shapes[0]));
    operands_free(&operands);
    kernel_close(&subject);
    return sum.low;
}

/* A rerun opens only the cached winner, while the search had opened its rivals first. */
Test(kernels, a_variant_does_not_depend_on_what_ran_before_it) {
    engine on;
    kernel_problem product = {KERNEL_MATMUL, AUTOTUNE_F32,     AUTOTUNE_F32, 3, 64,
                              256,           WITH_A_TRANSPOSED};
    EXPECT_OK(engine_open(&on, "cpu", 2));
    uint64_t first = bits_of_product(&on, &product, "onednn-second");
    cr_expect_neq(bits_of_product(&on, &product, "onednn"), 0);
    cr_expect_eq(bits_of_product(&on, &product, "onednn-second"), first);
    engine_close(&on);
}
