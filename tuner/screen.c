/* screen.c - the baseline, then candidates one by one: propose, journal, check, time. */
#include "tuner/search.h"

#include "base/array.h"
#include "tuner/duel.h"
#include "tuner/timing.h"

#include <stdlib.h>

static const double probing_share = 0.03;          /* of the budget, for each precision */
static const double share_before_compiling = 0.25; /* of the time that is left, at most */

autotune_status search_absorb_failure(search *self, size_t index, autotune_status status) {
    if (status != AUTOTUNE_ERROR_WORKLOAD)
        return status;
    if (index == BASELINE)
        return FAIL_WITHIN(status, "%s", "the baseline failed");
    self->chooser.past.costs[index] = INFINITY;
    trial_conclude(&self->trials[index], self->run.timed_out ? TRIAL_TIMEOUT : TRIAL_FAILED, "%s",
                   autotune_last_error());
    return AUTOTUNE_OK;
}

autotune_status search_add_trial(search *self, const int *point) {
    trial *fresh = ARRAY_PUSH(self->trials, self->trial_count);
    if (!fresh)
        return OUT_OF_MEMORY("a trial");
    fresh->config = point_to_json(self->space, point);
    fresh->samples = json_object();
    fresh->started_s = runner_clock(&self->run) - self->began;
    fresh->warm_up = 1;
    fresh->unevenness = 1;
    fresh->unsaved = true;
    if (!fresh->config || !fresh->samples)
        return OUT_OF_MEMORY("a trial");
    return history_add(&self->chooser.past, point, INFINITY);
}

/* Ends the runner's watch over a trial's check. The first step pays for what happens only once. */
static void note_checked_steps(search *self, trial *checked) {
    watch *seen = &self->run.watch;
    seen->steps_left = 0;
    if (checked->passes == 0) /* later, what other trials left behind would count too */
        checked->peak_bytes = size_max(checked->peak_bytes, seen->peak_bytes);
    if (seen->step_count == WATCHED_STEPS && checked->checked_ms == 0)
        checked->checked_ms = fmin(seen->ms[1], seen->ms[2]);
}

autotune_status search_check(search *self, size_t index) {
    trial *checked = &self->trials[index];
    verdict result;
    runner_limit_time(&self->run, self->settings.trial_timeout_seconds);
    runner_watch(&self->run);
    autotune_status status = checker_judge(&self->checker, checked->config, &result);
    note_checked_steps(self, checked);
    TRY(status);
    if (result.wrong) {
        trial_conclude(checked, TRIAL_WRONG, "%s", autotune_last_error());
        return AUTOTUNE_OK;
    }
    checked->checked_steps = self->checker.truth.plan.steps[CHECKPOINTS - 1];
    if (*result.weak && !checked->weak)
        checked->weak = json_from_text(result.weak);
    search_enforce_memory(self, index);
    return AUTOTUNE_OK;
}

autotune_status search_open_checker(search *self) {
    if (self->settings.skip_check || self->checker.run)
        return AUTOTUNE_OK;
    return checker_open(&self->checker, &self->run, short_schedule,
                        probing_share * self->settings.budget_seconds);
}

static autotune_status run_baseline(search *self, series *samples) {
    trial *baseline = &self->trials[BASELINE];
    search_keep_seconds(self, 0);
    runner_limit_time(&self->run, 0);
    runner_watch(&self->run);
    autotune_status status = search_open_checker(self);
    note_checked_steps(self, baseline);
    if (self->run.watch.step_count)
        baseline->cost_ms = self->run.watch.ms[self->run.watch.step_count - 1];
    TRY(status);
    TRY(timing_baseline(self, samples));
    duel_set_pacer(self, BASELINE, self->sampling.screen_length, samples);
    if (search_fits_memory(self, BASELINE))
        self->chooser.past.costs[BASELINE] = baseline->cost_ms;
    return AUTOTUNE_OK;
}

autotune_status search_run_baseline(search *self) {
    TRY(search_report(self, "baseline"));
    TRY(search_add_trial(self, self->baseline_point));
    series *samples = malloc(sizeof *samples);
    autotune_status status = samples ? run_baseline(self, samples) : OUT_OF_MEMORY("a trial");
    free(samples);
    TRY(search_absorb_failure(self, BASELINE, search_absorb_deadline(self, status)));
    trial_conclude(&self->trials[BASELINE], TRIAL_OK, "timed");
    return AUTOTUNE_OK;
}

static autotune_status check_and_time(search *self, size_t index) {
    if (!self->settings.skip_check) {
        TRY(search_check(self, index));
        guard_end_check(&self->run.guard);
    }
    return self->trials[index].status == TRIAL_RUNNING ? duel_screen(self, index) : AUTOTUNE_OK;
}

static autotune_status run_trial(search *self, size_t index, bool checked_before) {
    trial *tried = &self->trials[index];
    journal_save(&self->journal, self->trials, self->trial_count);
    search_keep_seconds(self, search_confirmation_seconds(self, true));
    if (!checked_before)
        guard_begin_check(&self->run.guard, tried->config);
    TRY(search_absorb_deadline(self,
                               search_absorb_failure(self, index, check_and_time(self, index))));
    guard_end_check(&self->run.guard);
    if (tried->status == TRIAL_RUNNING && tried->cost_ms > 0)
        trial_conclude(tried, TRIAL_OK, "timed");
    if (tried->status == TRIAL_RUNNING)
        trial_conclude(tried, TRIAL_UNFINISHED, "the budget ran out");
    self->chooser.past.costs[index] = trial_is_sound(tried) ? tried->cost_ms : INFINITY;
    char config[512];
    log_line(LOG_DEBUG, "trial %zu: %s: %s, %.4g ms: %s", index + 1,
             json_format_pairs(tried->config, config, sizeof config),
             trial_status_names[tried->status], tried->cost_ms, json_string_value(tried->reason));
    return AUTOTUNE_OK;
}

autotune_status search_try(search *self, const int *point) {
    TRY(search_add_trial(self, point));
    return run_trial(self, self->trial_count - 1, false);
}

/* The trials that this search has run, to tell how long the next will take. */
typedef struct tally {
    size_t count;
    double second_began; /* the first pays for the calibration too */
} tally;

/* How many more trials fit before confirmation must start. The first may take all that
 * confirmation can spare, or a tight budget would try nothing at all. */
static size_t affordable_trials(const search *self, const tally *run) {
    double each = search_pass_seconds(self, BASELINE, self->sampling.screen_length);
    if (run->count > 1)
        each = (runner_clock(&self->run) - run->second_began) / (double)(run->count - 1);
    else if (run->count == 1)
        each *= PASSES_IN_A_TRIAL;
    double spare = search_seconds_left(self) - search_confirmation_seconds(self, run->count == 0);
    return spare > each ? (size_t)fmin(spare / each, 1e15) : 0;
}

size_t search_batch_size(const search *self) {
    const autotune_workload *work = &self->run.work;
    return work->prepare ? size_min(size_max(work->prepare_count, 1), MOST_PREPARED) : 1;
}

/* Proposals wait at the end of the history, with no cost, until they become trials. */
static autotune_status propose_batch(search *self, int *point) {
    strategy *chooser = &self->chooser;
    for (size_t i = 0; i < search_batch_size(self); i++) {
        bool found = false;
        TRY(strategy_propose(chooser, point, &found));
        found = found && !strategy_has_stalled(chooser);
        self->cut_short |= found && chooser->affordable == 0 && i == 0;
        if (!found || chooser->affordable == 0)
            break;
        TRY(history_add(&chooser->past, point, NAN));
        chooser->affordable--;
    }
    return AUTOTUNE_OK;
}

static autotune_status prepare_batch(search *self, size_t first) {
    const point_set *points = &self->chooser.past.points;
    if (!self->run.work.prepare || first == points->count)
        return AUTOTUNE_OK;
    json_t *configs = json_array();
    for (size_t i = first; i < points->count; i++)
        configs = json_push(configs, point_to_json(self->space, point_set_at(points, i)));
    search_keep_seconds(self, search_confirmation_seconds(self, true));
    autotune_status status =
        configs ? runner_prepare(&self->run, configs) : OUT_OF_MEMORY("a trial");
    json_decref(configs);
    return search_absorb_deadline(self, status);
}

static autotune_status try_proposals(search *self, int *point, double until) {
    const point_set *proposed = &self->chooser.past.points;
    size_t next = proposed->count;
    for (tally run = {0};; run.count++) {
        TRY(search_report(self, "search"));
        if (run.count == 1)
            run.second_began = runner_clock(&self->run);
        size_t affordable = self->chooser.affordable = affordable_trials(self, &run);
        if (next == proposed->count && runner_clock(&self->run) < until) {
            TRY(propose_batch(self, point));
            TRY(prepare_batch(self, next));
        }
        self->cut_short |= next < proposed->count && affordable == 0;
        if (next == proposed->count || affordable == 0)
            return AUTOTUNE_OK;
        point_copy(self->space, point, point_set_at(proposed, next++));
        TRY(search_try(self, point));
    }
}

static autotune_status try_candidates(search *self, int *point) {
    if (!self->run.work.compile_seconds)
        return try_proposals(self, point, INFINITY);
    double until = runner_clock(&self->run) + share_before_compiling * search_seconds_left(self);
    TRY(search_hold_back_uncompiled(self));
    autotune_status status = try_proposals(self, point, until);
    search_release_uncompiled(self);
    TRY(status);
    return search_try_uncompiled(self);
}

/* The best of the inherited trials runs again, to set the pace. */
static autotune_status rerun_inherited_leader(search *self) {
    size_t leader = search_leader(self);
    if (leader == BASELINE)
        return AUTOTUNE_OK;
    self->trials[leader].inherited = false;
    trial_conclude(&self->trials[leader], TRIAL_RUNNING, "led the earlier search");
    return run_trial(self, leader, true);
}

/* If one of them does end the process, all the other trials are in the cache by then. */
static autotune_status retry_postponed(search *self) {
    for (size_t i = 1; i < self->trial_count; i++) {
        if (self->trials[i].status != TRIAL_POSTPONED)
            continue;
        TRY(search_report(self, "search"));
        if (affordable_trials(self, &(tally){0}) == 0) {
            self->cut_short = true;
            break;
        }
        self->trials[i].inherited = false;
        trial_conclude(&self->trials[i], TRIAL_RUNNING, "tried again");
        TRY(run_trial(self, i, false));
    }
    return AUTOTUNE_OK;
}

autotune_status search_screen(search *self, int64_t resumed) {
    if (self->pacer.block_ms == 0) /* the baseline took all the time */
        return AUTOTUNE_OK;
    TRY(search_add_deaths(self));
    TRY(search_resume(self, resumed));
    TRY(search_load_priors(self, resumed));
    TRY(rerun_inherited_leader(self));
    if (search_has_died_too_often(self)) {
        self->cut_short = true;
        return AUTOTUNE_OK;
    }
    int *point = point_new(self->space);
    autotune_status status = point ? try_candidates(self, point) : AUTOTUNE_ERROR_MEMORY;
    free(point);
    TRY(status);
    return retry_postponed(self);
}
