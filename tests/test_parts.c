/* Parts that are searched side by side, on a toy whose step is a sum of planted parts. */
#include "base/text.h"
#include "tests/support/fake_clock.h"
#include "tests/support/programs.h"
#include "tests/support/toy.h"
#include "tuner/plan/effort.h"
#include "tuner/plan/standing.h"

#include <math.h>
#include <string.h>

TestSuite(parts, SANDBOXED);

enum { PARTS = 24, NAME_SIZE = 32, VALUE_SIZE = 64 };

static struct {
    toy *job;
    int (*toy_apply)(void *user, const autotune_config *config);
    int size; /* in the parts' names */
    char applied[PARTS][VALUE_SIZE];
    double rest_ms; /* of the step, with a=1 */
    double noise, drift, speed, most_offered;
    int rounds, fails_in, first_deep;
    bool is_spoiled;
} rig;

static const char *name_of(int part, char name[NAME_SIZE]) {
    snprintf(name, NAME_SIZE, "op_%dx%d", rig.size, 64 + part);
    return name;
}

/* "own" pays in the even parts, and there "deep" and "by-rows" do too. "lib" pays in the odd. */
static double planted_ms(int part, const char *value) {
    static const struct {
        const char *word;
        double even, odd;
    } words[] = {{"own", 0.9, 1.3},    {"lib", 1.2, 0.8},
                 {"deep", 0.92, 1},    {"shallow", 1.08, 1},
                 {"wide", 1.06, 1},    {"narrow", 1.04, 1},
                 {"by-rows", 0.93, 1}, {"by-columns", 1.1, 1},
                 {"blind", 1.05, 1},   {"absent", INFINITY, INFINITY}};
    double ms = 1 + part % 3;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        ms *= !strstr(value, words[i].word) ? 1 : part % 2 ? words[i].odd : words[i].even;
    return ms;
}

static double run_part(int part, const char *value) {
    return planted_ms(part, value) * rig.speed * exp(rig.noise * random_normal(&rig.job->noise));
}

static double begin_step(void) {
    rig.speed = pow(rig.speed, 0.9) * exp(rig.drift * random_normal(&rig.job->noise));
    return (rig.job->a ? rig.rest_ms : 60) * rig.speed;
}

static double cost_ms(toy *self) {
    (void)self;
    double ms = begin_step();
    for (int part = 0; part < PARTS; part++)
        ms += run_part(part, rig.applied[part]);
    return ms;
}

static int apply(void *user, const autotune_config *config) {
    char name[NAME_SIZE];
    for (int part = 0; part < PARTS; part++) {
        const char *value = autotune_config_get(config, name_of(part, name));
        snprintf(rig.applied[part], VALUE_SIZE, "%s", value ? value : "usual");
    }
    return rig.toy_apply(user, config);
}

static int spoil(toy *self) {
    self->gradient[3] *= rig.is_spoiled && strcmp(rig.applied[1], "lib") == 0 ? 2.0F : 1.0F;
    return 0;
}

static int time_parts(void *user, const autotune_config *config, double seconds, double *ms) {
    rig.most_offered = fmax(rig.most_offered, seconds);
    char name[NAME_SIZE];
    ((toy *)user)->state.weights[0] += 1; /* which must be undone */
    fake_clock_spend(begin_step());
    rig.rounds++;
    for (int part = 0; part < PARTS; part++) {
        const char *value = autotune_config_get(config, name_of(part, name));
        ms[part] = run_part(part, value);
        fake_clock_spend(isinf(ms[part]) ? 1 : ms[part]);
        if (!rig.first_deep && part == 0 && strcmp(value, "own:deep:by-rows") == 0)
            rig.first_deep = rig.rounds;
    }
    return rig.rounds == rig.fails_in;
}

/* With a=1 the rest of the step is short, and each part has 57 values. */
static toy *start(int size) {
    static const char *const axes[][3] = {
        {"", ":shallow", ":deep"}, {"", ":narrow", ":wide"}, {"", ":by-columns", ":by-rows"}};
    static char signature[NAME_SIZE];
    char values[2048] = "usual,absent,lib";
    char name[NAME_SIZE];
    for (int i = 0; i < 54; i++)
        text_append(values, sizeof values, ",own%s%s%s%s", axes[0][i % 3], axes[1][i / 3 % 3],
                    axes[2][i / 9 % 3], i / 27 ? ":blind" : "");
    memset(&rig, 0, sizeof rig);
    toy *t = rig.job = toy_start("0,1");
    rig.size = size;
    rig.speed = 1;
    rig.rest_ms = 5;
    rig.toy_apply = t->work.apply;
    for (int part = 0; part < PARTS; part++) {
        autotune_space_add(t->space, name_of(part, name), values);
        autotune_space_when(t->space, name, "a == 1");
        autotune_space_part(t->space, name);
    }
    snprintf(signature, sizeof signature, "toy %d", size);
    t->work.signature = signature;
    t->work.apply = apply;
    t->work.time_parts = time_parts;
    t->cost_ms = cost_ms;
    t->on_step = spoil;
    return t;
}

/* The parts as they are applied, over the best that they could be. */
static double regret(void) {
    double sums[2] = {0};
    for (int part = 0; part < PARTS; part++) {
        sums[0] += planted_ms(part, rig.applied[part]);
        sums[1] += planted_ms(part, part % 2 ? "lib" : "own:deep:by-rows");
    }
    return sums[0] / sums[1];
}

Test(parts, each_gets_its_own_best_value_in_a_few_dozen_steps) {
    toy *t = start(128);
    json_t *result = toy_search(t);
    cr_expect_eq(regret(), 1);
    cr_expect_leq(rig.rounds, 48);
    cr_expect_eq(json_number_at(result, "trials"), 3, "no part is turned in whole steps");
    cr_expect(json_is_true(json_object_get(result, "complete")));
    rig.rounds = 0;
    cr_expect_str_eq(json_text_at(toy_search(t), "source"), "cache");
    cr_expect(rig.rounds == 0 && regret() == 1);
}

Test(parts, are_searched_where_the_switches_alone_gain_nothing) {
    const double rests_ms[] = {60, 62, 90};
    for (size_t i = 0; i < 3; i++) {
        toy *t = start(128);
        t->work.signature = (char[]){(char)('a' + i), 0};
        t->options.total_budget_seconds = 1e9;
        rig.rest_ms = rests_ms[i];
        bool is_near = rig.rest_ms < 90;
        cr_expect_str_eq(json_text_at(toy_search(t), "verdict"), is_near ? "winner" : "baseline");
        cr_expect(is_near ? regret() == 1 : rig.rounds == 0, "%g ms", rig.rest_ms);
    }
}

Test(parts, noise_and_a_drifting_machine_cost_little) {
    enum { SEEDS = 12 };
    double sum = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        toy *t = start(128);
        t->noise.state = seed;
        t->work.signature = (char[]){(char)('a' + seed), 0};
        t->options.total_budget_seconds = 1e9;
        rig.noise = 0.05;
        rig.drift = 0.08;
        cr_expect_str_eq(json_text_at(toy_search(t), "source"), "search");
        cr_expect_lt(regret(), 1.03, "seed %d", (int)seed);
        sum += regret();
    }
    cr_expect_lt(sum / SEEDS, 1.01, "%g, where the usual values lose 1.27", sum / SEEDS);
}

Test(parts, a_search_of_similar_shapes_tells_where_to_start) {
    toy_search(start(128));
    int cold = rig.first_deep;
    toy_search(start(160));
    cr_expect(rig.first_deep > 0 && rig.first_deep < cold, "%d, from %d", rig.first_deep, cold);
    cr_expect_eq(regret(), 1);
}

static int forbids_two_libs(void *user, const autotune_config *config) {
    (void)user;
    const char *one = autotune_config_get(config, "op_128x69");
    const char *other = autotune_config_get(config, "op_128x71");
    return !one || strcmp(one, "lib") != 0 || strcmp(other, "lib") != 0;
}

Test(parts, pins_bans_and_filters_hold) {
    toy *t = start(128);
    t->options.pin = "op_128x64=lib,op_128x65!=lib";
    autotune_space_filter(t->space, "apart", forbids_two_libs, NULL);
    toy_search(t);
    cr_expect_str_eq(rig.applied[0], "lib");
    cr_expect_str_eq(rig.applied[1], "usual");
    cr_expect_str_eq(rig.applied[3], "lib");
    cr_expect_eq((strcmp(rig.applied[5], "lib") == 0) + (strcmp(rig.applied[7], "lib") == 0), 1);
}

Test(parts, no_rule_may_name_one) {
    toy *t = start(128);
    autotune_space_require(t->space, "op_128x64 != 'lib'");
    EXPECT_INVALID(toy_try(t, NULL), "'op_128x64' is a part, which no rule may name");
    EXPECT_INVALID(autotune_space_part(toy_start("0")->space, "x"), "unknown knob 'x'");
}

Test(parts, a_wrong_choice_is_caught_in_the_whole_step) {
    toy *t = start(128);
    rig.is_spoiled = true;
    json_t *result = toy_search(t);
    cr_expect_eq(t->a, 1);
    cr_expect_str_eq(rig.applied[1], "usual");
    cr_expect_str_eq(json_text_at(trial_with(stored_trials(result), "op_128x65", "lib"), "status"),
                     "wrong");
}

static double cost_with_a_clash(toy *self) {
    return cost_ms(self) + (strcmp(rig.applied[1], "lib") == 0 ? 13 : 0);
}

Test(parts, the_whole_step_has_the_last_word) {
    for (int budget = 10; budget <= 60; budget += 50) {
        toy *t = start(128 + budget);
        t->cost_ms = cost_with_a_clash;
        t->options.budget_seconds = budget;
        toy_search(t);
        cr_expect(t->a == 1 && rig.rounds > 8);
        cr_expect_str_eq(rig.applied[1], "usual", "in %d s", budget);
    }
}

Test(parts, a_round_that_fails_costs_only_the_rounds_after_it) {
    toy *t = start(128);
    rig.fails_in = 1;
    cr_expect(json_is_false(json_object_get(toy_search(t), "complete")));
    cr_expect(rig.rounds == 1 && t->a == 1);
}

static double cost_with_a_late_gain(toy *self) {
    return cost_ms(self) + (self->b == 1 ? 0 : 20);
}

Test(parts, a_later_leader_gets_what_was_found) {
    toy *t = start(128);
    autotune_space_add(t->space, "b", "0,2,1");
    t->cost_ms = cost_with_a_late_gain;
    t->options.strategy = "exhaustive";
    toy_search(t);
    cr_expect(t->b == 1 && regret() == 1 && rig.rounds <= 48);
}

Test(parts, compiling_is_offered_less_than_the_time_out) {
    toy *t = start(128);
    t->options.trial_timeout_seconds = 4;
    toy_search(t);
    cr_expect(rig.most_offered > 0 && rig.most_offered <= 2);
}

Test(parts, a_short_budget_goes_to_the_proof_first) {
    toy *t = start(128);
    t->options.budget_seconds = 30 * 0.108;
    json_t *result = toy_search(t);
    cr_expect_eq(t->a, 1);
    cr_expect_leq(json_number_at(result, "search_s"), t->options.budget_seconds);
    cr_expect(json_is_false(json_object_get(result, "complete")));
}

Test(parts, an_heir_waits_for_a_proof_that_is_nearly_done) {
    trial *trials = keep_memory(calloc(3, sizeof *trials));
    for (size_t i = 0; i < 3; i++)
        trials[i] =
            (trial){.status = TRIAL_OK, .estimate = {true, -0.3 * (double)i, 0.01, INFINITY, 5}};
    ledger book = {trials, 3};
    trials[1].heir = 2;
    cr_expect_eq(standing_leader(&book), 2);
    trials[1].checked_steps = LONG_BLOCK;
    cr_expect_eq(standing_leader(&book), 1);
    trials[1].is_confirmed = true;
    cr_expect(standing_leader(&book) == 2 && standing_winner(&book) == 1);
}

static int stall_in_the_late_check(toy *self) {
    fake_clock_spend(rig.rounds && self->a && self->state.steps == LONG_BLOCK / 2 ? 1e5 : 0);
    return 0;
}

Test(parts, a_search_that_was_undecided_goes_on_with_its_proof) {
    toy *t = start(128);
    t->on_step = stall_in_the_late_check;
    cr_expect_str_eq(json_text_at(toy_search(t), "verdict"), "undecided");
    t->on_step = NULL;
    rig.rounds = 0;
    cr_expect_str_eq(json_text_at(toy_search(t), "verdict"), "winner");
    cr_expect(rig.rounds == 0 && regret() == 1, "%d rounds, %g", rig.rounds, regret());
}

Test(parts, a_baseline_that_has_them_is_refined_too) {
    toy *t = start(128);
    t->options.pin = "a=1";
    toy_search(t);
    cr_expect_eq(regret(), 1);
}

Test(parts, a_live_run_searches_them_and_keeps_each_update_once) {
    enum { STEPS = 6000 };
    toy *t = start(128);
    toy_state expected = t->state;
    autotune_live *live = NULL;
    EXPECT_OK(autotune_live_begin(&t->work, &t->options, &live));
    for (uint64_t step = 0; step < STEPS; step++) {
        if (step % 100 == 0)
            memcpy(expected.weights, memset(t->state.weights, 0, sizeof expected.weights),
                   sizeof expected.weights);
        EXPECT_OK(autotune_live_step(live));
        expected.weights[0] -= 0.01F * (expected.weights[0] + (step % 2 ? 2.0F : 3.0F));
        cr_assert_float_eq(t->state.weights[0], expected.weights[0], 1e-5);
    }
    EXPECT_OK(autotune_live_end(live, NULL));
    cr_expect_eq(t->state.steps, STEPS);
    cr_expect_lt(regret(), 1.03);
}

Test(parts, inspect_says_what_each_gave_over_every_switch_on) {
    toy_search(start(128));
    json_t *entry = run_json("bin/autotune-db inspect 1 --json");
    const json_t *gain = json_object_get(entry, "over_switches");
    double best_ms = json_number_at(entry, "best_ms");
    const json_t *largest = json_array_get(json_object_get(gain, "choices"), 0);
    cr_expect_float_eq(json_number_at(gain, "speedup"), (5 + 48) / best_ms, 1e-3);
    cr_expect_eq(json_array_size(json_object_get(gain, "choices")), PARTS);
    cr_expect_str_eq(json_text_at(largest, "to"), "own:deep:by-rows");
    cr_expect_float_eq(json_number_at(largest, "speedup"),
                       1 + 3 * (1 - 0.9 * 0.92 * 0.93) / best_ms, 1e-4);
    cr_expect_eq(json_array_size(json_object_get(entry, "step_parts")), PARTS);
    const json_t *of_switch = json_array_get(json_object_get(entry, "contributions"), 0);
    cr_expect_float_eq(json_number_at(of_switch, "speedup"), 108.0 / 53, 0.03);
    EXPECT_CONTAINS(run("bin/autotune-db inspect 1", 0).out, "x over every switch on: a=1");
    cr_expect_null(strstr(run("bin/autotune-db trials 1", 0).out, "LAUNCHES"));
}

static int apply_with_math(void *user, const autotune_config *config) {
    rig.rest_ms = strcmp(autotune_config_get(config, "math"), "quick") == 0 ? 5 : 17;
    return apply(user, config);
}

/* The budget leaves no time to explore, once the winner is proven. */
Test(parts, inspect_names_a_switch_that_gained_with_another_value_than_its_last) {
    toy *t = start(128);
    autotune_space_add(t->space, "math", "plain,quick,missing");
    autotune_space_require(t->space, "math != 'missing'");
    autotune_space_add(t->space, "idle", "u,v,w,x,y,z");
    t->work.apply = apply_with_math;
    t->options.budget_seconds = 5.5;
    json_t *result = toy_search(t);
    cr_assert_eq(rig.rest_ms, 5);
    cr_expect_leq(json_number_at(result, "search_s"), t->options.budget_seconds);
    json_t *entry = run_json("bin/autotune-db inspect 1 --json");
    const json_t *gain = json_object_get(entry, "over_switches");
    const json_t *choices = json_object_get(gain, "choices");
    const json_t *last = json_array_get(choices, json_array_size(choices) - 1);
    cr_expect_str_eq(json_text_at(json_object_get(gain, "switches"), "math"), "plain");
    cr_expect_float_eq(json_number_at(gain, "speedup"), 65 / json_number_at(entry, "best_ms"),
                       1e-3);
    cr_expect(json_text_is(last, "knob", "math") && json_text_is(last, "to", "quick"));
    cr_expect_float_eq(json_number_at(last, "speedup"), 65.0 / 53, 1e-3);
}

static const char *note(void *user) {
    return ((toy *)user)->a ? "it runs on a spare kernel" : NULL;
}

Test(parts, the_result_has_the_workloads_note_on_what_is_applied) {
    toy *t = toy_start("0,1");
    t->work.note = note;
    for (int run = 0; run < 2; run++)
        cr_expect_str_eq(json_text_at(toy_search(t), "note"), "it runs on a spare kernel");
    t->options.mode = AUTOTUNE_MODE_OFF;
    cr_expect_null(json_object_get(toy_search(t), "note"));
}
