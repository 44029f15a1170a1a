/* search.c - autotune_search(): the phases in order, and one way out of them. */
#include "tuner/search.h"

#include <malloc.h>
#include <stdlib.h>

static _Thread_local search *innermost;

static autotune_status begin_entry(search *self) {
    json_t *known = json_pack("{sb ss ss sf sO}", "nested", self->enclosing != NULL, "timer",
                              self->run.timer.kind->name, "strategy", self->strategy_kind->name,
                              "budget_s", self->deadline - self->began, "baseline", self->baseline);
    if (json_object_update_new(self->entry, known) != 0)
        return OUT_OF_MEMORY("the entry");
    journal_begin(&self->journal, self->entry, self->executable);
    return AUTOTUNE_OK;
}

static autotune_status store(search *self) {
    self->cut_short = team_any(&self->run.team, self->cut_short);
    TRY(team_meet(&self->run.team)); /* a verdict stands only if every rank came to it */
    TRY(search_write_verdict(self));
    journal_save(&self->journal, self->trials, self->trial_count);
    journal_finish(&self->journal, self->entry);
    json_int_t id = (json_int_t)team_max(&self->run.team, (double)self->journal.id);
    if (id && json_object_set_new(self->entry, "id", json_integer(id)))
        return OUT_OF_MEMORY("the entry");
    return AUTOTUNE_OK;
}

static void forget_trials(search *self) {
    for (size_t i = 0; i < self->trial_count; i++)
        trial_free(&self->trials[i]);
    free(self->trials);
    self->trials = NULL;
    self->trial_count = 0;
    self->pacer = (pacer){0};
    strategy_close(&self->chooser);
    self->chooser = (strategy){0};
}

static autotune_status open_strategy(search *self) {
    return strategy_open(&self->chooser, self->strategy_kind, self->space, self->settings.seed);
}

/* After the baseline, whose time tells how much they may take. A strategy plans for the choices
 * that it opens with. */
static autotune_status narrow_space(search *self) {
    double baseline_cost = self->chooser.past.costs[BASELINE];
    strategy_close(&self->chooser);
    self->chooser = (strategy){0};
    self->has_narrowed = true;
    TRY(search_ask_shortlists(self));
    TRY(open_strategy(self));
    return history_add(&self->chooser.past, self->baseline_point, baseline_cost);
}

static autotune_status run_trials(search *self) {
    TRY(open_strategy(self));
    TRY(search_run_baseline(self));
    if (self->run.work.shortlist && !self->has_narrowed)
        TRY(narrow_space(self));
    int64_t resumed = 0;
    if (self->settings.mode != AUTOTUNE_MODE_RETUNE || json_object_size(self->deaths))
        resumed = journal_find_unfinished(&self->journal, self->entry, self->executable);
    TRY(begin_entry(self));
    return search_screen(self, resumed);
}

/* Times from two timers do not compare, so the trials start again. */
static autotune_status run_trials_untraced(search *self) {
    LOG_WARNING("%s, so the trials start again without it", autotune_last_error());
    guard_end_check(&self->run.guard);
    journal_discard(&self->journal);
    forget_trials(self);
    TRY(timer_stop_tracing(&self->run.timer));
    return run_trials(self);
}

static autotune_status run_phases(search *self) {
    log_line(search_log_level(self), "%s: searching for up to %.3g s", self->run.work.signature,
             self->deadline - self->began);
    TRY(timer_open(&self->run.timer, &self->run.device));
    if (team_any(&self->run.team, !self->run.timer.kind->traces))
        TRY(timer_stop_tracing(&self->run.timer));
    TRY(runner_save(&self->run));
    autotune_status status = run_trials(self);
    TRY(self->run.timer_failed ? run_trials_untraced(self) : status);
    TRY(search_confirm(self));
    TRY(runner_finish(&self->run, self->trials[self->winner].config));
    TRY(store(self));
    search_report(self, "done"); /* too late to cancel */
    return AUTOTUNE_OK;
}

static void tell_enclosing(const search *self, const json_t *entry) {
    search *enclosing = self->enclosing;
    if (!enclosing)
        return;
    enclosing->nested_ms += json_number_at(entry, "best_ms");
    enclosing->cut_short |= self->cut_short && self->hurried;
}

static autotune_status settle_for_baseline(search *self, bool is_a_miss, autotune_result **result) {
    TRY(search_absorb_failure(self, BASELINE, runner_finish(&self->run, self->baseline)));
    if (is_a_miss)
        journal_note_miss(&self->journal, self->entry);
    return search_make_result(self, "baseline", self->entry, result);
}

static autotune_status answer(search *self, autotune_result **result) {
    autotune_mode mode = self->settings.mode;
    bool served = false;
    if (mode == AUTOTUNE_MODE_OFF)
        return settle_for_baseline(self, false, result);
    journal_open(&self->journal, &self->settings, &self->run.team,
                 self->enclosing ? &self->enclosing->journal : NULL);
    TRY(search_look_up(self, true, &served));
    bool searches = !served && (mode == AUTOTUNE_MODE_AUTO || mode == AUTOTUNE_MODE_RETUNE);
    bool rechecks = searches && self->wants_recheck;
    bool allowed = searches && !rechecks && search_is_allowed(self);
    bool claimed = (allowed || rechecks) && search_claim(self);
    if (allowed || rechecks) /* another process may have done the work meanwhile */
        TRY(search_look_up(self, false, &served));
    if (served) {
        tell_enclosing(self, self->stored);
        search_announce(self, self->stored, "from the cache");
        return search_make_result(self, "cache", self->stored, result);
    }
    if (claimed && (allowed || search_is_allowed(self))) {
        autotune_status status = run_phases(self);
        search_charge(self);
        TRY(status);
        tell_enclosing(self, self->entry);
        search_announce(self, self->entry, self->cut_short ? "when the budget ran out" : "found");
        return search_make_result(self, "search", self->entry, result);
    }
    if (searches && self->enclosing)
        self->enclosing->cut_short = true;
    else if (allowed)
        LOG_WARNING("%s: another process is still searching, so this one runs the baseline",
                    self->run.work.signature);
    return settle_for_baseline(
        self, mode == AUTOTUNE_MODE_RECORD || (searches && !allowed && !self->enclosing), result);
}

/* Hands back the state and the baseline. Trials are kept if a later search can go on from them. */
static void abandon(search *self, autotune_status status) {
    kept_error cause = {0};
    error_keep(&cause, status);
    self->ruined = status == AUTOTUNE_ERROR_DEVICE && self->run.guard.blamed;
    if (status == AUTOTUNE_ERROR_CANCELLED || self->ruined)
        journal_save(&self->journal, self->trials, self->trial_count);
    else
        journal_discard(&self->journal);
    if (self->ruined)
        guard_note_ruin(&self->run.guard, cause.message);
    self->run.abandoning = true;
    runner_finish(&self->run, self->baseline); /* the first error is the one to report */
    error_raise(&cause);
}

static void tear_down(search *self) {
    bool held_copies = self->run.has_saved && !self->enclosing;
    forget_trials(self);
    checker_close(&self->checker);
    journal_close(&self->journal);
    runner_close(&self->run);
    json_decref(self->stored);
    json_decref(self->refused);
    json_decref(self->entry);
    json_decref(self->baseline);
    free(self->baseline_point);
    autotune_space_free(self->space);
    free(self);
#ifdef __GLIBC__
    if (held_copies) /* or the allocator would keep gigabytes of them for the rest of the training
                      */
        malloc_trim(0);
#else
    (void)held_copies;
#endif
}

autotune_status autotune_search(const autotune_workload *workload, const autotune_options *options,
                                autotune_result **result) {
    if (result)
        *result = NULL;
    search *self = calloc(1, sizeof *self);
    if (!self)
        return OUT_OF_MEMORY("a search");
    self->enclosing = innermost;
    innermost = self;

    autotune_result *made = NULL;
    autotune_status status = search_set_up(self, workload, options);
    bool started = status == AUTOTUNE_OK;
    if (started)
        status = answer(self, &made);
    status = team_conclude(&self->run.team, status);
    if (started && status != AUTOTUNE_OK)
        abandon(self, status);
    kept_error outcome = {0};
    error_keep(&outcome, status);
    if (!started)
        search_apply_first_values(self, workload);
    search_release(self, status == AUTOTUNE_OK);
    innermost = self->enclosing;
    tear_down(self);
    if (result && status == AUTOTUNE_OK)
        *result = made;
    else
        autotune_result_free(made);
    return error_raise(&outcome);
}
