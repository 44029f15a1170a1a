/* The check's limits, and when nothing may win: whole searches of toys with one quirk each. */
#include "base/array.h"
#include "base/element.h"
#include "tests/support/programs.h"
#include "tests/support/toy.h"
#include "tuner/check/precision.h"

#include <string.h>

TestSuite(check_limits, SANDBOXED);

enum { MILLIONS = 3000001 };
static float *huge;

static int fill_huge(toy *self) {
    for (size_t i = 0; i < MILLIONS; i++)
        huge[i] = self->state.weights[i % TOY_WIDTH] + 1.5F;
    if (self->a == 1)
        huge[MILLIONS - 1] *= 1.01F;
    return 0;
}

static void list_huge(toy *self, autotune_buffers *list) {
    (void)self;
    autotune_buffers_add(list, "huge", huge, MILLIONS, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
}

Test(check_limits, one_element_of_three_million_is_one_percent_off) {
    toy *t = toy_start("0,1");
    huge = keep_memory(calloc(MILLIONS, sizeof *huge));
    t->on_step = fill_huge;
    t->on_buffers = list_huge;
    t->options.budget_seconds = 1;
    const json_t *row = trial_with(stored_trials(toy_search(t)), "a", "1");
    EXPECT_CONTAINS(json_text_at(row, "reason"), "output 'huge': element 3000000 is");
}

/* The first 20 gradients are small, and a candidate rounds them to zero. */
static float small_gradient;

static int flush_small_gradients(toy *self) {
    for (size_t i = 0; i < 20; i++)
        self->gradient[i] = self->a ? 0 : small_gradient;
    return 0;
}

Test(check_limits, a_run_of_zeros_counts_only_if_rounding_could_not_have_made_it) {
    toy *t = toy_start("0,1");
    t->on_step = flush_small_gradients;
    t->options.mode = AUTOTUNE_MODE_RETUNE;
    small_gradient = 1e-5F;
    toy_search(t);
    cr_expect_eq(t->a, 1);
    small_gradient = 1e-2F;
    toy_search(t);
    cr_expect_eq(t->a, 0);
}

static int drift_by_a_percent(toy *self) {
    for (size_t i = 0; i < TOY_WIDTH; i++)
        self->gradient[i] *= 1 + 0.01F * (float)self->a;
    return 0;
}

static float logits[3 * TOY_WIDTH];

static int drift_beside_large_logits(toy *self) {
    for (size_t i = 0; i < COUNT_OF(logits); i++)
        logits[i] = 1e7F * sinf((float)i);
    return drift_by_a_percent(self);
}

static void list_logits(toy *self, autotune_buffers *list) {
    (void)self;
    autotune_buffers_add(list, "logits", logits, COUNT_OF(logits), AUTOTUNE_F32, AUTOTUNE_OUTPUT);
}

Test(check_limits, a_gradient_is_not_taken_for_noise_because_another_output_is_large) {
    toy *t = toy_start("0,8");
    t->on_step = drift_beside_large_logits;
    t->on_buffers = list_logits;
    t->options.budget_seconds = 0.6;
    cr_expect_str_eq(json_text_at(trial_with(stored_trials(toy_search(t)), "a", "8"), "status"),
                     "wrong");
}

Test(check_limits, the_users_tolerance_replaces_the_calibrated_one) {
    toy *t = toy_start("0,3,8");
    t->on_step = drift_by_a_percent;
    toy_search(t);
    cr_expect_eq(t->a, 0);
    t->options.rtol = 0.05;
    json_t *result = toy_search(t);
    cr_expect_str_eq(json_text_at(result, "source"), "search", "a tolerance is part of the key");
    cr_expect_eq(t->a, 3);
    EXPECT_CONTAINS(json_text_at(trial_with(stored_trials(result), "a", "8"), "reason"),
                    "beyond its tolerance");
}

static int drift_by_an_ulp(toy *self) {
    if (self->a)
        self->gradient[7] = nextafterf(self->gradient[7], 9);
    return 0;
}

static void demand_exact_gradient(toy *self, autotune_buffers *list) {
    (void)self;
    autotune_buffers_tolerance(list, "gradient", 0, 0);
}

Test(check_limits, one_buffer_can_be_held_exact) {
    toy *t = toy_start("0,5");
    t->on_step = drift_by_an_ulp;
    toy_search(t);
    cr_expect_eq(t->a, 5);
    t->on_buffers = demand_exact_gradient;
    toy_search(t);
    cr_expect_eq(t->a, 0);
}

Test(check_limits, an_unchecked_answer_is_never_served_to_a_checked_search) {
    toy *t = toy_start("0,8");
    t->on_step = drift_by_a_percent;
    t->options.skip_check = 1;
    cr_expect_str_eq(json_text_at(toy_search(t), "check"), "off");
    cr_expect_eq(t->a, 8);
    t->options.skip_check = 0;
    toy_search(t);
    cr_expect_eq(t->a, 0);
}

static double noise_size;

static int add_unlisted_noise(toy *self) {
    for (size_t i = 0; i < TOY_WIDTH; i++)
        self->gradient[i] += (float)(noise_size * random_normal(&self->noise));
    return 0;
}

static void expect_no_winner_for(toy *t, const char *words) {
    json_t *result = toy_search(t);
    cr_expect_eq(t->a, 0);
    cr_expect_str_eq(json_text_at(result, "check"), "weak");
    cr_expect_str_eq(json_text_at(result, "verdict"), "baseline");
    EXPECT_CONTAINS(json_text_at(result, "check_note"), words);
    cr_expect_str_eq(json_text_at(trial_with(stored_trials(result), "a", "5"), "status"),
                     "unproven");
}

Test(check_limits, nothing_wins_behind_a_baseline_that_does_not_repeat) {
    const double sizes[] = {1, 0.03};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        toy *t = toy_start("0,5");
        t->on_step = add_unlisted_noise;
        t->options.mode = AUTOTUNE_MODE_RETUNE;
        t->options.budget_seconds = i % 2 ? 0.6 : 60;
        noise_size = sizes[i / 2];
        expect_no_winner_for(t, "another 'gradient' each time");
    }
}

Test(check_limits, the_users_own_tolerances_are_the_way_round) {
    toy *t = toy_start("0,5");
    t->on_step = add_unlisted_noise;
    t->options.atol = 0.5;
    noise_size = 0.03;
    toy_search(t);
    cr_expect_eq(t->a, 5);
}

static float momentum[TOY_WIDTH];

/* The first step's gradient is the same each time; only the update gives the momentum away. */
static int move_by_unlisted_momentum(toy *self) {
    for (size_t i = 0; i < TOY_WIDTH; i++) {
        momentum[i] = 0.9F * momentum[i] + self->gradient[i];
        self->state.weights[i] -= 0.01F * momentum[i];
    }
    return 0;
}

Test(check_limits, an_unlisted_moment_is_named) {
    toy *t = toy_start("0,5");
    t->on_step = move_by_unlisted_momentum;
    expect_no_winner_for(t, "another 'weights' each time");
    EXPECT_CONTAINS(run("bin/autotune-db inspect", 0).out, "(weak check)");
}

static double nudged_by;

static void nudge_next_step(void *user, double size) {
    (void)user;
    nudged_by = size;
}

/* a=5 needs probes at step 1, where the baseline still repeats itself. */
static int add_unlisted_noise_late(toy *self) {
    for (size_t i = 0; i < TOY_WIDTH; i++)
        self->gradient[i] *= (float)(1 + 4 * nudged_by + 0.003 * self->a);
    nudged_by = 0;
    return self->state.steps > 2 ? add_unlisted_noise(self) : 0;
}

Test(check_limits, unlisted_noise_that_starts_late_is_named_too) {
    toy *t = toy_start("0,5");
    t->on_step = add_unlisted_noise_late;
    t->work.nudge = nudge_next_step;
    noise_size = 0.3;
    EXPECT_OK(autotune_space_add(t->space, "dtype", "bf16"));
    expect_no_winner_for(t, "another 'gradient' each time");
}

static float moments[2][TOY_WIDTH];

/* It leaves the listed gradient zero, so only the update can show that a=5 doubles it. */
static int update_by_hidden_adam(toy *self) {
    float steps = (float)self->state.steps + 1;
    for (size_t i = 0; i < TOY_WIDTH; i++) {
        float gradient = self->gradient[i] * (self->a == 5 ? 2.0F : 1.0F);
        moments[0][i] = 0.9F * moments[0][i] + 0.1F * gradient;
        moments[1][i] = 0.999F * moments[1][i] + 0.001F * gradient * gradient;
        self->state.weights[i] -= 0.01F * moments[0][i] / (1 - powf(0.9F, steps)) /
                                  (sqrtf(moments[1][i] / (1 - powf(0.999F, steps))) + 1e-8F);
        self->gradient[i] = 0;
    }
    return 0;
}

static void list_moments(toy *self, autotune_buffers *list) {
    (void)self;
    autotune_buffers_add(list, "moments", moments, sizeof moments, AUTOTUNE_BYTES, AUTOTUNE_STATE);
}

Test(check_limits, a_doubled_gradient_loses_though_only_adams_update_is_compared) {
    const char *const types[] = {"fp32", "bf16"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        toy *t = toy_start("0,2,5");
        t->on_step = update_by_hidden_adam;
        t->on_buffers = list_moments;
        t->options.budget_seconds = 0.9;
        EXPECT_OK(autotune_space_add(t->space, "dtype", types[i]));
        json_t *trials = stored_trials(toy_search(t));
        cr_expect(json_text_is(trial_with(trials, "a", "5"), "status", "wrong"), "%s", types[i]);
    }
}

/* The last bits of a weight decide its gradient, so limits from probes would pass anything. With
 * a=5 it rounds another way, and a=2 does not. */
static int amplify_last_bits(toy *self) {
    for (size_t i = 0; i < TOY_WIDTH; i++) {
        float weight = self->state.weights[i];
        self->gradient[i] =
            sinf(1e7F * (self->a == 5 ? nextafterf(weight, 9) * 1.000001F : weight));
    }
    return 0;
}

Test(check_limits, where_rounding_hides_any_error_only_what_is_exact_wins) {
    toy *t = toy_start("0,5");
    t->on_step = amplify_last_bits;
    expect_no_winner_for(t, "so a wrong one would pass too");
    t = toy_start("0,2,5");
    t->on_step = amplify_last_bits;
    cr_expect_str_eq(json_text_at(toy_search(t), "check"), "passed");
    cr_expect_eq(t->a, 2);
}

static int mask_scores(toy *self) {
    for (size_t i = 0; i < COUNT_OF(momentum); i++)
        momentum[i] = i % 3 ? self->gradient[i] : self->a == 8 && i == 30 ? INFINITY : -INFINITY;
    if (self->a == 7)
        momentum[33] = -1e30F;
    return 0;
}

static void list_scores(toy *self, autotune_buffers *list) {
    (void)self;
    autotune_buffers_add(list, "scores", momentum, TOY_WIDTH, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
}

Test(check_limits, an_infinity_is_right_where_the_baseline_has_the_same) {
    toy *t = toy_start("0,5,7,8");
    t->on_step = mask_scores;
    t->on_buffers = list_scores;
    json_t *trials = stored_trials(toy_search(t));
    cr_expect_eq(t->a, 5);
    EXPECT_CONTAINS(json_text_at(trial_with(trials, "a", "8"), "reason"), "30 is inf, not -inf");
    cr_expect_str_eq(json_text_at(trial_with(trials, "a", "7"), "status"), "wrong");
}

static uint64_t faulty_step;

static int skip_one_update(toy *self) {
    if (self->a && self->state.steps + 1 == faulty_step)
        memset(self->gradient, 0, sizeof self->gradient);
    return 0;
}

Test(check_limits, a_fault_in_any_one_of_sixteen_steps_is_caught_given_the_time) {
    for (faulty_step = 1; faulty_step <= 17; faulty_step++) {
        toy *t = toy_start("0,5");
        t->on_step = skip_one_update;
        t->options.mode = AUTOTUNE_MODE_RETUNE;
        t->options.budget_seconds = faulty_step % 2 ? 1.2 : 60;
        toy_search(t);
        cr_expect_eq(t->a, faulty_step == 17 ? 5 : 0, "step %d", (int)faulty_step);
    }
}

static int break_late(toy *self) {
    self->gradient[0] += (float)(self->a && self->state.steps >= 12);
    return 0;
}

/* The count is listed as bytes, which are not compared, and picks the batch. */
static int forget_to_count(toy *self) {
    self->state.steps -= self->a != 0;
    return 0;
}

/* From the state that it reaches, the baseline reads the same batch, and agrees bit for bit. */
static int stop_counting(toy *self) {
    self->state.steps -= self->a && self->state.steps >= 4;
    return 0;
}

Test(check_limits, a_hidden_counter_that_stops_late_is_named) {
    toy *t = toy_start("0,5");
    t->on_step = stop_counting;
    t->options.budget_seconds = 0.6;
    EXPECT_CONTAINS(json_text_at(trial_with(stored_trials(toy_search(t)), "a", "5"), "reason"),
                    "step 16: state 'steps' has stopped changing");
    cr_expect_eq(t->a, 0);
}

Test(check_limits, no_budget_is_so_short_that_a_late_or_hidden_fault_wins) {
    for (int steps = 2; steps < 70; steps++) {
        toy *t = toy_start("0,5");
        t->on_step = steps % 2 ? break_late : forget_to_count;
        t->options.mode = AUTOTUNE_MODE_RETUNE;
        t->options.budget_seconds = 0.01 * steps;
        toy_search(t);
        cr_expect_eq(t->a, 0, "%d steps", steps);
    }
}

static int diverge_and_break_before(toy *self) {
    self->gradient[0] += (float)(self->a == 7 && self->state.steps >= 5);
    self->gradient[1] = self->state.steps >= 10 ? NAN : self->gradient[1];
    return 0;
}

Test(check_limits, a_baseline_that_diverges_is_a_reference_until_it_does) {
    toy *t = toy_start("0,5,7");
    t->on_step = diverge_and_break_before;
    json_t *trials = stored_trials(toy_search(t));
    cr_expect_eq(t->a, 5);
    EXPECT_CONTAINS(json_text_at(trial_with(trials, "a", "7"), "reason"), "step 9");
}

static int scale_slightly(toy *self) {
    for (size_t i = 0; i < TOY_WIDTH && self->a && self->state.steps + 1 >= faulty_step; i++)
        self->gradient[i] *= 1.004F;
    return 0;
}

Test(check_limits, what_is_wrong_in_fp32_does_not_win_behind_the_rounding_of_bf16) {
    for (faulty_step = 1; faulty_step < 20; faulty_step += 9) {
        toy *t = toy_start("0,3");
        EXPECT_OK(autotune_space_add(t->space, "use_amp", "0,1"));
        t->on_step = scale_slightly;
        t->options.mode = AUTOTUNE_MODE_RETUNE;
        toy_search(t);
        cr_expect(t->use_amp);
        cr_expect_eq(t->a, faulty_step > 16 ? 3 : 0, "from step %d", (int)faulty_step);
    }
}

static int (*apply_toy)(void *user, const autotune_config *config);

static int apply_path(void *user, const autotune_config *config) {
    int code = apply_toy(user, config);
    const char *path = autotune_config_get(config, "path");
    ((toy *)user)->a = strcmp(path, "hasty") == 0 ? 5 : 0;
    ((toy *)user)->use_amp = strcmp(path, "bf16") == 0;
    return code;
}

Test(check_limits, another_value_of_the_knob_that_names_a_precision_is_no_twin) {
    toy *t = toy_start(NULL);
    EXPECT_OK(autotune_space_add(t->space, "path", "plain,hasty,bf16"));
    apply_toy = t->work.apply;
    t->work.apply = apply_path;
    t->on_step = scale_slightly;
    toy_search(t);
    cr_expect(t->a == 0 && t->use_amp);
}

Test(check_limits, precision_is_read_from_any_knob) {
    const struct {
        const char *knob, *value;
        level precision;
    } cases[] = {{"dtype", "bf16", LEVEL_BF16},        {"amp", "fp16", LEVEL_FP16},
                 {"math", "tf32", LEVEL_FP16},         {"T", "torch.bfloat16", LEVEL_BF16},
                 {"kernel", "gemm_F16", LEVEL_FP16},   {"precision", "16-mixed", LEVEL_FP16},
                 {"use_amp", "True", LEVEL_BF16},      {"allow_tf32", "1", LEVEL_FP16},
                 {"cast", "float8_e4m3fn", LEVEL_FP8}, {"use_amp", "0", LEVEL_FP32},
                 {"block", "16", LEVEL_FP32},          {"clip", "clamp", LEVEL_FP32},
                 {"precision", "int16", LEVEL_FP16},   {"amp", "off", LEVEL_FP32},
                 {"layout", "nchw16c", LEVEL_FP32}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect_eq(level_of_config(keep_json(json_pack("{ss}", cases[i].knob, cases[i].value))),
                     cases[i].precision, "%s=%s", cases[i].knob, cases[i].value);
}

Test(check_limits, rejections_are_announced) {
    toy *t = toy_start("0,8");
    t->on_step = drift_by_a_percent;
    unsetenv("AUTOTUNE_LOG");
    cr_assert_not_null(freopen("said", "w", stderr));
    toy_search(t);
    fflush(stderr);
    EXPECT_CONTAINS(read_file("said", NULL), "rejected trials: 1 wrong; 'autotune-db trials 1'");
}

enum { HALVES = 4000 };
static uint16_t halves[HALVES];

/* bf16 weights, moved a fraction of an ulp by stochastic rounding. a = 1 and 2 round by another
 * stream of random numbers; a = 2 also halves the update. */
static int round_stochastically(toy *self) {
    random_stream random = {self->state.steps * 2 + (self->a != 0)};
    for (size_t i = 0; i < HALVES; i++) {
        double moved = 0;
        elements_load(AUTOTUNE_BF16, halves, i, 1, &moved);
        moved += (self->a == 2 ? 0.5 : 1) * 0x1p-9;
        moved += random_signed(&random) * element_ulp(AUTOTUNE_BF16, moved) / 2;
        elements_store(AUTOTUNE_BF16, halves, i, 1, &moved);
    }
    return 0;
}

static void list_halves(toy *self, autotune_buffers *list) {
    (void)self;
    autotune_buffers_add(list, "halves", halves, HALVES, AUTOTUNE_BF16, AUTOTUNE_STATE);
}

Test(check_limits, sixteen_bit_state_may_round_differently_but_not_move_less) {
    toy *t = toy_start("0,1,2");
    for (size_t i = 0; i < HALVES; i++)
        elements_store(AUTOTUNE_BF16, halves, i, 1, &(double){1 + (double)i / 5000});
    t->on_step = round_stochastically;
    t->on_buffers = list_halves;
    toy_search(t);
    cr_expect_eq(t->a, 1);
}

static uint8_t mask[4];

static int write_mask(toy *self) {
    memset(mask, 1, sizeof mask);
    mask[3] = (uint8_t)(self->a == 2);
    return 0;
}

static void list_mask(toy *self, autotune_buffers *list) {
    (void)self;
    autotune_buffers_add(list, "mask", mask, sizeof mask, AUTOTUNE_BYTES, AUTOTUNE_OUTPUT);
}

Test(check_limits, outputs_of_bytes_are_compared_exactly) {
    toy *t = toy_start("0,1,2");
    t->on_step = write_mask;
    t->on_buffers = list_mask;
    toy_search(t);
    cr_expect_eq(t->a, 1);
}
