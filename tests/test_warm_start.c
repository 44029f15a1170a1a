/* What a search takes from the cache when the cache does not hold its answer. */
#include "tests/support/toy.h"

#include <string.h>

TestSuite(warm_start, SANDBOXED);

static int best_a;

static double bowl(toy *self) {
    return 4 + 0.3 * abs(self->a - best_a) + 0.2 * abs(self->b - 3) + 0.25 * abs(self->c - 9);
}

static toy *start_bowl(const char *signature) {
    static const char values[] = "0,1,2,3,4,5,6,7,8,9,10,11";
    toy *t = toy_start(values);
    autotune_space_add(t->space, "b", values);
    autotune_space_add(t->space, "c", values);
    t->cost_ms = bowl;
    t->work.signature = signature;
    t->options.budget_seconds = 30;
    best_a = 7;
    return t;
}

static bool starts_from(const json_t *result, const json_t *earlier) {
    const json_t *second = json_array_get(stored_trials(result), 1);
    return json_equal(json_object_get(second, "config"), json_object_get(earlier, "config"));
}

Test(warm_start, another_device_or_a_nearby_size_goes_first_and_another_model_does_not) {
    json_t *first = toy_search(start_bowl("toy batch=64"));
    run_sql(CACHE_FILE, "UPDATE entries SET key = 'other', device = 'another GPU'");
    json_t *moved = toy_search(start_bowl("toy batch=64"));
    cr_expect_str_eq(json_text_at(moved, "source"), "search");
    cr_expect(starts_from(moved, first));
    cr_expect(starts_from(toy_search(start_bowl("toy batch=96")), first));
    cr_expect_not(starts_from(toy_search(start_bowl("toy batch=6400000")), first));
    cr_expect_not(starts_from(toy_search(start_bowl("game batch=64")), first));
}

Test(warm_start, a_prior_that_misleads_is_not_the_answer) {
    json_t *first = toy_search(start_bowl("toy batch=64"));
    toy *t = start_bowl("toy batch=128");
    best_a = 1;
    cr_expect(starts_from(toy_search(t), first));
    cr_expect(t->a == 1 && t->b == 3 && t->c == 9);
}

static size_t count_inherited(const json_t *trials) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(trials); i++)
        count += json_is_true(json_object_get(json_array_get(trials, i), "inherited"));
    return count;
}

Test(warm_start, a_larger_budget_goes_on_from_a_search_cut_short) {
    toy *t = start_bowl("toy");
    t->options.budget_seconds = 0.5;
    json_t *first = toy_search(t);
    double tried = json_number_at(first, "trials");
    cr_assert(json_is_false(json_object_get(first, "complete")) && tried > 5);
    cr_expect_str_eq(json_text_at(toy_search(t), "source"), "cache");

    t->options.budget_seconds = 0.7;
    json_t *second = toy_search(t);
    json_t *trials = stored_trials(second);
    cr_expect_eq(json_number_at(second, "inherited_trials"), tried - 2,
                 "but the baseline and the leader");
    cr_expect_eq((double)count_inherited(trials), tried - 2);
    cr_expect_eq((double)json_array_size(trials), tried - 2 + json_number_at(second, "trials"));
    cr_expect_gt((double)json_array_size(trials), tried);
    cr_expect_geq(json_number_at(second, "speedup"), json_number_at(first, "speedup") - 1e-6);

    t->options.mode = AUTOTUNE_MODE_RETUNE;
    cr_expect_eq(json_number_at(toy_search(t), "inherited_trials"), 0);
}

static int cancel_after_four(void *user, const autotune_progress *progress) {
    (void)user;
    return progress->trials == 4;
}

static int break_the_fastest(toy *self) {
    self->gradient[0] += (float)(self->a >= 4);
    return 0;
}

Test(warm_start, an_inherited_trial_is_checked_again_before_it_can_win) {
    toy *t = toy_start("0,5,4,3,1");
    t->options.progress = cancel_after_four;
    EXPECT_ERROR(toy_try(t, NULL), AUTOTUNE_ERROR_CANCELLED, "cancelled");
    t->options.progress = NULL;
    t->on_step = break_the_fastest;
    json_t *result = toy_search(t);
    cr_expect_str_eq(json_text_at(trial_with(stored_trials(result), "a", "5"), "status"), "wrong");
    cr_expect_eq(t->a, 3);
    cr_expect_str_eq(json_text_at(trial_with(stored_trials(result), "a", "4"), "status"), "wrong");
}

Test(warm_start, a_rebuilt_program_inherits_nothing) {
    toy *t = start_bowl("toy");
    t->options.budget_seconds = 0.5;
    json_t *first = toy_search(t);
    run_sql(CACHE_FILE, "UPDATE executables SET executable = 'older'");
    t->options.budget_seconds = 0.7;
    json_t *second = toy_search(t);
    cr_expect_eq(json_number_at(second, "inherited_trials"), 0);
    cr_expect(starts_from(second, first));
}
