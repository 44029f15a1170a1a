/* The check of a network: every planted fault loses, and correct candidates pass. */
#include "base/array.h"
#include "tests/support/network.h"
#include "tests/support/programs.h"
#include "tuner/run/rehearsal.h"

#include <string.h>

TestSuite(check, SANDBOXED);

static const char *const faults[] = {
    "unwritten",     "one-element",  "nan",      "no-update",    "no-bias-update", "half-update",
    "long-update",   "late",         "doubled",  "flipped",      "zeroed-tail",    "stale-input",
    "stale-scratch", "apply-rounds", "no-decay", "double-decay", "one-weight"};

typedef struct court {
    network *subject;
    network_shape shape;
    team ranks;
    ledger book;
    runner run;
    checker checker;
} court;

static void court_open(court *self, network_shape shape) {
    static const autotune_space no_errors;
    *self = (court){.subject = network_new(shape), .shape = shape, .checker.both.run = &self->run};
    EXPECT_OK(team_open(&self->ranks, NULL));
    EXPECT_OK(ledger_add_trial(&self->book, json_object()));
    self->run = (runner){network_workload(self->subject), &no_errors, self->book.trials->config,
                         &self->ranks, .book = &self->book};
    EXPECT_OK(runner_open(&self->run, &(autotune_options){0}));
    EXPECT_OK(timer_open(&self->run.timer, &self->run.device));
    EXPECT_OK(runner_save(&self->run));
    EXPECT_OK(rehearsal_carry_out(&self->run, &self->checker, &(order){ORDER_CHECK, BASELINE},
                                  &(order_outcome){0}));
}

static void court_close(court *self) {
    checker_close(&self->checker);
    runner_close(&self->run);
    ledger_free(&self->book);
    network_free(self->subject);
}

/* Candidates sum in another order, so no fault can be found by a mere difference in bits. */
static bool is_judged_rightly(court *self, const effort *how, const char *precision,
                              const char *fault) {
    network_shape shape = self->shape;
    order_outcome result = {TRIAL_OK};
    bool is_doubted = false;
    EXPECT_OK(ledger_add_trial(&self->book, json_pack("{ss ss ss}", "precision", precision, "order",
                                                      "reverse", "fault", fault)));
    order check = {ORDER_CHECK, self->book.trial_count - 1, TO_CHECK, .probes = how->probes};
    for (; check.checkpoint < how->checkpoints && result.status == TRIAL_OK; check.checkpoint++) {
        EXPECT_OK(rehearsal_carry_out(&self->run, &self->checker, &check, &result));
        is_doubted = result.shows_strength ? result.is_doubted : is_doubted;
    }
    if (strcmp(fault, "none") ? result.status == TRIAL_WRONG
                              : result.status == TRIAL_OK && !is_doubted)
        return true;
    fprintf(stderr, "%s, %s, %zu wide, %s, %s, seed %d, %d probes: %s: %s\n", fault, precision,
            shape.hidden, shape.relu ? "relu" : "tanh", shape.adam ? "adam" : "sgd",
            (int)shape.seed, how->probes, trial_status_names[result.status], result.reason);
    return false;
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
        const effort *how = effort_for(0);
        court_open(&judge, kind_of(large, kind));
        for (size_t i = 0; i < COUNT_OF(faults); i++) {
            cr_expect(is_judged_rightly(&judge, how, "fp32", faults[i]));
            cr_expect(is_judged_rightly(&judge, how, "bf16", faults[i]));
        }
        cr_expect(is_judged_rightly(&judge, how, "fp32", "none"));
        cr_expect(is_judged_rightly(&judge, how, "bf16", "none"));
        court_close(&judge);
    }
}

/* Over 200 steps, the decay is lost in fp32's own rounding until the late step. */
Test(check, a_dropped_decay_is_caught_though_the_rate_starts_at_zero) {
    const struct {
        int warm_up;
        const char *precision;
    } cases[] = {{4, "fp32"}, {4, "bf16"}, {200, "fp32"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        court judge;
        network_shape shape = kind_of(large, 2);
        shape.warm_up = cases[i].warm_up;
        court_open(&judge, shape);
        cr_expect(is_judged_rightly(&judge, effort_for(0), cases[i].precision, "no-decay"));
        cr_expect(is_judged_rightly(&judge, effort_for(0), cases[i].precision, "none"));
        court_close(&judge);
    }
}

/* Small networks are the hard case: one ReLU that tips over moves a whole gradient. */
Test(check, correct_candidates_are_rejected_under_once_in_two_hundred) {
    const char *seeds = getenv("CHECK_SEEDS");
    int kinds = 4 * (seeds ? (int)strtol(seeds, NULL, 10) : 15);
    int rejected = 0;
    for (int kind = 0; kind < kinds; kind++) {
        for (int form = 0; form < 4; form++) {
            court judge;
            const effort *how = effort_for(form & 2 ? INFINITY : 0);
            court_open(&judge, kind_of(form & 1 ? small : tiny, kind));
            rejected += !is_judged_rightly(&judge, how, "fp32", "none");
            rejected += !is_judged_rightly(&judge, how, "bf16", "none");
            court_close(&judge);
        }
    }
    cr_expect_lt(200 * rejected, 8 * kinds, "%d of %d", rejected, 8 * kinds);
}

/* A third of its attention's bias follows only noise. */
Test(check, bf16_wins_in_a_transformer_of_the_users_own) {
    EXPECT_CONTAINS(run("bench/mutations correct 6", 0).out, "| 0, 0 | 0, 0 | 0, 0 | 0, 0 |");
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
        {"late", "step 16: output 'w2.gradient': its norm is 2 times"},
        {"very-late", "step 16: "},
        {"apply-rounds", "apply changed state 'w1'"}};
    json_t *trials = stored_trials(result);
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        const json_t *row = trial_with(trials, "fault", reasons[i][0]);
        cr_expect_str_eq(json_text_at(row, "status"), "wrong", "%s", reasons[i][0]);
        EXPECT_CONTAINS(json_text_at(row, "reason"), reasons[i][1]);
    }
}

Test(check, a_fault_that_needs_two_knobs_loses_while_each_knob_alone_passes) {
    expect_winner(search_network(kind_of(small, 3), "none,paired"),
                  "fault=paired precision=bf16 order=forward");
}
