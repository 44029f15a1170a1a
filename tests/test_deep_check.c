/* The check on built-in networks: bugs planted in their kernels lose, and correct kernels pass. */
#include "base/error.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/support/fake_clock.h"
#include "tests/support/sandbox.h"
#include "tests/support/small_nets.h"

#include <stdlib.h>
#include <string.h>

TestSuite(deep_check, SANDBOXED);

typedef enum bug {
    NO_BUG,
    GRADIENT_ZEROED,
    GRADIENT_DOUBLED,
    GRADIENT_FLIPPED,
    LAST_CHANNEL_ZEROED,
    UPDATE_HALVED,
    UPDATE_SKIPPED,
    DECAY_DROPPED,
    MOMENT_LOST,
    BUGS
} bug;

static bug planted;
static const kernel_variant *genuine;

static void spoil_gradient(const kernel_problem *problem, float *gradient) {
    operand_shape shapes[MOST_OPERANDS];
    problem_operands(problem, shapes);
    size_t row = problem->op == KERNEL_MATMUL ? problem->columns : problem->depth;
    float factor = planted == GRADIENT_DOUBLED ? 2.0F : planted == GRADIENT_FLIPPED ? -1.0F : 0.0F;
    for (size_t i = planted == LAST_CHANNEL_ZEROED ? shapes[0].count - row : 0; i < shapes[0].count;
         i++)
        gradient[i] *= factor;
}

static autotune_status run_spoiled_update(const kernel *self, void *const *operands) {
    kernel spoiled = *self;
    update_control control = *(const update_control *)operands[2];
    void *changed[MOST_OPERANDS];
    memcpy((void *)changed, (const void *)operands, sizeof changed);
    changed[2] = &control;
    if (planted == MOMENT_LOST) {
        autotune_status status = genuine->run(self, operands);
        *(float *)operands[4] = 0;
        return status;
    }
    if (planted == DECAY_DROPPED)
        spoiled.problem.rule.weight_decay = 0;
    else
        control.step_size *= planted == UPDATE_HALVED ? 0.5F : 0;
    return genuine->run(&spoiled, changed);
}

/* Only one shape of gradient is wrong, so most of the network is right. */
static bool is_spoiled_shape(const kernel_problem *p) {
    return p->op == KERNEL_CONVOLUTION_FILTER ? p->image.stride == 2 && p->image.padding == 1
                                              : p->flags & WITH_A_TRANSPOSED && p->rows == 96;
}

static autotune_status run_spoiled(const kernel *self, void *const *operands) {
    const kernel_problem *p = &self->problem;
    fake_clock_spend(p->type == AUTOTUNE_BF16 ? 0.05 : 0.1); /* so that bf16 is a finalist */
    if (planted >= UPDATE_HALVED && p->op == KERNEL_UPDATE && p->flags & WITH_CAST)
        return run_spoiled_update(self, operands);
    TRY(genuine->run(self, operands));
    if (planted != NO_BUG && planted < UPDATE_HALVED && p->type == AUTOTUNE_BF16 &&
        is_spoiled_shape(p))
        spoil_gradient(p, operands[0]);
    return AUTOTUNE_OK;
}

static const char *offer_bf16(const engine *on, const char *name) {
    (void)on;
    return strcmp(name, "bf16") == 0 || strcmp(name, "fp32") == 0 ? NULL : "it is not tested here";
}

static void expect_verdict_on(const backend *faulty, const char *coarse, small_net which, bug with,
                              uint64_t seed) {
    const autotune_trainer_options on_cpu = {sizeof on_cpu, "cpu", 1, .seed = seed};
    size_t batch_size = 8 + seed % BUGS;
    autotune_trainer *trainer =
        small_trainer(which, batch_size, on_cpu, (recipe){&precisions[PRECISION_FP32]});
    trainer->engine.backend = faulty;
    planted = with;

    autotune_batch sample = small_batch(which, batch_size, 1 + seed / BUGS);
    autotune_options options = {sizeof options, 600, .mode = AUTOTUNE_MODE_RETUNE,
                                .pin = which == SMALL_RESNET
                                           ? "compile=default,optimizer=fused,layout=nhwc"
                                           : "compile=default,optimizer=fused"};
    fake_clock_spend(0);
    EXPECT_OK(trainer_tune(trainer, &sample, &options));
    json_t *result =
        keep_json(json_loads(autotune_result_json(autotune_trainer_result(trainer)), 0, NULL));
    const json_t *trials = stored_trials(result);
    cr_assert_eq(json_array_size(trials), 2);
    const json_t *trial = json_array_get(trials, 1);
    cr_expect_str_eq(json_text_at(json_object_get(trial, "config"), "precision"), coarse);
    const char *status = json_text_at(trial, "status");
    cr_expect(strstr(with == NO_BUG ? "winner" : "wrong failed", status), "bug %d, seed %d: %s, %s",
              with, (int)seed, status, json_text_at(trial, "reason"));
    if (with == NO_BUG && strcmp(status, "winner") == 0)
        cr_expect_eq(json_number_at(result, "checked_steps"), 16);
    autotune_trainer_free(trainer);
}

static void expect_verdict(small_net which, bug with, uint64_t seed) {
    genuine = &variant_portable;
    kernel_variant spoiled = *genuine;
    spoiled.run = run_spoiled;
    backend faulty = cpu_backend;
    faulty.variants = (const kernel_variant *const[]){&spoiled, NULL};
    faulty.refuses_precision = offer_bf16;
    expect_verdict_on(&faulty, "bf16", which, with, seed);
}

static const char *offer_int16(const engine *on, const char *name) {
    (void)on;
    return strcmp(name, "int16") == 0 || strcmp(name, "fp32") == 0 ? NULL : "it is not tested here";
}

static autotune_status run_rounded(const kernel *self, void *const *operands) {
    const kernel_problem *p = &self->problem;
    fake_clock_spend(p->flags & WITH_INT16 ? 0.05 : 0.1);
    TRY(genuine->run(self, operands));
    if (planted != NO_BUG && p->flags & WITH_INT16 && is_spoiled_shape(p))
        spoil_gradient(p, operands[0]);
    return AUTOTUNE_OK;
}

/* Every product is rounded, however small. */
static void expect_int16_verdict(small_net which, bug with, uint64_t seed) {
    genuine = &variant_portable; /* which rounds if the kernel's own variant does */
    kernel_variant rounded = int16_variant_portable;
    kernel_variant exact = variant_portable;
    rounded.run = exact.run = run_rounded;
    rounded.is_poor_at = NULL;
    backend faulty = cpu_backend;
    faulty.variants = (const kernel_variant *const[]){&rounded, &exact, NULL};
    faulty.refuses_precision = offer_int16;
    expect_verdict_on(&faulty, "int16", which, with, seed);
}

static uint64_t seed_count(void) {
    const char *seeds = getenv("CHECK_SEEDS");
    return seeds ? strtoull(seeds, NULL, 10) : 3;
}

Test(deep_check, every_bug_planted_in_a_resnet_loses) {
    for (bug with = NO_BUG + 1; with < BUGS; with++)
        expect_verdict(SMALL_RESNET, with, with);
}

Test(deep_check, every_bug_planted_in_a_transformer_loses) {
    for (bug with = NO_BUG + 1; with < BUGS; with++)
        expect_verdict(SMALL_GPT, with, with);
}

Test(deep_check, correct_bf16_wins_in_a_resnet) {
    for (uint64_t seed = 0; seed < seed_count(); seed++)
        expect_verdict(SMALL_RESNET, NO_BUG, seed);
}

Test(deep_check, correct_bf16_wins_in_a_transformer) {
    for (uint64_t seed = 0; seed < seed_count(); seed++)
        expect_verdict(SMALL_GPT, NO_BUG, seed);
}

Test(deep_check, correct_int16_wins_and_a_wrong_gradient_in_it_loses) {
    for (small_net which = SMALL_RESNET; which <= SMALL_GPT; which++) {
        for (uint64_t seed = 0; seed < seed_count(); seed++)
            expect_int16_verdict(which, NO_BUG, seed);
        for (bug with = NO_BUG + 1; with < UPDATE_HALVED; with++)
            expect_int16_verdict(which, with, with);
    }
}

static bool is_once_a_step(const kernel_variant *self, const kernel_problem *problem, int threads) {
    (void)self, (void)threads;
    return problem->op == KERNEL_ADVANCE;
}

static autotune_status run_for_a_second(const kernel *self, void *const *operands) {
    fake_clock_spend(1000);
    return genuine->run(self, operands);
}

/* With slow steps the budget pays for the fewest probes, which miss most of rounding's accidents.
 */
static void expect_a_slow_deep_network_to_pass(uint64_t seed) {
    enum { BATCH = 4, MOST_VARIANTS = 32 };
    autotune_model *model = deep_model();
    autotune_trainer *trainer = NULL;
    EXPECT_OK(trainer_create(
        model, &(autotune_optimizer){sizeof(autotune_optimizer)}, BATCH,
        &(autotune_trainer_options){sizeof(autotune_trainer_options), "cpu", 1, .seed = seed},
        &trainer));
    backend slowed = *trainer->engine.backend;
    kernel_variant slow;
    const kernel_variant *variants[MOST_VARIANTS] = {&slow};
    for (size_t i = 0; slowed.variants[i]; i++)
        genuine = variants[i + 1] = slowed.variants[i];
    slow = *genuine;
    slow.supports = is_once_a_step;
    slow.run = run_for_a_second;
    slowed.variants = variants;
    trainer->engine.backend = &slowed;

    autotune_batch sample = small_batch(SMALL_RESNET, BATCH, seed);
    autotune_options options = {sizeof options, 70, .mode = AUTOTUNE_MODE_RETUNE, .seed = seed,
                                .pin = "precision=fp32,compile=default,optimizer=fused"};
    fake_clock_spend(0);
    EXPECT_OK(trainer_tune(trainer, &sample, &options));
    const json_t *trials = stored_trials(
        keep_json(json_loads(autotune_result_json(autotune_trainer_result(trainer)), 0, NULL)));
    cr_assert_geq(json_array_size(trials), 2);
    for (size_t i = 1; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        cr_expect_str_eq(json_text_at(trial, "status"), "ok", "seed %d: %s", (int)seed,
                         json_text_at(trial, "reason"));
    }
    autotune_trainer_free(trainer);
    autotune_model_free(model);
}

Test(deep_check, correct_fp32_passes_on_few_probes) {
    for (uint64_t seed = 0; seed < seed_count(); seed++)
        expect_a_slow_deep_network_to_pass(seed);
}

static autotune_trainer *stepped_in(size_t type, autotune_type rounds_to, uint64_t seed) {
    const autotune_trainer_options on_cpu = {sizeof on_cpu, "cpu", 1, .seed = seed};
    autotune_trainer *trainer = small_trainer(SMALL_GPT, 16, on_cpu, (recipe){&precisions[type]});
    autotune_batch batch = small_batch(SMALL_GPT, 16, seed);
    trainer->steps[0].executor.rounds_to = rounds_to;
    EXPECT_OK(trainer_step(trainer, &batch));
    return trainer;
}

/* The nudge of the weights makes up the rest. Rounding the logits alone gives a quarter. */
Test(deep_check, a_probes_rounding_moves_gradients_half_as_far_as_bf16) {
    for (uint64_t seed = 0; seed < seed_count(); seed++) {
        autotune_trainer *exact = stepped_in(PRECISION_FP32, 0, seed);
        autotune_trainer *probe = stepped_in(PRECISION_FP32, AUTOTUNE_BF16, seed);
        autotune_trainer *coarse = stepped_in(PRECISION_BF16, 0, seed);
        double share = small_distance(exact, probe, HOME_GRADIENTS) /
                       small_distance(exact, coarse, HOME_GRADIENTS);
        cr_expect(share > 0.4 && share < 1, "seed %d: %g", (int)seed, share);
        autotune_trainer_free(exact);
        autotune_trainer_free(probe);
        autotune_trainer_free(coarse);
    }
}
