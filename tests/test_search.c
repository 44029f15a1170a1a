/* Searches on planted costs: what wins, what it costs, and what is reported. */
#include "base/array.h"
#include "base/clock.h"
#include "tests/support/fake_clock.h"
#include "tests/support/toy.h"

#include <stdio.h>
#include <string.h>

TestSuite(search, SANDBOXED);

/* No path of single changes leads from (0, 0) down to (3, 2). */
static double hidden_optimum(toy *self) {
    return self->a == 3 && self->b == 2 ? 5 : 10 + self->a + self->b;
}

static int steps_of_five, good;

static int fail_five_later(toy *self) {
    return self->a == 5 && ++steps_of_five > good;
}

Test(search, a_candidate_that_fails_at_any_step_is_not_run_again) {
    for (good = 0; good < 24; good++) {
        toy *t = toy_start("0,5");
        t->options.mode = AUTOTUNE_MODE_RETUNE;
        t->on_step = fail_five_later;
        t->options.budget_seconds = 0.9;
        steps_of_five = 0;
        toy_search(t);
        cr_expect(t->a == 0 && steps_of_five == good + 1, "%d of %d", steps_of_five, good);
    }
}

Test(search, a_space_that_fits_the_budget_is_tried_whole) {
    toy *t = toy_start("0,1,2,3");
    autotune_space_add(t->space, "b", "0,1,2");
    autotune_space_require(t->space, "a + b != 2");
    t->cost_ms = hidden_optimum;
    json_t *result = toy_search(t);
    cr_expect(t->a == 3 && t->b == 2);
    cr_expect_str_eq(json_text_at(result, "source"), "search");
    cr_expect_str_eq(json_text_at(result, "timer"), "host");
    cr_expect_eq(json_number_at(result, "trials"), 9);
    cr_expect_float_eq(json_number_at(result, "baseline_ms"), 10, 1e-3);
    cr_expect_float_eq(json_number_at(result, "best_ms"), 5, 1e-3);
    cr_expect_float_eq(json_number_at(result, "speedup"), 2, 1e-3);
    cr_expect_float_eq(json_number_at(result, "break_even_steps"),
                       1e3 * json_number_at(result, "search_s") / 5, 1.01);
    cr_expect(json_is_true(json_object_get(result, "complete")));
}

static double bowl(toy *self) {
    return 4 + 0.3 * abs(self->a - 7) + 0.2 * abs(self->b - 3) + 0.25 * abs(self->c - 9);
}

static toy *start_large_space(void) {
    static const char values[] = "0,1,2,3,4,5,6,7,8,9,10,11";
    toy *t = toy_start(values);
    autotune_space_add(t->space, "b", values);
    autotune_space_add(t->space, "c", values);
    t->cost_ms = bowl;
    return t;
}

Test(search, a_larger_space_is_left_once_gains_have_dried_up) {
    toy *t = start_large_space();
    t->options.budget_seconds = 30;
    json_t *result = toy_search(t);
    cr_expect(t->a == 7 && t->b == 3 && t->c == 9);
    cr_expect_lt(json_number_at(result, "trials"), 80);
    cr_expect(json_is_true(json_object_get(result, "complete")));
}

/* A neighbour comes and goes, and slows everything by 60% while it stays. */
static double crowded_bowl(toy *self) {
    self->noise.state = (uint64_t)(clock_seconds() / 0.7) << 32;
    return bowl(self) * (random_unit(&self->noise) < 0.5 ? 1.6 : 1);
}

Test(search, sudden_drift_does_not_mislead_the_descent) {
    int found = 0;
    for (int run = 0; run < 40; run++) {
        toy *t = start_large_space();
        t->cost_ms = crowded_bowl;
        t->options.db = "/";
        t->options.mode = AUTOTUNE_MODE_RETUNE;
        toy_search(t);
        found += t->a == 7 && t->b == 3 && t->c == 9;
    }
    cr_expect_geq(found, 38, "%d of 40", found);
}

Test(search, knobs_that_a_constraint_ties_together_still_move) {
    toy *t = start_large_space();
    for (char name[] = "d"; name[0] < 'k'; name[0]++)
        autotune_space_add(t->space, name, "0,1,2");
    autotune_space_require(t->space, "a == c");
    toy_search(t);
    cr_expect(t->a == 7 && t->c == 7);
}

Test(search, the_budget_covers_every_phase) {
    const double budgets[] = {0.7, 1.5, 3, 5};
    for (size_t i = 0; i < COUNT_OF(budgets); i++) {
        toy *t = start_large_space();
        t->options.mode = AUTOTUNE_MODE_RETUNE;
        t->options.budget_seconds = budgets[i];
        json_t *result = toy_search(t);
        cr_expect_leq(json_number_at(result, "search_s"), 1.05 * budgets[i]);
        cr_expect_gt(json_number_at(result, "speedup"), 1, "budget %g", budgets[i]);
        if (json_number_at(result, "trials") < 40) /* too few to have stopped by choice */
            cr_expect(json_is_false(json_object_get(result, "complete")));
    }
}

static void expect_answer(toy *t, const char *source, const char *verdict) {
    json_t *result = toy_search(t);
    cr_expect_str_eq(json_text_at(result, "source"), source);
    cr_expect_str_eq(json_text_at(result, "verdict"), verdict);
}

Test(search, an_undecided_search_gets_three_runs_and_then_stands_until_a_larger_budget_comes) {
    toy *t = start_large_space();
    t->options.budget_seconds = 0.001;
    for (int run = 0; run < 3; run++)
        expect_answer(t, "search", "undecided");
    expect_answer(t, "cache", "undecided");
    t->options.budget_seconds = 30;
    expect_answer(t, "search", "winner");
    t->options.budget_seconds = 300;
    expect_answer(t, "cache", "winner");
}

static double only_six_gains(toy *self) {
    return self->a == 6 ? 5 : 10;
}

Test(search, the_next_run_goes_on_from_an_undecided_ones_ledger) {
    toy *t = toy_start("0,1,2,3,4,5,6,7");
    t->cost_ms = only_six_gains;
    t->options.strategy = "exhaustive";
    t->options.budget_seconds = 0.2;
    expect_answer(t, "search", "undecided");
    json_t *result = toy_search(t);
    cr_expect_eq(t->a, 6);
    cr_expect_geq(json_number_at(result, "inherited_trials"), 5);
    expect_answer(t, "cache", "winner");
}

static double all_alike(toy *self) {
    return 10 * exp(0.01 * random_normal(&self->noise));
}

Test(search, a_tie_is_an_answer_and_ends_the_search_early) {
    toy *t = toy_start("0,1,2,3,4,5,6,7");
    t->cost_ms = all_alike;
    expect_answer(t, "search", "baseline");
    cr_expect_lt(t->steps, 600, "of 6,000");
    expect_answer(t, "cache", "baseline");
}

static double slow_step_ms;

static double slow_and_spread(toy *self) {
    return slow_step_ms * bowl(self) / bowl(&(toy){0});
}

Test(search, the_usual_budget_is_a_minute_or_sixty_steps_and_at_most_half_an_hour) {
    const double cases[][2] = {{100, 60}, {4000, 240}, {60000, 1800}};
    unsetenv("AUTOTUNE_LOG");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char words[64];
        toy *t = start_large_space();
        t->cost_ms = slow_and_spread;
        t->options.mode = AUTOTUNE_MODE_RETUNE;
        slow_step_ms = cases[i][0];
        cr_assert_not_null(freopen("said", "w", stderr));
        cr_expect_leq(json_number_at(toy_search(t), "search_s"), 1.05 * cases[i][1]);
        fflush(stderr);
        snprintf(words, sizeof words, "searching for up to %.0f s", cases[i][1]);
        EXPECT_CONTAINS(read_file("said", NULL), words);
    }
}

static double uneven(toy *self) {
    if (self->a == 1) /* cheapest at the median, dearest in the long run */
        return self->state.steps % 4 == 3 ? 50 : 2;
    if (self->a == 2) /* dear once, then cheap */
        return self->state.steps == 0 ? 200 : 6;
    return 10;
}

Test(search, a_recurring_cost_counts_and_a_first_step_does_not) {
    toy *t = toy_start("0,1,2");
    t->cost_ms = uneven;
    toy_search(t);
    cr_expect_eq(t->a, 2);
}

static int refuse_seven(toy *self) {
    if (self->a == 7)
        autotune_set_error("no kernel for %d", self->a);
    return self->a == 7 ? 3 : 0;
}

static int fail_at_eight(toy *self) {
    fake_clock_spend(self->a == 9 ? 800 : 0);
    return self->a == 8 || (self->a == 6 && self->state.steps > 5) ? -1 : 0;
}

Test(search, candidates_that_fail_or_hang_lose_alone) {
    toy *t = toy_start("0,7,8,9,6,2,-20");
    t->on_apply = refuse_seven;
    t->on_step = fail_at_eight;
    setenv("AUTOTUNE_TRIAL_TIMEOUT", "1", 1);
    json_t *trials = stored_trials(toy_search(t));
    cr_expect_eq(t->a, 2);
    const char *const expected[][3] = {{"7", "failed", "apply returned 3: no kernel for 7"},
                                       {"8", "failed", "step returned -1"},
                                       {"6", "failed", "step returned -1"},
                                       {"9", "timeout", "time-out of 1 s"},
                                       {"-20", "dropped", "3.75 times slower"},
                                       {"2", "winner", "1.250x"},
                                       {"0", "ok", "the baseline"}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const json_t *trial = trial_with(trials, "a", expected[i][0]);
        cr_expect_str_eq(json_text_at(trial, "status"), expected[i][1]);
        EXPECT_CONTAINS(json_text_at(trial, "reason"), expected[i][2]);
    }
    const json_t *dropped = json_object_get(trial_with(trials, "a", "-20"), "samples_ms");
    const json_t *won = json_object_get(trial_with(trials, "a", "2"), "samples_ms");
    cr_expect_eq(json_array_size(json_object_get(dropped, "screen")), 2);
    cr_expect_float_eq(json_number_value(json_array_get(json_object_get(won, "confirm"), 0)), 8,
                       1e-3);
}

Test(search, pins_and_bans_narrow_the_space_and_move_the_baseline) {
    toy *t = toy_start("0,2,4,6");
    autotune_space_add(t->space, "b", "0,1");
    autotune_space_require(t->space, "a < 6 or b == 1");
    setenv("AUTOTUNE_PIN", " a != 6 , b=1,", 1);
    cr_expect_eq(json_number_at(toy_search(t), "trials"), 3);
    cr_expect(t->a == 4 && t->b == 1);
    t->options.pin = "a=6"; /* wins over the variable, and forces b */
    cr_expect_eq(json_number_at(toy_search(t), "speedup"), 1);
    cr_expect(t->a == 6 && t->b == 1);
}

Test(search, a_conditional_knob_is_absent_where_its_condition_fails) {
    toy *t = toy_start("0,5");
    autotune_space_add(t->space, "b", "1,2,3");
    autotune_space_when(t->space, "b", "a == 0");
    json_t *result = toy_search(t);
    cr_expect_eq(json_number_at(result, "trials"), 4);
    cr_expect_eq(json_object_size(json_object_get(result, "config")), 1);
    cr_expect_str_eq(json_text_at(toy_search(t), "source"), "cache");
}

static int journal_watches;

static int watch_journal(toy *self) {
    if (self->a == 5 && journal_watches++ == 0) {
        json_t *entry = json_array_get(stored_entries(), 0);
        cr_expect_str_eq(json_text_at(entry, "state"), "searching");
        cr_expect_str_eq(json_text_at(trial_with(stored_trials(entry), "a", "5"), "status"),
                         "running");
    }
    return 0;
}

Test(search, a_trial_is_in_the_journal_before_it_runs) {
    toy *t = toy_start("0,5");
    t->on_apply = watch_journal;
    toy_search(t);
    cr_expect_gt(journal_watches, 0);
}

static int cancel_after_three(void *user, const autotune_progress *progress) {
    *(autotune_progress *)user = *progress;
    return progress->trials == 3;
}

Test(search, the_progress_callback_can_cancel) {
    toy *t = toy_start("0,1,2,3,4");
    autotune_progress last = {0};
    t->options.progress = cancel_after_three;
    t->options.progress_user = &last;
    EXPECT_ERROR(toy_try(t, NULL), AUTOTUNE_ERROR_CANCELLED, "cancelled");
    cr_expect_eq(t->a, 0);
    cr_expect_str_eq(last.phase, "search");
    cr_expect_float_eq(last.best_ms, 8, 1e-3);
    cr_expect(last.seconds_left > 50 && last.seconds_left < 60);
    cr_expect_eq(json_array_size(stored_trials(json_array_get(stored_entries(), 0))), 3);
    t->options.progress = NULL;
    cr_expect_str_eq(json_text_at(toy_search(t), "source"), "search");
}

static int shortlists;

/* A nested search, which must share the outer one's cache and deadline but not its pins. */
static const char *shortlist_by_searching(void *user, const char *knob) {
    toy inner = *(toy *)user;
    inner.work.user = &inner;
    inner.work.signature = knob;
    inner.work.shortlist = NULL;
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "c", "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19");
    inner.work.space = space;
    EXPECT_OK(autotune_search(&inner.work, NULL, NULL));
    autotune_space_free(space);
    shortlists++;
    return "3, 1";
}

Test(search, shortlists_may_come_from_nested_searches) {
    toy *t = toy_start("0,1,2,3,4");
    autotune_space_add(t->space, "b", "0,1,3");
    autotune_space_add(t->space, "unreachable", "0,1,3");
    autotune_space_when(t->space, "unreachable", "b == 3");
    setenv("AUTOTUNE_PIN", "b=1", 1);
    setenv("AUTOTUNE_DB", "elsewhere.db", 1);
    t->options.db = CACHE_FILE;
    t->options.budget_seconds = 5;
    t->work.shortlist = shortlist_by_searching;
    json_t *result = toy_search(t);
    cr_expect_eq(t->a, 3);
    cr_expect_eq(json_number_at(result, "trials"), 3);
    cr_expect_leq(json_number_at(result, "search_s"), 5);
    const json_t *nested = json_array_get(stored_entries(), 0);
    cr_expect(json_is_true(json_object_get(nested, "nested")));
    cr_expect_leq(json_number_at(nested, "search_s"), 0.4 * 5 * 1.05);
    toy_search(t);
    cr_expect_eq(shortlists, 1);
}

/* Alone, `b` takes longer than `a`, and each is fastest at 2. */
static const char *shortlist_by_weight(void *user, const char *knob) {
    toy inner = *(toy *)user;
    inner.work.user = &inner;
    inner.work.signature = knob;
    inner.work.shortlist = NULL;
    inner.cost_ms = NULL;
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "a", *knob == 'a' ? "9" : "5");
    inner.work.space = space;
    EXPECT_OK(autotune_search(&inner.work, NULL, NULL));
    autotune_space_free(space);
    return "2,1";
}

static double only_a_gains_in_the_step(toy *self) {
    return 10 - 2 * self->a + 0.5 * self->b;
}

Test(search, the_costliest_op_is_turned_first_and_a_winner_alone_can_lose_in_the_step) {
    toy *t = toy_start("0,1,2,3");
    autotune_space_add(t->space, "b", "0,1,2,3");
    t->work.shortlist = shortlist_by_weight;
    t->cost_ms = only_a_gains_in_the_step;
    json_t *trials = stored_trials(toy_search(t));
    cr_expect(t->a == 2 && t->b == 0);
    const char *const expected[] = {"a=0 b=0", "a=2 b=2", "a=2 b=1", "a=2 b=0", "a=1 b=0"};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        char text[32];
        const json_t *config = json_object_get(json_array_get(trials, i), "config");
        cr_expect_str_eq(json_format_pairs(config, text, sizeof text), expected[i]);
    }
}

static int is_below(void *user, const autotune_config *config) {
    return autotune_config_int(config, "a") < *(int *)user;
}

Test(search, a_filter_narrows_the_space_and_its_name_is_part_of_the_key) {
    int limit = 5;
    toy *t = toy_start("0,2,4,6");
    autotune_space_filter(t->space, "fits", is_below, &limit);
    cr_expect_eq(json_number_at(toy_search(t), "trials"), 3);
    cr_expect_str_eq(json_text_at(toy_search(t), "source"), "cache");
    limit = 3; /* under the same name, yet a winner that it forbids is never served */
    cr_expect_str_eq(json_text_at(toy_search(t), "source"), "search");
    cr_expect_eq(t->a, 2);
    limit = 9;
    t = toy_start("0,2,4,6");
    autotune_space_filter(t->space, "fits v2", is_below, &limit);
    toy_search(t);
    cr_expect_eq(t->a, 6);
}

static const json_t *second_config(toy *t) {
    return json_object_get(json_array_get(stored_trials(toy_search(t)), 1), "config");
}

Test(search, the_strategy_and_its_seed_can_be_chosen) {
    const json_t *configs[3];
    setenv("AUTOTUNE_STRATEGY", "random", 1);
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        toy *t = start_large_space();
        t->options.budget_seconds = 1;
        t->options.seed = i / 2;
        configs[i] = second_config(t);
        cr_expect_str_eq(json_text_at(toy_search(t), "strategy"), "random");
        remove(CACHE_FILE);
    }
    cr_expect(json_equal(configs[0], configs[1]) && !json_equal(configs[0], configs[2]));
    toy *t = start_large_space();
    t->options.budget_seconds = 1;
    t->options.strategy = "exhaustive";
    char text[32];
    cr_expect_str_eq(json_format_pairs(second_config(t), text, sizeof text), "a=0 b=0 c=1");
}

/* A trainer that swaps two buffers each step, and allocates its output on first use. */
typedef struct mover {
    float *current, *other, *output;
    int fast;
} mover;

static int mover_apply(void *user, const autotune_config *config) {
    mover *self = user;
    float *moved = keep_memory(malloc(16 * sizeof *moved));
    memcpy(moved, self->current, 16 * sizeof *moved);
    memset(self->current, 0, 16 * sizeof *moved);
    *self = (mover){moved, self->other, NULL, (int)autotune_config_int(config, "fast")};
    return 0;
}

static int mover_step(void *user) {
    mover *self = user;
    float *output = self->output ? self->output : keep_memory(calloc(1, sizeof *output));
    for (size_t i = 0; i < 16; i++)
        self->other[i] = 0.9F * self->current[i];
    *output = self->other[0];
    *self = (mover){self->other, self->current, output, self->fast};
    fake_clock_spend(self->fast ? 1 : 2);
    return 0;
}

static void mover_buffers(void *user, autotune_buffers *list) {
    mover *self = user;
    autotune_buffers_add(list, "weights", self->current, 16, AUTOTUNE_F32, AUTOTUNE_STATE);
    autotune_buffers_add(list, "output", self->output, 1, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
}

Test(search, buffers_may_move_and_outputs_may_come_late) {
    const float start[16] = {0.5F, 1.5F, 2.5F};
    float first[16];
    float second[16];
    memcpy(first, start, sizeof first);
    mover subject = {first, second, NULL, 0};
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "fast", "0,1");
    autotune_workload work = {sizeof work, "mover",    space,        &subject,
                              mover_apply, mover_step, mover_buffers};
    fake_clock_spend(0);
    EXPECT_OK(autotune_search(&work, NULL, NULL));
    cr_expect_eq(subject.fast, 1);
    cr_expect_arr_eq(subject.current, start, sizeof start);
    autotune_space_free(space);
}

static int ask_for_a_typo(void *user, const autotune_config *config) {
    ((toy *)user)->applies++;
    ((toy *)user)->a = autotune_config_get(config, "aa") != NULL;
    return 0;
}

static int filter_by_a_typo(void *user, const autotune_config *config) {
    (void)user;
    return autotune_config_int(config, "tyle") < 4;
}

Test(search, a_mistyped_knob_ends_the_search_by_name) {
    toy *t = toy_start("0,5");
    autotune_space_filter(t->space, "fits", filter_by_a_typo, NULL);
    EXPECT_INVALID(toy_try(t, NULL), "unknown knob 'tyle'; the space has: a");
    t = toy_start("0,5");
    t->work.apply = ask_for_a_typo;
    EXPECT_INVALID(toy_try(t, NULL), "unknown knob 'aa'");
    cr_expect_eq(json_array_size(stored_entries()), 0);
    t->options.mode = AUTOTUNE_MODE_OFF;
    EXPECT_INVALID(toy_try(t, NULL), "unknown knob 'aa'");
}
