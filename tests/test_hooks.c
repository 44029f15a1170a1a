/* A workload's optional callbacks: `prepare`, `verify`, `compile_seconds` and `nudge`. */
#include "tests/support/fake_clock.h"
#include "tests/support/toy.h"

TestSuite(hooks, SANDBOXED);

static int prepared[16];
static size_t largest_batch;
static double preparing_ms;

static void prepare(void *user, const autotune_config *const *configs, size_t count) {
    (void)user;
    for (size_t i = 0; i < count; i++)
        prepared[autotune_config_int(configs[i], "a")]++;
    largest_batch = count > largest_batch ? count : largest_batch;
    fake_clock_spend(preparing_ms);
}

static int need_preparing(toy *self) {
    cr_expect(self->a == 0 || prepared[self->a] == 1, "a=%d", self->a);
    return 0;
}

static toy *toy_that_prepares(double ms) {
    toy *t = toy_start("0,1,2,3,4,5,6,7");
    t->work.prepare = prepare;
    t->work.prepare_count = 3;
    t->on_apply = need_preparing;
    preparing_ms = ms;
    return t;
}

Test(hooks, candidates_are_prepared_once_in_batches_and_that_is_not_timed) {
    toy *t = toy_that_prepares(500);
    json_t *result = toy_search(t);
    cr_expect_eq(largest_batch, 3);
    cr_expect_eq(json_number_at(result, "trials"), 8);
    cr_expect_eq(t->a, 7);
    cr_expect_float_eq(json_number_at(result, "best_ms"), 3, 1e-3);
    cr_expect(json_is_true(json_object_get(result, "complete")));

    largest_batch = 0;
    cr_expect_str_eq(json_text_at(toy_search(t), "source"), "cache");
    cr_expect_eq(largest_batch, 0);
}

Test(hooks, a_batch_that_outlasts_the_budget_leaves_no_trials_behind) {
    toy *t = toy_that_prepares(70000);
    json_t *result = toy_search(t);
    cr_expect_eq(t->a, 0);
    cr_expect(json_is_false(json_object_get(result, "complete")));
    json_t *trials = stored_trials(json_array_get(stored_entries(), 0));
    cr_expect_eq(json_array_size(trials), 1);
}

static int unwanted;

static int verify(void *user) {
    const toy *self = user;
    cr_expect_eq(self->state.steps, 1);
    autotune_set_error("not the known answer");
    return self->a == unwanted;
}

Test(hooks, what_misses_the_known_answer_is_wrong) {
    toy *t = toy_start("0,1,2");
    t->work.verify = verify;
    unwanted = 2;
    cr_expect_eq(json_number_at(toy_search(t), "rejected_trials"), 1);
    cr_expect_eq(t->a, 1);
    const json_t *trial = trial_with(stored_trials(json_array_get(stored_entries(), 0)), "a", "2");
    cr_expect_str_eq(json_text_at(trial, "status"), "wrong");
    EXPECT_CONTAINS(json_text_at(trial, "reason"), "not the known answer");
}

Test(hooks, a_baseline_that_misses_it_is_an_error) {
    toy *t = toy_start("0,1,2");
    t->work.verify = verify;
    EXPECT_ERROR(toy_try(t, NULL), AUTOTUNE_ERROR_WORKLOAD, "not the known answer");
    t->options.skip_check = 1;
    toy_search(t);
    cr_expect_eq(t->a, 2);
}

/* Each value of `a` above 0 takes 20 s to compile, once for each `b`. */
static bool compiled[3][2];
static int compile_order[8];
static size_t compile_count;

static double compile_seconds(void *user, const autotune_config *config) {
    (void)user;
    int64_t a = autotune_config_int(config, "a");
    return a > 0 && !compiled[a][autotune_config_int(config, "b")] ? 20 : 0;
}

static int compile(toy *self) {
    if (self->a == 0 || compiled[self->a][self->b])
        return 0;
    compiled[self->a][self->b] = true;
    compile_order[compile_count++] = 10 * self->a + self->b;
    fake_clock_spend(20000);
    return 0;
}

static double cost_of_three_knobs(toy *self) {
    return 10 - self->a - 3 * self->b - 0.5 * self->c;
}

static toy *toy_that_compiles(double budget_seconds) {
    toy *t = toy_start("0,1,2");
    autotune_space_add(t->space, "b", "0,1");
    autotune_space_add(t->space, "c", "0,1");
    t->work.compile_seconds = compile_seconds;
    t->on_apply = compile;
    t->cost_ms = cost_of_three_knobs;
    t->options.budget_seconds = budget_seconds;
    return t;
}

Test(hooks, nothing_is_compiled_that_the_budget_cannot_hold) {
    toy *t = toy_that_compiles(19);
    json_t *result = toy_search(t);
    cr_expect_eq(compile_count, 0);
    cr_expect(t->a == 0 && t->b == 1 && t->c == 1);
    cr_expect_eq(json_number_at(result, "rejected_trials"), 0);
    cr_expect(json_is_false(json_object_get(result, "complete")));
}

Test(hooks, compiling_starts_from_the_leader_and_a_larger_budget_goes_on) {
    toy *t = toy_that_compiles(39);
    cr_expect_leq(json_number_at(toy_search(t), "search_s"), 39);
    cr_expect_eq(compile_count, 1);
    cr_expect(t->a == 1 && t->b == 1 && t->c == 1, "a=%d b=%d c=%d", t->a, t->b, t->c);

    t->options.budget_seconds = 200;
    json_t *result = toy_search(t);
    cr_expect_eq(compile_order[1], 21);
    cr_expect(t->a == 2 && t->b == 1 && t->c == 1);
    cr_expect_eq(json_number_at(result, "trials") + json_number_at(result, "inherited_trials"), 12);
    cr_expect(json_is_true(json_object_get(result, "complete")));
}

static void prepare_nothing(void *user, const autotune_config *const *configs, size_t count) {
    (void)user, (void)configs, (void)count;
}

Test(hooks, batches_and_compiling_go_together_in_any_budget) {
    for (int tenths = 1; tenths < 40; tenths++) {
        toy *t = toy_that_compiles(tenths < 39 ? 0.1 * tenths : 200);
        t->work.prepare = prepare_nothing;
        t->work.prepare_count = 8;
        t->options.mode = AUTOTUNE_MODE_RETUNE;
        toy_search(t);
        cr_expect_eq(t->a, tenths < 39 ? 0 : 2);
    }
}

static bool interrupted;

static int fail_as_if_interrupted(toy *self) {
    interrupted |= self->a == unwanted;
    return self->a == unwanted;
}

static int cancel_if_interrupted(void *user, const autotune_progress *progress) {
    (void)user, (void)progress;
    return interrupted;
}

Test(hooks, a_step_that_fails_because_of_a_cancellation_is_tried_again) {
    toy *t = toy_start("0,1,2");
    t->on_step = fail_as_if_interrupted;
    t->options.progress = cancel_if_interrupted;
    unwanted = 2;
    json_t *result = NULL;
    cr_expect_eq(toy_try(t, &result), AUTOTUNE_ERROR_CANCELLED);
    interrupted = false;
    unwanted = -1;
    toy_search(t);
    cr_expect_eq(t->a, 2);
}

static double nudged_by;

static void nudge(void *user, double share) {
    (void)user;
    nudged_by = share;
}

static int forget_nudge(toy *self) {
    (void)self;
    nudged_by = 0;
    return 0;
}

/* Each rounding counts 10,000 times, as in a sum that cancels. So a=1, which only rounds another
 * way, is 2% off; a=2 is wrong. */
static int amplify_rounding(toy *self) {
    double share = self->a == 0 ? nudged_by : self->a == 1 ? 0x1p-18 : 0x1p-14;
    for (size_t i = 0; i < TOY_WIDTH; i++)
        self->gradient[i] *= (float)(1 + 1e4 * share * random_signed(&self->noise));
    return 0;
}

Test(hooks, probes_that_nudge_the_step_itself_tell_its_rounding_from_a_fault) {
    toy *t = toy_start("0,1,2");
    t->on_apply = forget_nudge;
    t->on_step = amplify_rounding;
    t->options.mode = AUTOTUNE_MODE_RETUNE;
    toy_search(t);
    cr_expect_eq(t->a, 0);
    t->work.nudge = nudge;
    toy_search(t);
    cr_expect_eq(t->a, 1);
}
