/* screen.c - the baseline, then candidates one by one: propose, journal, check, time. */
#include "tuner/search.h"

#include "base/array.h"
#include "base/clock.h"

#include <stdlib.h>

static const double hopeless = 1.5;       /* times the leader's cost: dropped after two steps */
static const double worth_retiming = 3;   /* a busy machine can make a winner look this slow */
static const double probing_share = 0.03; /* of the budget, for each precision */
static const double retiming_share = 0.1;

autotune_status search_absorb_failure(search *self, size_t index, autotune_status status) {
    if (status != AUTOTUNE_ERROR_WORKLOAD)
        return status;
    if (index == BASELINE)
        return FAIL_WITHIN(status, "%s", "the baseline failed");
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

static autotune_status time_trial(search *self, size_t index) {
    trial *timed = &self->trials[index];
    double leader_ms = index == BASELINE ? INFINITY : self->trials[search_leader(self)].cost_ms;
    series samples = {0};
    TRY(search_time(self, index, "screen", self->sampling.blocks, hopeless * leader_ms, &samples));
    double cost = statistics_least_cost(&samples);
    if (timed->cost_ms > 0 && timed->cost_ms <= cost)
        return AUTOTUNE_OK;
    timed->cost_ms = self->past.tried[index].cost = cost;
    if (samples.block_count * samples.block_length <
        self->sampling.blocks * self->sampling.block_length)
        trial_conclude(timed, TRIAL_DROPPED, "%.3g times slower than the leader at the time",
                       cost / leader_ms);
    else
        trial_conclude(timed, TRIAL_OK, "%s", "timed");
    return AUTOTUNE_OK;
}

static autotune_status choose_sampling(search *self) {
    double first_ms = 0;
    double second_ms = 0;
    TRY(runner_timed_step(&self->run, &first_ms));
    TRY(runner_timed_step(&self->run, &second_ms));
    double affordable_steps = 1e3 * search_seconds_left(self) / fmin(first_ms, second_ms);
    if (affordable_steps >= 1000)
        self->sampling = (sampling){.warm_up = 2, .block_length = LONGEST_BLOCK, .blocks = 2};
    else if (affordable_steps >= 300)
        self->sampling = (sampling){.warm_up = 1, .block_length = 4, .blocks = 1};
    else
        self->sampling = (sampling){1, affordable_steps >= 80 ? 2 : 1, 1};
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
    TRY(runner_start(&self->run, &self->run.saved, self->baseline));
    TRY(choose_sampling(self));
    return time_trial(self, BASELINE);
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
    return self->trials[index].status == TRIAL_WRONG ? AUTOTUNE_OK : time_trial(self, index);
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
    double each = self->trials[BASELINE].pass_seconds * (double)(self->sampling.blocks + 1);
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

/* Each candidate has been timed at one moment only. Spare time buys each a second moment. */
static autotune_status retime(search *self) {
    double until = fmin(clock_seconds() + retiming_share * self->settings.budget_seconds,
                        self->deadline - search_confirmation_seconds(self, false));
    double limit_ms = worth_retiming * self->trials[search_leader(self)].cost_ms;
    for (size_t i = 1; i < self->trial_count; i++) {
        const trial *next = &self->trials[i];
        if (!trial_is_sound(next) || next->cost_ms > limit_ms ||
            clock_seconds() + next->pass_seconds * (double)self->sampling.blocks > until)
            continue;
        TRY(search_absorb_failure(self, i, time_trial(self, i)));
        TRY(search_report(self, "search"));
    }
    return AUTOTUNE_OK;
}

autotune_status search_screen(search *self) {
    strategy chooser = {.past = &self->past};
    int *point = point_new(self->space);
    autotune_status status = point ? try_proposals(self, &chooser, point) : AUTOTUNE_ERROR_MEMORY;
    strategy_close(&chooser);
    free(point);
    return status == AUTOTUNE_OK && self->trial_count > HEAT_SIZE ? retime(self) : status;
}
