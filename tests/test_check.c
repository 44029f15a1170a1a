/* The check: every planted fault loses, and correct candidates pass. */
#include "base/array.h"
#include "base/element.h"
#include "tests/support/network.h"
#include "tests/support/programs.h"
#include "tests/support/toy.h"
#include "tuner/check.h"

#include <string.h>

TestSuite(check, SANDBOXED);

static const char *const faults[] = {"unwritten",      "one-element", "nan",         "no-update",
                                     "no-bias-update", "half-update", "long-update", "late",
                                     "doubled",        "flipped",     "zeroed-tail", "stale-input",
                                     "stale-scratch",  "apply-rounds"};

typedef struct court {
    network *subject;
    runner run;
    checker checker;
} court;

static void court_open(court *self, network_shape shape, schedule plan) {
    *self = (court){.subject = network_new(shape)};
    autotune_workload work = network_workload(self->subject);
    EXPECT_OK(team_open(&self->run.team, NULL));
    EXPECT_OK(runner_open(&self->run, &work, &(autotune_options){0}, keep_json(json_object())));
    EXPECT_OK(runner_save(&self->run));
    EXPECT_OK(checker_open(&self->checker, &self->run, plan, 60));
}

static void court_close(court *self) {
    checker_close(&self->checker);
    runner_close(&self->run);
    network_free(self->subject);
}

/* Candidates sum in another order, so no fault can be found by a mere difference in bits. */
static void expect_verdict(court *self, network_shape shape, const char *precision,
                           const char *fault) {
    verdict result;
    json_t *config =
        json_pack("{ss ss ss}", "precision", precision, "order", "reverse", "fault", fault);
    EXPECT_OK(checker_judge(&self->checker, keep_json(config), &result));
    cr_expect_eq(result.wrong, strcmp(fault, "none") != 0, "%s, %s, %zu wide, %s, %s, seed %d: %s",
                 fault, precision, shape.hidden, shape.relu ? "relu" : "tanh",
                 shape.adam ? "adam" : "sgd", (int)shape.seed,
                 result.wrong ? autotune_last_error() : "it passed");
}

static network_shape kind_of(network_shape size, int kind) {
    size.relu = kind & 1;
    size.adam = kind & 2;
    size.seed = (uint64_t)kind;
    return size;
}

static const network_shape tiny = {8, 12, 16};
static const network_shape small = {16, 32, 48};
static const network_shape large = {32, 200, 192};

Test(check, each_planted_fault_is_caught) {
    for (int kind = 0; kind < 4; kind++) {
        court judge;
        network_shape shape = kind_of(large, kind);
        court_open(&judge, shape, short_schedule);
        for (size_t i = 0; i < COUNT_OF(faults); i++) {
            expect_verdict(&judge, shape, "fp32", faults[i]);
            expect_verdict(&judge, shape, "bf16", faults[i]);
        }
        expect_verdict(&judge, shape, "fp32", "one-weight");
        expect_verdict(&judge, shape, "fp32", "none");
        expect_verdict(&judge, shape, "bf16", "none");
        court_close(&judge);
    }
}

/* Small networks are the hard case: one ReLU that tips over moves a whole gradient. */
Test(check, correct_candidates_pass_on_many_seeds) {
    const char *seeds = getenv("CHECK_SEEDS");
    for (int kind = 0; kind < 4 * (seeds ? strtol(seeds, NULL, 10) : 15); kind++) {
        for (int form = 0; form < 4; form++) {
            court judge;
            network_shape shape = kind_of(form & 1 ? small : tiny, kind);
            court_open(&judge, shape, form & 2 ? long_schedule : short_schedule);
            expect_verdict(&judge, shape, "fp32", "none");
            expect_verdict(&judge, shape, "bf16", "none");
            court_close(&judge);
        }
    }
}

static json_t *search_network(network_shape shape, const char *fault_values) {
    network *subject = network_new(shape);
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "fault", fault_values);
    autotune_space_add(space, "precision", "fp32,bf16");
    autotune_space_add(space, "order", "forward,reverse");
    autotune_workload work = network_workload(subject);
    work.space = space;
    uint64_t before = network_fingerprint(subject);
    autotune_result *result = NULL;
    EXPECT_OK(autotune_search(&work, NULL, &result));
    cr_expect_eq(network_fingerprint(subject), before);
    json_t *parsed = keep_json(json_loads(autotune_result_json(result), 0, NULL));
    autotune_result_free(result);
    autotune_space_free(space);
    network_free(subject);
    return parsed;
}

static void expect_winner(const json_t *result, const char *expected) {
    char text[128];
    cr_expect_str_eq(json_format_pairs(json_object_get(result, "config"), text, sizeof text),
                     expected);
}

Test(check, fast_wrong_candidates_lose_a_whole_search_and_say_why) {
    json_t *result = search_network(kind_of(small, 2), "none,unwritten,one-element,nan,no-update,"
                                                       "half-update,late,very-late,apply-rounds");
    expect_winner(result, "fault=none precision=bf16 order=reverse");
    cr_expect_str_eq(json_text_at(result, "check"), "passed");
    cr_expect_eq(json_number_at(result, "checked_steps"), 16);
    const char *const reasons[][2] = {
        {"unwritten", "step 1: output 'w1.gradient': element 1535 is NaN: left unwritten"},
        {"one-element", "step 1: output 'w1.gradient': element 512 is "},
        {"nan", "element 768 is NaN"},
        {"no-update", "state 'w1': 16 or more elements from 0 were not updated"},
        {"half-update", "state 'w1': its update is 0.5 times the baseline's"},
        {"late", "step 3: output 'w2.gradient': its norm is 2 times"},
        {"very-late", "step 15: "},
        {"apply-rounds", "apply changed state 'w1'"}};
    json_t *trials = stored_trials(result);
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        const json_t *trial = trial_with(trials, "fault", reasons[i][0]);
        cr_expect_str_eq(json_text_at(trial, "status"), "wrong", "%s", reasons[i][0]);
        EXPECT_CONTAINS(json_text_at(trial, "reason"), reasons[i][1]);
    }
}

Test(check, a_fault_that_needs_two_knobs_loses_while_each_knob_alone_passes) {
    expect_winner(search_network(kind_of(small, 3), "none,paired"),
                  "fault=paired precision=bf16 order=forward");
}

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

Test(check, one_element_of_three_million_is_one_percent_off) {
    toy *t = toy_start("0,1");
    huge = keep_memory(calloc(MILLIONS, sizeof *huge));
    t->on_step = fill_huge;
    t->on_buffers = list_huge;
    t->options.budget_seconds = 1;
    const json_t *trial = trial_with(stored_trials(toy_search(t)), "a", "1");
    EXPECT_CONTAINS(json_text_at(trial, "reason"), "output 'huge': element 3000000 is");
}

/* The first 20 gradients are small, and a candidate rounds them to zero. */
static float small_gradient;

static int flush_small_gradients(toy *self) {
    for (size_t i = 0; i < 20; i++)
        self->gradient[i] = self->a ? 0 : small_gradient;
    return 0;
}

Test(check, a_run_of_zeros_counts_only_if_rounding_could_not_have_made_it) {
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

Test(check, the_users_tolerance_replaces_the_calibrated_one) {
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

Test(check, one_buffer_can_be_held_exact) {
    toy *t = toy_start("0,5");
    t->on_step = drift_by_an_ulp;
    toy_search(t);
    cr_expect_eq(t->a, 5);
    t->on_buffers = demand_exact_gradient;
    toy_search(t);
    cr_expect_eq(t->a, 0);
}

Test(check, an_unchecked_answer_is_never_served_to_a_checked_search) {
    toy *t = toy_start("0,8");
    t->on_step = drift_by_a_percent;
    t->options.skip_check = 1;
    cr_expect_str_eq(json_text_at(toy_search(t), "check"), "off");
    cr_expect_eq(t->a, 8);
    t->options.skip_check = 0;
    toy_search(t);
    cr_expect_eq(t->a, 0);
}

static int add_unlisted_noise(toy *self) {
    for (size_t i = 0; i < TOY_WIDTH; i++)
        self->gradient[i] += (float)random_normal(&self->noise);
    return 0;
}

Test(check, a_baseline_that_does_not_repeat_makes_the_check_weak) {
    toy *t = toy_start("0,5");
    t->on_step = add_unlisted_noise;
    json_t *result = toy_search(t);
    cr_expect_str_eq(json_text_at(result, "check"), "weak");
    EXPECT_CONTAINS(json_text_at(result, "check_note"), "another 'gradient' each time");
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

Test(check, an_unlisted_moment_makes_the_check_weak) {
    toy *t = toy_start("0,5");
    t->on_step = move_by_unlisted_momentum;
    json_t *result = toy_search(t);
    cr_expect_str_eq(json_text_at(result, "check"), "weak");
    EXPECT_CONTAINS(json_text_at(result, "check_note"), "another 'weights' each time");
    EXPECT_CONTAINS(run("bin/autotune-db inspect", 0).out, "a=5 (weak check)");
}

Test(check, rejections_are_announced) {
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
        double value = 0;
        elements_load(AUTOTUNE_BF16, halves, i, 1, &value);
        value += (self->a == 2 ? 0.5 : 1) * 0x1p-9;
        value += random_signed(&random) * element_ulp(AUTOTUNE_BF16, value) / 2;
        elements_store(AUTOTUNE_BF16, halves, i, 1, &value);
    }
    return 0;
}

static void list_halves(toy *self, autotune_buffers *list) {
    (void)self;
    autotune_buffers_add(list, "halves", halves, HALVES, AUTOTUNE_BF16, AUTOTUNE_STATE);
}

Test(check, sixteen_bit_state_may_round_differently_but_not_move_less) {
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

Test(check, outputs_of_bytes_are_compared_exactly) {
    toy *t = toy_start("0,1,2");
    t->on_step = write_mask;
    t->on_buffers = list_mask;
    toy_search(t);
    cr_expect_eq(t->a, 1);
}
