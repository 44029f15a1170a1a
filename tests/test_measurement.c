/* Timing on a fake clock: warm-up, recurring costs, races, verdicts under noise, and the budget. */
#include "base/array.h"
#include "base/clock.h"
#include "tests/support/fake_clock.h"
#include "tests/support/toy.h"

TestSuite(measurement, SANDBOXED);

static toy *start_uncached(const char *values, double (*cost_ms)(toy *)) {
    toy *t = toy_start(values);
    t->cost_ms = cost_ms;
    t->options.db = "/";
    t->options.mode = AUTOTUNE_MODE_RETUNE;
    return t;
}

/* Each `apply` is followed by a dozen slow steps, whatever the configuration. */
static double slow_plateau(toy *self) {
    return (10 - self->a) * (self->state.steps < 12 ? 1 + self->a : 1) +
           (self->state.steps < 12 ? 9 : 0);
}

/* Only one configuration warms up, and is hopeless at first. */
static double slow_decay(toy *self) {
    return self->a == 4 ? 6 + 100 * pow(0.6, (double)self->state.steps) : 10 - self->a;
}

static double late_capture(toy *self) {
    return self->a == 4 && self->state.steps == 3 ? 300 : 10 - self->a;
}

Test(measurement, warm_up_is_left_out_however_it_goes) {
    double (*const costs[])(toy *) = {slow_plateau, slow_decay, late_capture};
    for (size_t i = 0; i < COUNT_OF(costs); i++) {
        toy *t = start_uncached("0,2,4", costs[i]);
        json_t *result = toy_search(t);
        cr_expect_eq(t->a, 4, "case %zu", i);
        cr_expect_float_eq(json_number_at(result, "baseline_ms"), 10, 0.01, "case %zu", i);
        cr_expect_float_eq(json_number_at(result, "best_ms"), 6, 0.1, "case %zu: %g", i,
                           json_number_at(result, "best_ms"));
    }
}

static int period;
static bool counts_in_state;

/* In the long run 1 costs 6 ms, and 2 costs 7 ms. */
static double periodic(toy *self) {
    int step = counts_in_state ? (int)self->state.steps : self->steps;
    if (self->a == 0)
        return 10;
    double usual = self->a == 1 ? 4 : 1;
    return usual + (step % period == period - 1 ? (5 + self->a - usual) * period : 0);
}

Test(measurement, a_cost_that_recurs_within_eight_steps_counts_in_full) {
    for (int i = 0; i < 14; i++) {
        period = 2 + i / 2;
        counts_in_state = i % 2;
        toy *t = start_uncached("0,2,1", periodic);
        double best_ms = json_number_at(toy_search(t), "best_ms");
        cr_expect_eq(t->a, 1, "period %d", period);
        cr_expect_float_eq(best_ms, 6, 0.01, "period %d: %g", period, best_ms);
    }
}

static int loser_steps;

static double one_clear_loser(toy *self) {
    loser_steps += self->a == 1;
    return self->a == 1 ? 20 : 10;
}

Test(measurement, a_clear_loser_costs_two_steps_with_its_check_or_without) {
    for (int skip_check = 0; skip_check < 2; skip_check++) {
        toy *t = start_uncached("0,1", one_clear_loser);
        t->options.skip_check = skip_check;
        loser_steps = 0;
        toy_search(t);
        cr_expect_eq(loser_steps, 2);
    }
}

static double planted_speedup;

/* 10% jitter, an interruption every 25 steps or so, and a slow swell of 30%. */
static double disturbed(toy *self) {
    double ms = self->a == 4 ? 5 / planted_speedup : 5;
    double interruption = random_unit(&self->noise) < 0.04 ? 20 : 0;
    return ms * exp(0.1 * random_normal(&self->noise)) * (1 + 0.3 * sin(clock_seconds() / 3)) +
           interruption;
}

static json_t *search_disturbed(uint64_t seed, int *winner) {
    toy *t = start_uncached("0,1,2,3,4,5", disturbed);
    t->noise.state = seed << 32;
    json_t *result = toy_search(t);
    *winner = t->a;
    return result;
}

Test(measurement, under_noise_a_tie_keeps_the_baseline) {
    int displaced = 0;
    planted_speedup = 1;
    for (uint64_t seed = 0; seed < 300; seed++) {
        int winner = 0;
        search_disturbed(seed, &winner);
        displaced += winner != 0;
    }
    cr_expect_leq(displaced, 3, "%d of 300", displaced);
}

Test(measurement, under_noise_a_gain_of_five_percent_is_found_and_its_interval_holds) {
    int found = 0;
    int covered = 0;
    planted_speedup = 1.05;
    for (uint64_t seed = 0; seed < 300; seed++) {
        int winner = 0;
        const json_t *interval = json_object_get(search_disturbed(seed, &winner), "speedup_ci");
        found += winner == 4;
        covered += json_number_value(json_array_get(interval, 0)) <= planted_speedup &&
                   json_number_value(json_array_get(interval, 1)) >= planted_speedup;
    }
    cr_expect_geq(found, 285, "%d of 300", found);
    cr_expect(covered >= 0.92 * found && covered <= 0.98 * found, "%d of %d", covered, found);
}

static double apply_ms, step_ms;

static int compile(toy *self) {
    (void)self;
    fake_clock_spend(apply_ms);
    return 0;
}

static double stepped(toy *self) {
    return step_ms * (self->a == 3 ? 20 : 1 - 0.05 * self->a) *
           exp(0.05 * random_normal(&self->noise));
}

Test(measurement, no_search_overruns_by_more_than_a_twentieth_and_one_callback) {
    random_stream random = {3};
    for (int i = 0; i < 150; i++) {
        toy *t = start_uncached("0,1,2,3,4,5,6,7,8,9", stepped);
        t->on_apply = compile;
        t->options.skip_check = i % 4 == 0;
        t->options.budget_seconds = 2;
        apply_ms = pow(1500, random_unit(&random));
        step_ms = pow(1500, random_unit(&random));
        double began = clock_seconds();
        json_t *result = toy_search(t);
        double spent = clock_seconds() - began;
        double longest = json_number_at(result, "trials") > 1 ? 25 * step_ms : 1.25 * step_ms;
        cr_expect_leq(spent, 2.1 + fmax(apply_ms, longest) / 1e3, "%g s: apply %g ms, step %g ms",
                      spent, apply_ms, step_ms);
        if (json_number_at(result, "trials") < 10)
            cr_expect(json_is_false(json_object_get(result, "complete")));
    }
}

static double slow_step(toy *self) {
    return (self->a ? 600 : 1000) * exp(0.01 * random_normal(&self->noise));
}

/* Fast in its check, and never again. */
static double false_start(toy *self) {
    loser_steps += self->a == 1;
    return self->a == 1 && loser_steps <= 3 ? 600 : 1000;
}

Test(measurement, in_a_budget_of_few_steps_the_final_still_decides) {
    for (int steps = 22; steps <= 60; steps += 2) {
        toy *t = start_uncached("0,1", slow_step);
        t->options.budget_seconds = steps;
        toy_search(t);
        cr_expect_eq(t->a, 1, "a real gain is lost in %d steps", steps);

        loser_steps = 0;
        t = start_uncached("0,1", false_start);
        t->options.budget_seconds = steps;
        toy_search(t);
        cr_expect_eq(t->a, 0, "a false start wins in %d steps", steps);
    }
}

Test(measurement, a_long_look_is_not_taken_for_a_hang) {
    toy *t = start_uncached("0,2", NULL);
    t->options.trial_timeout_seconds = 0.15;
    toy_search(t);
    cr_expect_eq(t->a, 2);
}

static int steps_of[4];

static double close_and_noisy(toy *self) {
    steps_of[self->a]++;
    return (self->a == 3 ? 9.5 : 10) * (1 + 0.5 * random_unit(&self->noise));
}

Test(measurement, a_candidate_is_timed_for_no_longer_than_the_options_allow) {
    const struct {
        uint64_t steps;
        double seconds;
        int least, most;
    } cases[] = {{0, 0, 101, 100000}, {60, 0, 13, 60}, {0, 0.4, 13, 40}, {1, 0, 2, 12}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        toy *t = start_uncached("0,3", close_and_noisy);
        t->options.candidate_steps = cases[i].steps;
        t->options.candidate_seconds = cases[i].seconds;
        t->options.skip_check = 1;
        steps_of[3] = 0;
        toy_search(t);
        cr_expect(steps_of[3] >= cases[i].least && steps_of[3] <= cases[i].most, "case %zu: %d", i,
                  steps_of[3]);
    }
    setenv("AUTOTUNE_CANDIDATE_STEPS", "many", 1);
    EXPECT_INVALID(toy_try(toy_start("0,1"), NULL), "AUTOTUNE_CANDIDATE_STEPS is 'many'");
}
