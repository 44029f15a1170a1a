/* Training on the GPU follows training on the CPU, in every precision, mode and form. */
#include "base/array.h"
#include "tests/support/cuda/gpu_box.h"
#include "tests/support/small_nets.h"

#include <math.h>
#include <string.h>

TestSuite(gpu_training, ON_GPU);

/* The first batch has no ReLU so near its edge that rounding tips it, which in a network this
 * small would move a whole gradient by several percent. */
enum { STEPS = 8, FIRST_SEED = 1 };

static const autotune_optimizer adamw = {sizeof adamw, .learning_rate = 0.02, .weight_decay = 0.1,
                                         .clip_norm = 0.2};

/* A few dozen roundings of each precision. */
static const double limits[GPU_PRECISIONS] = {1e-5, 0.004, 0.03, 0.004};

typedef struct history {
    double losses[STEPS + 1]; /* the last is an evaluation's */
    tangle_weights first_gradients, weights;
} history;

/* New inputs and a new rate at each step, which a graph must not have frozen; some steps that are
 * not waited for; and a short batch between full ones. */
static history *train(autotune_trainer *trainer) {
    history *seen = keep_memory(calloc(1, sizeof *seen));
    for (size_t step = 0; step < STEPS; step++) {
        autotune_batch batch = tangle_batch(step == 5 ? 4 : TANGLE_BATCH, FIRST_SEED + step);
        EXPECT_OK(autotune_trainer_set_learning_rate(trainer, step % 2 ? 0.04 : 0.01));
        EXPECT_OK(
            autotune_trainer_step(trainer, &batch, step % 4 < 2 ? &seen->losses[step] : NULL));
        memset((void *)batch.inputs, 0xFF, batch.count * TANGLE_ROWS * TANGLE_IN * sizeof(float));
        if (step == 0)
            tangle_read(trainer, HOME_GRADIENTS, &seen->first_gradients);
    }
    autotune_batch test = tangle_batch((size_t)3 * TANGLE_BATCH, 99);
    EXPECT_OK(autotune_trainer_evaluate(trainer, &test, &seen->losses[STEPS], NULL));
    tangle_read(trainer, HOME_WEIGHTS, &seen->weights);
    autotune_trainer_free(trainer);
    return seen;
}

static double worst_distance(const tangle_weights *got, const tangle_weights *expected) {
    double worst = 0;
    for (size_t p = 0; p < TANGLE_PARAMETERS; p++) {
        double error = 0;
        double norm = 0;
        for (size_t i = 0; i < expected->counts[p]; i++) {
            error = hypot(error, got->of[p][i] - expected->of[p][i]);
            norm = hypot(norm, expected->of[p][i]);
        }
        worst = isnan(error) ? INFINITY : fmax(worst, error / norm);
    }
    return worst;
}

static bool is_offered(const precision *wanted) {
    engine on;
    EXPECT_OK(engine_open(&on, "cuda", 0));
    bool offered = !on.backend->refuses_precision(&on, wanted->name);
    engine_close(&on);
    return offered;
}

static void expect_to_follow_the_cpu(autotune_model *(*model)(void),
                                     const autotune_optimizer *optimizer, size_t which) {
    const double limit = limits[which];
    const history *cpu = train(trainer_on("cpu", model(), optimizer, (recipe){FP32}));
    for (int mode = 0; mode < 4 && is_offered(&precisions[which]); mode++) {
        recipe how = {&precisions[which], (compile_mode)mode,
                      (optimizer_form)(mode < 2 ? mode : 2)};
        const history *gpu = train(trainer_on("cuda", model(), optimizer, how));
        for (size_t step = 0; step <= STEPS; step++)
            cr_expect_float_eq(gpu->losses[step], cpu->losses[step], limit / 2,
                               "%s, mode %d, step %zu: %g, not %g", how.precision->name, mode, step,
                               gpu->losses[step], cpu->losses[step]);
        double distance = worst_distance(&gpu->first_gradients, &cpu->first_gradients);
        cr_expect_lt(distance, limit, "%s, mode %d: %g", how.precision->name, mode, distance);
        /* TF32 is only allowed, and products this small may do without it. */
        cr_expect(how.precision->type == AUTOTUNE_F32 || distance > 1e-5, "%s is fp32",
                  how.precision->name);
        if (which == PRECISION_FP32)
            cr_expect_lt(worst_distance(&gpu->weights, &cpu->weights), 1e-4, "mode %d", mode);
    }
}

Test(gpu_training, an_mlp_follows_the_cpu) {
    for (size_t which = 0; which < GPU_PRECISIONS; which++)
        expect_to_follow_the_cpu(small_mlp, &adamw, which);
}

Test(gpu_training, shared_weights_and_chains_follow_the_cpu) {
    const autotune_optimizer sgd = {sizeof sgd, AUTOTUNE_SGD, .momentum = 0.8, .weight_decay = 0.1};
    expect_to_follow_the_cpu(tangle_model, &sgd, PRECISION_FP32);
    expect_to_follow_the_cpu(tangle_model, &sgd, PRECISION_FP16);
}

enum { GPT_BATCH = 6, GPT_STEPS = 5 };

/* Side by side, with new tokens and a new dropout mask at each step. */
static void expect_a_gpt_to_follow_the_cpu(recipe how) {
    const double limit = limits[how.precision - precisions];
    const char *const devices[] = {"cpu", "cuda"};
    autotune_trainer *pair[2];
    for (size_t i = 0; i < 2; i++)
        pair[i] = small_trainer(
            SMALL_GPT, GPT_BATCH,
            (autotune_trainer_options){sizeof(autotune_trainer_options), devices[i], 1, .seed = 3},
            i ? how : (recipe){FP32});
    for (size_t step = 0; step < GPT_STEPS; step++) {
        autotune_batch batch = small_batch(SMALL_GPT, GPT_BATCH, step);
        double losses[2];
        for (size_t i = 0; i < 2; i++)
            EXPECT_OK(autotune_trainer_step(pair[i], &batch, &losses[i]));
        cr_expect_float_eq(losses[1], losses[0], limit / 2, "%s, mode %d, step %zu: %g, not %g",
                           how.precision->name, how.compile, step, losses[1], losses[0]);
        double distance = small_distance(pair[0], pair[1], HOME_GRADIENTS);
        cr_expect_lt(distance, limit, "%s, mode %d, step %zu: %g", how.precision->name, how.compile,
                     step, distance);
    }
    autotune_trainer_free(pair[0]);
    autotune_trainer_free(pair[1]);
}

Test(gpu_training, a_gpt_that_chunks_its_loss_and_recomputes_follows_the_cpu) {
    for (size_t i = 0; i < 2; i++)
        expect_a_gpt_to_follow_the_cpu((recipe){i ? FP16 : FP32, COMPILE_MAX_AUTOTUNE, FORM_FUSED,
                                                .loss_chunk = 24, .recomputes = true});
}

Test(gpu_training, a_gpt_follows_the_cpu) {
    for (const precision *each = precisions; each < precisions + GPU_PRECISIONS; each++)
        for (int mode = 0; mode < 4 && is_offered(each); mode++)
            expect_a_gpt_to_follow_the_cpu((recipe){each, (compile_mode)mode, FORM_FUSED});
}

Test(gpu_training, small_a_graph_gives_the_same_bits_as_its_launches) {
    const history *launched =
        train(trainer_on("cuda", small_mlp(), &adamw, (recipe){FP16, COMPILE_DEFAULT, FORM_FUSED}));
    const history *replayed = train(trainer_on(
        "cuda", small_mlp(), &adamw, (recipe){FP16, COMPILE_REDUCE_OVERHEAD, FORM_FUSED}));
    cr_expect_arr_eq(launched, replayed, sizeof *launched);
}

Test(gpu_training, compiling_uses_epilogues_and_chains) {
    recipe how = {FP16, COMPILE_DEFAULT, FORM_FUSED};
    autotune_trainer *mlp = trainer_on("cuda", small_mlp(), &adamw, how);
    autotune_trainer *tangle = trainer_on("cuda", tangle_model(), &adamw, how);
    cr_expect(count_ops_with(mlp, WITH_RELU) == 1 && count_ops_with(mlp, WITH_GELU) == 1 &&
              count_ops_with(mlp, WITH_A_SUM) == 1 && count_ops_with(mlp, WITH_COLUMN_SUM) == 2);
    cr_expect_eq(mlp->steps[0].executor.code.instruction_count, 15);
    cr_expect_geq(count_ops_with(tangle, WITH_LINKS), 3);
    autotune_trainer_free(mlp);
    autotune_trainer_free(tangle);
}

static autotune_model *residual_mlp(void) {
    autotune_model *m = autotune_model_new("residual mlp");
    autotune_tensor x = autotune_model_input(m, 2, (size_t[]){TANGLE_ROWS, TANGLE_IN});
    x = autotune_model_dense(m, "fc1", x, 16);
    x = autotune_model_add(m, x, autotune_model_dense(m, "fc2", autotune_model_gelu(m, x), 16));
    autotune_model_cross_entropy(m, autotune_model_dense(m, "fc3", x, TANGLE_CLASSES));
    return m;
}

Test(gpu_training, only_max_autotune_folds_a_residual_and_gelus_slope_into_products) {
    for (compile_mode mode = COMPILE_REDUCE_OVERHEAD; mode <= COMPILE_MAX_AUTOTUNE; mode++) {
        autotune_trainer *trainer =
            trainer_on("cuda", residual_mlp(), &adamw, (recipe){FP16, mode, FORM_FUSED});
        cr_expect_eq(count_ops_with(trainer, WITH_GELU_SLOPE), mode == COMPILE_MAX_AUTOTUNE);
        cr_expect_eq(count_ops_with(trainer, WITH_RESIDUAL), mode == COMPILE_MAX_AUTOTUNE);
        autotune_trainer_free(trainer);
    }
    expect_to_follow_the_cpu(residual_mlp, &adamw, PRECISION_FP16);
}

static void step_with_scale(autotune_trainer *trainer, float scale, int good_steps) {
    update_control control = control_of(trainer);
    autotune_batch batch = tangle_batch(TANGLE_BATCH, 1);
    control.loss_scale = scale;
    control.good_steps = good_steps;
    EXPECT_OK(
        engine_write(&trainer->engine, trainer->homes[HOME_CONTROL], &control, sizeof control));
    EXPECT_OK(autotune_trainer_step(trainer, &batch, NULL));
}

Test(gpu_training, fp16_skips_an_overflow_and_grows_its_scale_as_gradscaler_does) {
    for (optimizer_form form = FORM_PER_TENSOR; form <= FORM_FUSED; form++) {
        autotune_trainer *trainer =
            trainer_on("cuda", small_mlp(), &adamw, (recipe){FP16, COMPILE_REDUCE_OVERHEAD, form});
        const home kept[] = {HOME_WEIGHTS, HOME_FIRST_MOMENTS, HOME_SECOND_MOMENTS};
        tangle_weights *state = keep_memory(calloc(4, sizeof *state));
        cr_expect_eq(control_of(trainer).loss_scale, 65536);
        step_with_scale(trainer, 1024, 1998);
        update_control control = control_of(trainer);
        cr_expect(control.loss_scale == 1024 && control.good_steps == 1999 && control.step == 1);
        for (size_t i = 0; i < COUNT_OF(kept); i++)
            tangle_read(trainer, kept[i], &state[i]);

        step_with_scale(trainer, 0x1p30F, 1999);
        control = control_of(trainer);
        cr_expect(control.loss_scale == 0x1p29F && control.good_steps == 0 && control.step == 1);
        for (size_t i = 0; i < COUNT_OF(kept); i++) {
            tangle_read(trainer, kept[i], &state[3]);
            cr_expect_arr_eq(&state[3], &state[i], sizeof *state, "form %d, home %zu", form, i);
        }

        step_with_scale(trainer, 1024, 1999);
        control = control_of(trainer);
        cr_expect(control.loss_scale == 2048 && control.good_steps == 0 && control.step == 2);
        tangle_read(trainer, HOME_WEIGHTS, &state[3]);
        double moved = worst_distance(&state[3], &state[0]);
        cr_expect(moved > 0 && moved < 1);
        autotune_trainer_free(trainer);
    }
}

Test(gpu_training, small_inputs_may_be_on_the_gpu_already) {
    autotune_trainer *trainer = trainer_on("cuda", small_mlp(), &adamw,
                                           (recipe){FP32, COMPILE_REDUCE_OVERHEAD, FORM_FUSED});
    autotune_batch batch = tangle_batch((size_t)2 * TANGLE_BATCH, 1);
    size_t size = batch.count * TANGLE_ROWS * TANGLE_IN * sizeof(float);
    void *resident = NULL;
    double losses[2];
    EXPECT_OK(engine_allocate(&trainer->engine, size, &resident));
    EXPECT_OK(engine_write(&trainer->engine, resident, batch.inputs, size));
    EXPECT_OK(autotune_trainer_evaluate(trainer, &batch, &losses[0], NULL));
    batch.inputs = resident;
    EXPECT_OK(autotune_trainer_evaluate(trainer, &batch, &losses[1], NULL));
    cr_expect_eq(losses[0], losses[1]);
    batch.labels = resident;
    EXPECT_INVALID(autotune_trainer_evaluate(trainer, &batch, NULL, NULL), "labels");
    engine_release(&trainer->engine, resident);
    autotune_trainer_free(trainer);
}

Test(gpu_training, a_probe_for_fp16_loses_no_gradient_to_underflow) {
    enum { SAMPLES = 1024 };
    const autotune_trainer_options options = {sizeof options, "cuda"};
    autotune_batch batch = small_batch(SMALL_GPT, SAMPLES, 1);
    autotune_trainer *pair[2];
    for (size_t i = 0; i < 2; i++) {
        pair[i] = small_trainer(SMALL_GPT, SAMPLES, options, (recipe){FP32});
        pair[i]->steps[0].executor.rounds_to = i ? AUTOTUNE_F16 : 0;
        EXPECT_OK(trainer_step(pair[i], &batch));
    }
    double distance = small_distance(pair[0], pair[1], HOME_GRADIENTS);
    cr_expect(distance > 0 && distance < 0x1p-12, "%g", distance);
    autotune_trainer_free(pair[0]);
    autotune_trainer_free(pair[1]);
}
