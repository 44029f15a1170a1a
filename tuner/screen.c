/* screen.c - the baseline, then candidates one by one: propose, journal, check, time. */
#include "tuner/search.h"

#include "base/array.h"
#include "base/clock.h"

#include <stdlib.h>

static const double probing_share = 0.03; /* of the budget, for each precision */

autotune_status search_absorb_failure(search *self, size_t index, autotune_status status) {
    if (status != AUTOTUNE_ERROR_WORKLOAD)
        return status;
    if (index == BASELINE)
        return FAIL_WITHIN(status, "%s", "the baseline failed");
    self->past.tried[index].cost = INFINITY;
    trial_conclude(&self->trials[index], self->run.timed_out ? TRIAL_TIMEOUT : TRIAL_FAILED, "%s",
                   autotune_last_error());
    return AUTOTUNE_OK;
}

static autotune_status add_trial(search *self, const int *point) {
    trial *fresh = ARRAY_PUSH(self->trials, self->trial_count);
    if (!fresh)
        return OUT_OF_MEMORY("a trial");
    fresh->config = point_to_json(self->space, point);
    fresh->samples = json_object();
    fresh->started_s = clock_seconds() - self->began;
    fresh->unsaved = true;
    if (!fresh->config || !fresh->samples)
        return OUT_OF_MEMORY("a trial");
    return history_add(&self->past, point, INFINITY);
}

autotune_status search_check(search *self, size_t index) {
    trial *checked = &self->trials[index];
    verdict result;
    runner_limit_time(&self->run, self->settings.trial_timeout_seconds);
    TRY(checker_judge(&self->checker, checked->config, &result));
    if (result.wrong) {
        trial_conclude(checked, TRIAL_WRONG, "%s", autotune_last_error());
        return AUTOTUNE_OK;
    }
    checked->checked_steps = self->checker.truth.plan.steps[CHECKPOINTS - 1];
    if (*result.weak && !checked->weak)
        checked->weak = json_from_text(result.weak);
    return AUTOTUNE_OK;
}

autotune_status search_open_checker(search *self) {
    if (self->settings.skip_check || self->checker.run)
        return AUTOTUNE_OK;
    return checker_open(&self->checker, &self->run, short_schedule,
                        probing_share * self->settings.budget_seconds);
}

static autotune_status run_baseline(search *self) {
    TRY(search_open_checker(self));
    return search_time_baseline(self);
}

autotune_status search_run_baseline(search *self) {
    TRY(search_report(self, "baseline"));
    self->past.space = self->space;
    TRY(add_trial(self, self->baseline_point));
    return search_absorb_failure(self, BASELINE, run_baseline(self));
}

static autotune_status check_and_time(search *self, size_t index) {
    if (!self->settings.skip_check)
        TRY(search_check(self, index));
    if (self->trials[index].status == TRIAL_WRONG)
        return AUTOTUNE_OK;
    return search_time_candidate(self, index);
}

static autotune_status run_trial(search *self, const int *point) {
    size_t index = self->trial_count;
    TRY(add_trial(self, point));
    journal_save(&self->journal, self->trials, self->trial_count);
    TRY(search_absorb_failure(self, index, check_and_time(self, index)));
    const trial *done = &self->trials[index];
    char config[512];
    log_line(LOG_DEBUG, "trial %zu: %s: %s, %.4g ms: %s", index + 1,
             json_format_pairs(done->config, config, sizeof config),
             trial_status_name(done->status), done->cost_ms, json_string_value(done->reason));
    return AUTOTUNE_OK;
}

/* How many more trials fit before confirmation must start. The first may take all that
 * confirmation can spare, or a tight budget would try nothing at all. */
static size_t affordable_trials(const search *self) {
    size_t candidates = self->trial_count - 1;
    double each = self->trials[BASELINE].pass_seconds * (double)(self->sampling.passes + 1);
    if (candidates > 1) /* the first paid for the calibration too */
        each =
            (clock_seconds() - self->began - self->trials[2].started_s) / (double)(candidates - 1);
    double spare = search_seconds_left(self) - search_confirmation_seconds(self, candidates == 0);
    return spare > each ? (size_t)fmin(spare / each, 1e15) : 0;
}

static autotune_status try_proposals(search *self, strategy *chooser, int *point) {
    const json_t *hint = json_object_get(self->stored, "config");
    bool found = point_from_json(self->space, hint, point) && !history_has(&self->past, point);
    for (;; found = false) {
        TRY(search_report(self, "search"));
        size_t affordable = affordable_trials(self);
        if (!found)
            TRY(strategy_propose(chooser, affordable, point, &found));
        self->cut_short |= found && affordable == 0;
        if (!found || affordable == 0)
            return AUTOTUNE_OK;
        TRY(run_trial(self, point));
    }
}

autotune_status search_screen(search *self) {
    strategy chooser = {.past = &self->past};
    int *point = point_new(self->space);
    autotune_status status = point ? try_proposals(self, &chooser, point) : AUTOTUNE_ERROR_MEMORY;
    strategy_close(&chooser);
    free(point);
    return status;
}
