/* cuDNN's engines against the fp64 reference, and networks on them against the CPU. */
#include "ops/survey.h"
#include "ops/verify.h"
#include "tests/support/cuda/gpu_box.h"
#include "tests/support/small_nets.h"

#include <math.h>
#include <string.h>

TestSuite(gpu_cudnn, ON_GPU);

typedef struct sweep {
    engine engine;
    size_t problems, kernels; /* that ran on cuDNN */
} sweep;

/* Its first choice for a convolution must exist; any other need not. */
static autotune_status verify_engines(void *context, const kernel_problem *problem) {
    sweep *self = context;
    size_t before = self->kernels;
    for (const kernel_variant *const *each = self->engine.backend->variants; *each; each++) {
        kernel subject;
        if (strncmp((*each)->name, "cudnn", 5) != 0 || !(*each)->supports(*each, problem, 0))
            continue;
        if (kernel_open(&subject, &self->engine, problem, (*each)->name) != AUTOTUNE_OK) {
            cr_expect(strstr(autotune_last_error(), "cuDNN offers") &&
                          (!problem_is_convolution(problem) || self->kernels > before),
                      "%s", autotune_last_error());
            continue;
        }
        cr_expect_eq(verify_kernel(&subject), AUTOTUNE_OK, "%s", autotune_last_error());
        if (problem_is_convolution(problem))
            cr_expect_eq(verify_spots(&subject), AUTOTUNE_OK, "%s", autotune_last_error());
        kernel_close(&subject);
        self->kernels++;
    }
    self->problems += self->kernels > before;
    return AUTOTUNE_OK;
}

/* Returns how many problems ran. */
static size_t sweep_over(autotune_status (*survey_kind)(const layer_survey *), layer_survey sizes) {
    sweep self = {0};
    EXPECT_OK(engine_open(&self.engine, "cuda", 0));
    sizes.visit = verify_engines;
    sizes.context = &self;
    EXPECT_OK(survey_kind(&sizes));
    engine_close(&self.engine);
    return self.problems;
}

static bool is_offered(const precision *wanted) {
    engine on;
    EXPECT_OK(engine_open(&on, "cuda", 0));
    bool offered = !on.backend->refuses_precision(&on, wanted->name);
    engine_close(&on);
    return offered;
}

enum { CONVOLUTIONS = 18 }; /* in a survey */

Test(gpu_cudnn, every_engine_for_convolutions_and_batch_norms) {
    setenv("AUTOTUNE_NONDETERMINISTIC", "1", 1);
    for (const precision *each = precisions; each < precisions + GPU_PRECISIONS; each++) {
        if (!is_offered(each))
            continue;
        cr_expect_gt(sweep_over(survey_images, (layer_survey){each, 3, 16, 7, 6, 8, 0}),
                     CONVOLUTIONS);
        cr_expect_eq(sweep_over(survey_images, (layer_survey){each, 2, 3, 3, 9, 5, 1}),
                     CONVOLUTIONS);
    }
}

Test(gpu_cudnn, small_images_of_one_channel_or_one_pixel) {
    cr_expect_eq(sweep_over(survey_images, (layer_survey){FP32, 2, 1, 3, 3, 4, 0}), CONVOLUTIONS);
    cr_expect_eq(sweep_over(survey_images, (layer_survey){FP32, 1, 3, 3, 3, 1, 1}), CONVOLUTIONS);
}

Test(gpu_cudnn, fused_attention_in_16_bits_alone) {
    if (!is_offered(&precisions[PRECISION_BF16]))
        cr_skip_test("this GPU is too old for it");
    for (const precision *each = precisions; each < precisions + GPU_PRECISIONS; each++)
        cr_expect_eq(sweep_over(survey_sequences, (layer_survey){each, 3, 64, 37, 5}),
                     each->type == AUTOTUNE_F32 ? 0 : 4, "%s", each->name);
}

enum { BATCH = 6, STEPS = 5, RELUS = 3 /* after batch norms, but for the pooled stem's */ };

/* With SGD: a bias before a batch norm has only noise for a gradient, which Adam would blow up to
 * whole steps that an evaluation then sees. */
static autotune_trainer *resnet_on(const char *device_name, recipe how) {
    const autotune_optimizer sgd = {sizeof sgd, AUTOTUNE_SGD, .learning_rate = 0.01,
                                    .momentum = 0.8};
    const autotune_trainer_options options = {sizeof options, device_name, 1, .seed = 3};
    autotune_model *model = small_model(SMALL_RESNET);
    autotune_trainer *trainer = NULL;
    EXPECT_OK(trainer_create(model, &sgd, BATCH, &options, &trainer));
    EXPECT_OK(trainer_configure(trainer, how, NULL));
    autotune_model_free(model);
    return trainer;
}

/* Steps on new batches, and then an evaluation. */
static void expect_to_follow_the_cpu(recipe how) {
    /* Of the loss, and of the first gradients: a ReLU that rounding tips moves those far more. */
    const double *limit = how.precision->type == AUTOTUNE_F32 ? (const double[]){1e-4, 1e-4}
                                                              : (const double[]){0.05, 0.4};
    if (!is_offered(how.precision))
        return;
    autotune_trainer *pair[] = {resnet_on("cpu", (recipe){FP32}), resnet_on("cuda", how)};
    cr_expect_eq(count_ops_with(pair[1], WITH_DEFERRED),
                 how.compile == COMPILE_MAX_AUTOTUNE ? 2 : 0);
    cr_expect_eq(count_ops_with(pair[1], WITH_MASK),
                 how.compile == COMPILE_MAX_AUTOTUNE ? 2 * RELUS : 0);
    for (size_t step = 0; step <= STEPS; step++) {
        autotune_batch batch = small_batch(SMALL_RESNET, BATCH, 2 + step);
        double losses[2] = {NAN, NAN};
        for (size_t i = 0; i < 2; i++)
            EXPECT_OK(step < STEPS ? autotune_trainer_step(pair[i], &batch, &losses[i])
                                   : autotune_trainer_evaluate(pair[i], &batch, &losses[i], NULL));
        cr_expect_float_eq(losses[1], losses[0], limit[0], "%s, step %zu: %g, not %g",
                           how.precision->name, step, losses[1], losses[0]);
        double distance = step ? 0 : small_distance(pair[0], pair[1], HOME_GRADIENTS);
        cr_expect_lt(distance, limit[1], "%s: %g", how.precision->name, distance);
    }
    autotune_trainer_free(pair[0]);
    autotune_trainer_free(pair[1]);
}

Test(gpu_cudnn, a_resnet_follows_the_cpu) {
    expect_to_follow_the_cpu((recipe){FP32});
    expect_to_follow_the_cpu((recipe){FP32, COMPILE_REDUCE_OVERHEAD, FORM_FUSED, LAYOUT_NHWC});
    expect_to_follow_the_cpu(
        (recipe){&precisions[PRECISION_BF16], COMPILE_MAX_AUTOTUNE, FORM_FUSED, LAYOUT_NHWC});
}

/* In fp16 few ReLUs tip, so a fusion that is wired wrongly stands out. */
Test(gpu_cudnn, max_autotunes_fusions_keep_a_resnets_gradients) {
    autotune_trainer *pair[2];
    autotune_batch batch = small_batch(SMALL_RESNET, BATCH, 2);
    for (size_t i = 0; i < 2; i++) {
        compile_mode mode = i ? COMPILE_MAX_AUTOTUNE : COMPILE_DEFAULT;
        pair[i] = resnet_on("cuda", (recipe){FP16, mode, FORM_FUSED, LAYOUT_NHWC});
        EXPECT_OK(autotune_trainer_step(pair[i], &batch, NULL));
    }
    double distance = small_distance(pair[0], pair[1], HOME_GRADIENTS);
    cr_expect_lt(distance, 0.05, "%g", distance);
    autotune_trainer_free(pair[0]);
    autotune_trainer_free(pair[1]);
}
