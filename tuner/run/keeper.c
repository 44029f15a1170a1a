#include "tuner/run/keeper.h"

#include "base/clock.h"

#include <math.h>
#include <stdio.h>

enum { UNDO_SAMPLES = 4, LEAST_COPIED = 1 << 20, MOST_COPIED = 16 << 20 };

static const double copied_each_second = 4e7; /* of the gain, in bytes: about 1% of that time */
static const double undo_share = 0.1;         /* of the gain, at most */
static const double undo_step_share = 0.02;
static const double negligible_seconds = 3e-4;

void keeper_crown(keeper *self, const json_t *winner, double gain_seconds) {
    json_t *last = self->winner;
    self->winner = json_equal(winner, self->run->baseline) ? NULL : json_incref((json_t *)winner);
    json_decref(last);
    self->gain_seconds = gain_seconds;
    self->undo_samples = 0;
    self->least_undo_seconds = INFINITY;
    self->can_undo = false;
    undo_close(&self->last_resort);
}

static bool is_worth_an_undo(const keeper *self) {
    return self->undo_samples < UNDO_SAMPLES ||
           self->least_undo_seconds <=
               fmax(negligible_seconds, fmin(undo_share * self->gain_seconds,
                                             undo_step_share * self->run->step_seconds));
}

autotune_status keeper_begin_call(keeper *self, int64_t step, change *found) {
    runner *run = self->run;
    self->kept = KEPT_NOTHING;
    self->fault = TRIAL_OK;
    self->was_crowded = run->store.is_crowded;
    self->is_untouched = run->has_stepped = run->is_recorded = false;
    self->can_undo = self->winner && !run->apply_failed && is_worth_an_undo(self);
    *found = CHANGE_NONE;
    if (self->can_undo) {
        double bytes =
            fmin(fmax(copied_each_second * self->gain_seconds, LEAST_COPIED), MOST_COPIED);
        TRY(run->device.kind->synchronize(&run->device));
        double began = clock_seconds();
        TRY(runner_list(run));
        TRY(undo_prepare(&self->last_resort, &run->list.state, (size_t)bytes, step, found));
        self->undo_seconds = clock_seconds() - began;
    }
    if (self->winner)
        *found = (change)team_max(run->ranks, *found);
    self->is_stale = *found == CHANGE_IS_NEW;
    guard_blame(&run->guard, run->applied);
    return AUTOTUNE_OK;
}

autotune_status keeper_note_state(keeper *self) {
    if (!self->can_undo || self->kept == KEPT_NOTHING)
        return AUTOTUNE_OK;
    double began = clock_seconds();
    TRY(runner_list(self->run));
    TRY(undo_mark(&self->last_resort, &self->run->list.state));
    self->least_undo_seconds =
        fmin(self->least_undo_seconds, self->undo_seconds + clock_seconds() - began);
    self->undo_samples += self->undo_samples < UNDO_SAMPLES;
    return AUTOTUNE_OK;
}

void keeper_end_call(keeper *self, bool goes_on) {
    runner *run = self->run;
    guard_end_check(&run->guard);
    guard_blame(&run->guard, NULL);
    run->has_saved = run->is_training = run->is_untimed = false;
    run->store.job_has_run |= self->kept != KEPT_NOTHING;
    if (self->kept == KEPT_NOTHING) /* so memory was not the cause */
        run->store.is_crowded = self->was_crowded;
    checker_rest(&self->check, goes_on);
    if (!goes_on)
        snapshot_free(&run->saved);
    snapshots_leave_device(&run->store); /* the trainer may want the room before the next call */
    if (!is_worth_an_undo(self))
        undo_close(&self->last_resort);
}

bool keeper_has_given_way(const keeper *self) {
    return self->run->store.is_crowded && !self->was_crowded;
}

static bool is_applied(const keeper *self, const json_t *winner) {
    const runner *run = self->run;
    return !run->apply_failed &&
           (winner ? !self->is_stale && json_equal(run->applied, winner) : !run->applied);
}

int64_t keeper_next_length(const keeper *self) {
    return is_applied(self, self->winner) ? self->run->steps + 1 : 1;
}

static void begin_training(keeper *self) {
    runner *run = self->run;
    guard_end_check(&run->guard);
    run->is_training = true;
    run->stop_at = 0;
}

static autotune_status try_step(keeper *self, const json_t *winner, size_t index) {
    runner *run = self->run;
    const json_t *config = winner ? winner : run->baseline;
    if (run->has_saved && !self->is_untouched) {
        TRY(runner_start(run, (start){config, index, TO_PACE}));
        TRY(runner_clear_poison(run));
    } else if (!is_applied(self, winner)) {
        TRY(runner_apply(run, config));
    }
    TRY(runner_step(run));
    self->kept = winner ? KEPT_WINNER : KEPT_BASELINE;
    return AUTOTUNE_OK;
}

static autotune_status step_with(keeper *self, const json_t *winner, size_t index) {
    runner *run = self->run;
    bool was_crowded = run->store.is_crowded;
    autotune_status status = try_step(self, winner, index);
    if (status != AUTOTUNE_ERROR_WORKLOAD || run->store.is_crowded == was_crowded ||
        !run->has_saved)
        return status;
    self->is_untouched = false;
    return try_step(self, winner, index);
}

void keeper_accuse(keeper *self, trial_status fault) {
    self->fault = fault;
    snprintf(self->reason, sizeof self->reason, "%s", autotune_last_error());
}

static autotune_status take_back_step(keeper *self) {
    runner *run = self->run;
    TRY(runner_list_safely(run));
    autotune_status status =
        self->can_undo ? undo_restore(&self->last_resort, &run->list.state)
                       : FAIL(AUTOTUNE_ERROR_WORKLOAD, "watching the state would cost too much");
    status = team_outcome(run->ranks, status);
    if (status == AUTOTUNE_ERROR_WORKLOAD)
        autotune_set_error("the winner failed (%s), and its step cannot be taken back: %s. The "
                           "update may be half done",
                           self->reason, autotune_last_error());
    return status;
}

/* Even the baseline has failed, so the trainer gets back what it handed over. */
static autotune_status give_up(keeper *self) {
    runner *run = self->run;
    kept_error cause = {0};
    error_keep(&cause, FAIL_WITHIN(AUTOTUNE_ERROR_WORKLOAD, "%s", "the baseline failed"));
    autotune_status status = run->has_saved ? runner_finish(run, run->baseline) : AUTOTUNE_OK;
    return status == AUTOTUNE_OK ? error_raise(&cause) : status;
}

static autotune_status step_with_baseline(keeper *self, size_t index) {
    autotune_status status = step_with(self, NULL, index);
    return status == AUTOTUNE_ERROR_WORKLOAD ? give_up(self) : status;
}

/* A batch on which the baseline fails too is not the winner's fault. */
static autotune_status redo(keeper *self) {
    keeper_accuse(self, TRIAL_FAILED);
    self->is_untouched = false;
    if (!self->run->has_saved)
        TRY(take_back_step(self));
    autotune_status status = step_with_baseline(self, NONE);
    if (status == AUTOTUNE_ERROR_WORKLOAD)
        self->fault = TRIAL_OK;
    return status;
}

autotune_status keeper_step(keeper *self, size_t index) {
    begin_training(self);
    if (!self->winner || self->fault != TRIAL_OK)
        return step_with_baseline(self, self->winner ? NONE : index);
    /* A winner is likeliest to fail as it starts, and then the marks have nothing to go by. */
    runner *run = self->run;
    if (!run->has_saved && keeper_next_length(self) == 1 &&
        team_any(run->ranks,
                 !self->can_undo || !undo_has_copied_all(&self->last_resort, &run->list.state))) {
        TRY(runner_save(run));
        self->is_untouched = true;
    }
    autotune_status status = step_with(self, self->winner, index);
    return status == AUTOTUNE_ERROR_WORKLOAD ? redo(self) : status;
}

/* Both sides follow a save and an `apply`, so that neither finds the caches warmer. */
static autotune_status run_in_pair(runner *run, size_t index) {
    const json_t *config = run->book->trials[index].config;
    TRY(runner_start(run, (start){config, index, TO_CONFIRM, .is_in_place = true}));
    return runner_step(run);
}

autotune_status keeper_step_in_pair(keeper *self, size_t index) {
    begin_training(self);
    TRY(runner_save(self->run));
    autotune_status status = run_in_pair(self->run, index);
    if (status == AUTOTUNE_OK)
        self->kept = index == BASELINE ? KEPT_BASELINE : KEPT_CANDIDATE;
    if (status != AUTOTUNE_ERROR_WORKLOAD)
        return status;
    snprintf(self->reason, sizeof self->reason, "%s", autotune_last_error());
    bool is_hopeless = index == BASELINE && !keeper_has_given_way(self);
    return is_hopeless ? give_up(self) : step_with_baseline(self, NONE);
}

static autotune_status run_winner(keeper *self) {
    runner *run = self->run;
    TRY(runner_save(run));
    if (!is_applied(self, self->winner))
        TRY(runner_start(run, (start){self->winner, NONE}));
    return self->checks ? runner_checked_step(run) : runner_step(run);
}

autotune_status keeper_audit(keeper *self, int probes, audit *made, double *winners_seconds) {
    runner *run = self->run;
    replica *both = &self->check.both;
    *made = (audit){.length = keeper_next_length(self), AUDIT_UNDECIDED};
    begin_training(self);
    autotune_status status = run_winner(self);
    if (status == AUTOTUNE_ERROR_WORKLOAD && keeper_has_given_way(self))
        return step_with_baseline(self, NONE);
    if (status != AUTOTUNE_OK)
        return status == AUTOTUNE_ERROR_WORKLOAD && run->has_saved ? redo(self) : status;
    *winners_seconds = run->step_seconds;
    order_outcome result = {TRIAL_OK};
    bool baseline_failed = false;
    both->runs = 0;
    status = self->checks ? checker_audit(&self->check, probes, &result, &baseline_failed) : status;
    if (status != AUTOTUNE_ERROR_WORKLOAD)
        TRY(status);
    if (keeper_has_given_way(self) && (status != AUTOTUNE_OK || result.status != TRIAL_OK))
        return step_with_baseline(self, NONE);
    if (status == AUTOTUNE_OK ? result.status != TRIAL_OK : !baseline_failed)
        keeper_accuse(self, status == AUTOTUNE_OK ? result.status : TRIAL_FAILED);
    else
        snprintf(self->reason, sizeof self->reason, "%s",
                 baseline_failed ? autotune_last_error() : self->check.last_charge);
    if (status == AUTOTUNE_OK && both->runs == 2) /* the baseline's step was the last to run */
        self->kept = KEPT_BASELINE;
    else
        TRY(step_with_baseline(self, NONE));
    if (status == AUTOTUNE_OK)
        made->outcome = result.is_excused ? AUDIT_EXCUSED : AUDIT_PASSED;
    made->speedup = run->step_seconds / *winners_seconds;
    return AUTOTUNE_OK;
}

static autotune_status recheck(keeper *self, const json_t *config, int probes, bool is_afforded,
                               bool *is_decided) {
    bool has_state = self->run->list.state.count > 0;
    *is_decided = true;
    for (size_t c = 0; c < CHECKPOINTS; c++) {
        bool is_late = checkpoints[c].needs_state;
        if (!checkpoints[c].is_required ||
            (is_late && !(has_state && (is_afforded || self->fault == TRIAL_UNPROVEN))))
            continue;
        order_outcome result = {TRIAL_OK};
        bool baseline_failed = false;
        autotune_status status =
            checker_retry(&self->check, config, &(order){.checkpoint = c, .probes = probes},
                          &result, &baseline_failed);
        if (status != AUTOTUNE_ERROR_WORKLOAD)
            TRY(status);
        if (status != AUTOTUNE_OK)
            result.status = baseline_failed ? TRIAL_OK : TRIAL_FAILED;
        *is_decided = status == AUTOTUNE_OK || !baseline_failed;
        if (result.status != TRIAL_OK || !*is_decided) {
            keeper_accuse(self, result.status);
            break;
        }
        if (result.shows_strength)
            keeper_accuse(self, result.is_doubted ? TRIAL_UNPROVEN : TRIAL_OK);
    }
    return AUTOTUNE_OK;
}

autotune_status keeper_recheck(keeper *self, const json_t *config, int probes, bool is_afforded,
                               bool *is_decided) {
    TRY(recheck(self, config, probes, is_afforded, is_decided));
    if (!keeper_has_given_way(self) || (*is_decided && self->fault == TRIAL_OK))
        return AUTOTUNE_OK;
    self->fault = TRIAL_OK;
    return recheck(self, config, probes, is_afforded, is_decided);
}

void keeper_close(keeper *self) {
    checker_close(&self->check);
    undo_close(&self->last_resort);
    json_decref(self->winner);
}
