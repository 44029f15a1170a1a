/* A workload's optional callbacks: `prepare` and `verify`. */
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
    cr_expect_eq(json_array_size(trials), 2);
    cr_expect_str_eq(json_text_at(json_array_get(trials, 1), "status"), "unfinished");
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
