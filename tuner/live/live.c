/* live.c - the public calls of live tuning: what each call of a run does, what that costs, and one
 * way on from any fault. */
#include "tuner/allowance.h"
#include "tuner/live/reign.h"
#include "tuner/result.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    TIMED_EVERY = 16,     /* steps of the baseline on an accelerator, where timing means waiting */
    WORK_FOR_A_STORE = 20 /* times what storing it takes */
};

static const double slow_store = 0.05; /* seconds: assumed where only the timeline is at stake */

struct autotune_live {
    session base;
    char *signature;
    account books;
    keeper keep;
    answer known;
    looks search;
    reign rule;
    double unstored_seconds, store_seconds;
    bool has_searched, has_paused, has_reported;
    bool is_busy, is_retired, is_ruined;
};

typedef enum task { TASK_TRAIN, TASK_AUDIT, TASK_RECHECK, TASK_LOOK } task;

static autotune_status store_answer(autotune_live *self) {
    session *base = &self->base;
    autotune_mode mode = base->asked.settings.mode;
    double began = runner_clock(&base->run);
    if (mode == AUTOTUNE_MODE_AUTO || mode == AUTOTUNE_MODE_RETUNE || self->rule.has_dropped) {
        TRY(looks_conclude(&self->search, true));
        TRY(answer_store(&self->known, &self->rule.past, self->rule.has_dropped));
    }
    self->rule.has_news = self->rule.has_dropped = false;
    self->unstored_seconds = 0;
    self->store_seconds = runner_clock(&base->run) - began;
    return AUTOTUNE_OK;
}

static void report_done(autotune_live *self) {
    if (self->has_searched && !self->has_reported)
        session_report_done(&self->base, self->base.entry);
    self->has_reported = true;
}

/* Its notes are apart from a search's, whose claim others would wait on for as long as it trains.
 */
static void begin_vigil(session *base) {
    char name[2 * HASH_TEXT_SIZE];
    snprintf(name, sizeof name, "%s.live%d", json_text_at(base->entry, "key"),
             base->asked.ranks.comm.rank);
    claim_take(&base->watch.claim, base->cache.cache ? base->cache.path : NULL, name, 0, 0);
    vigil_begin(&base->watch, &base->run, NULL, base->entry, base->identity);
}

static autotune_status consult_cache(autotune_live *self) {
    session *base = &self->base;
    request *asked = &base->asked;
    TRY(walk_count(asked->space, &(size_t){0}));
    TRY(timer_open(&base->run.timer, &base->run.device));
    TRY(timer_stop_tracing(&base->run.timer));
    journal_open(&base->cache, &asked->settings, asked->least_seconds, &asked->ranks, NULL);
    asked->settings.db = base->cache.path;
    begin_vigil(base);
    TRY(answer_load(&self->known));
    TRY(reign_begin(&self->rule));
    if (self->keep.winner || self->rule.claimant)
        log_line(session_voice(base), "%s: %.2fx from the cache", self->signature,
                 json_number_at(base->entry, "speedup"));
    else if (self->search.is_open)
        log_line(session_voice(base), "%s: tuning as it trains", self->signature);
    else if (!base->cached.found && asked->settings.mode != AUTOTUNE_MODE_CACHE_ONLY)
        journal_note_miss(&base->cache, base->entry);
    return self->rule.has_news ? store_answer(self) : AUTOTUNE_OK;
}

static autotune_status begin(autotune_live *self) {
    session *base = &self->base;
    request *asked = &base->asked;
    runner *run = &base->run;
    asked->work.signature = self->signature = strdup(asked->work.signature);
    if (!self->signature)
        return OUT_OF_MEMORY("a live run");
    self->books.training_steps =
        (uint64_t)team_max(&asked->ranks, (double)asked->settings.training_steps);
    self->keep.check.both.is_strict = run->store.is_live = true;
    self->keep.checks = !asked->settings.skip_check;
    self->is_retired = asked->settings.mode == AUTOTUNE_MODE_OFF;
    if (!self->is_retired)
        TRY(consult_cache(self));
    autotune_status status = self->keep.winner ? AUTOTUNE_OK : runner_apply(run, asked->baseline);
    guard_blame(&run->guard, NULL);
    account_spend(&self->books, runner_clock(run), INFINITY);
    return status == AUTOTUNE_ERROR_WORKLOAD ? FAIL_WITHIN(status, "%s", "the baseline failed")
                                             : status;
}

static void release(autotune_live *self, bool finished) {
    vigil_end(&self->base.watch, &self->base.run.guard, finished, self->is_ruined);
    reign_close(&self->rule);
    looks_close(&self->search);
    answer_close(&self->known);
    keeper_close(&self->keep);
    session_close(&self->base);
    free(self->signature);
    free(self);
}

autotune_status autotune_live_begin(const autotune_workload *workload,
                                    const autotune_options *options, autotune_live **live) {
    if (!live)
        return INVALID("the place for the live run is NULL");
    autotune_live *self = *live = calloc(1, sizeof *self);
    if (!self)
        return OUT_OF_MEMORY("a live run");
    session *base = &self->base;
    self->keep = (keeper){&base->run, .check.both.run = &base->run};
    self->known.in = base;
    self->search = (looks){base, &self->known, &self->keep, &self->books};
    self->rule.search = &self->search;
    autotune_status status = session_open(base, workload, options);
    bool started = status == AUTOTUNE_OK;
    kept_error outcome = {0};
    if (!error_keep(&outcome, team_conclude(&base->asked.ranks, started ? begin(self) : status)))
        return AUTOTUNE_OK;
    base->run.abandoning = true;
    if (started)
        runner_finish(&base->run, base->asked.baseline); /* the first error is the one to report */
    else
        request_apply_first_values(&base->asked, false);
    release(self, false);
    *live = NULL;
    return error_raise(&outcome);
}

static task choose_task(const autotune_live *self) {
    const audits *watch = &self->rule.watch;
    int64_t step = self->books.steps + 1;
    if (self->rule.claimant)
        return self->books.steps ? TASK_RECHECK : TASK_TRAIN;
    if (!self->keep.winner || !audits_are_near(watch, step))
        return looks_are_due(&self->search) ? TASK_LOOK : TASK_TRAIN;
    bool is_paid_for =
        watch->is_urgent || account_credit(&self->books, TO_SECURE, 0) >= self->rule.audit_seconds;
    return is_paid_for && audits_are_due(watch, step, keeper_next_length(&self->keep)) ? TASK_AUDIT
                                                                                       : TASK_TRAIN;
}

/* One call of autotune_live_step(). */
typedef struct call {
    int64_t step;
    task kind;
    double began, stepping_before;
    audit made;
    double winners_seconds; /* in an audit */
    bool is_half;           /* of a pair whose steps are kept */
} call;

static autotune_status make_update(autotune_live *self, call *now) {
    runner *run = &self->base.run;
    change found = CHANGE_NONE;
    run->timeout_seconds = driver_timeout_seconds(&self->base.asked, self->books.step);
    TRY(keeper_begin_call(&self->keep, now->step, &found));
    if (found == CHANGE_RECURS && self->keep.checks)
        audits_hasten(&self->rule.watch, now->step);
    now->kind = choose_task(self);
    if (now->kind == TASK_AUDIT)
        return keeper_audit(&self->keep, live_effort.probes, &now->made, &now->winners_seconds);
    if (now->kind == TASK_RECHECK)
        TRY(reign_recheck(&self->rule, now->step));
    if (now->kind == TASK_LOOK) {
        self->has_searched = true;
        if ((now->is_half = self->search.pair_halves > 0))
            return looks_keep_half(&self->search, now->step);
        TRY(looks_take(&self->search));
        TRY(reign_follow_search(&self->rule, now->step));
    }
    run->is_untimed = run->list.on && !self->keep.winner && now->kind == TASK_TRAIN &&
                      now->step > 2 && now->step % TIMED_EVERY != 0;
    return keeper_step(&self->keep, looks_find(&self->search, self->keep.winner));
}

/* What a step that was kept would have taken with no `apply` of ours before it. */
static double steady_seconds(const autotune_live *self, double speedup) {
    const runner *run = &self->base.run;
    bool is_warm = run->steps > looks_warm_up(&self->search, run->applied) || self->books.steps < 2;
    return is_warm ? run->step_seconds : fmin(run->step_seconds, self->books.step / speedup);
}

/* Returns the seconds that the call has spent so far on anything else. A step that fails would have
 * failed untuned too. */
static double book_step(autotune_live *self, const call *now) {
    const runner *run = &self->base.run;
    reign *rule = &self->rule;
    bool is_winners = self->keep.kept == KEPT_WINNER;
    double speedup =
        is_winners ? fmax(1, fmin(rule->speedup, audits_usual_speedup(&rule->watch))) : 1;
    double seconds = self->keep.kept == KEPT_NOTHING ? self->books.step
                     : now->is_half                  ? run->step_seconds
                                                     : steady_seconds(self, speedup);
    bool is_free = run->is_untimed || (self->keep.kept == KEPT_NOTHING && now->kind == TASK_TRAIN);
    double spent = is_free ? 0 : fmax(0, runner_clock(run) - now->began - seconds);
    double rehearsed = run->stepping_seconds - now->stepping_before - seconds;
    bool secures = now->kind == TASK_LOOK ? self->search.likely_gain > 0
                                          : now->kind == TASK_AUDIT && rule->watch.probation;
    account_spend(&self->books, spent, spent - rehearsed);
    self->books.lent += secures ? spent : 0;
    if (self->keep.kept == KEPT_NOTHING)
        return spent;
    account_add_step(&self->books, seconds, speedup);
    if (!run->is_untimed)
        account_add_time(&self->books, run->step_seconds * speedup);
    self->search.restart =
        now->kind == TASK_LOOK ? run->step_seconds - seconds : self->search.restart;
    if (is_winners && now->kind == TASK_TRAIN)
        audits_add_step(&rule->watch, now->step, seconds);
    if (is_winners && !rule->first_unaudited)
        rule->first_unaudited = now->step;
    if (now->winners_seconds > 0)
        timeline_add_audit(&rule->past, now->step, now->winners_seconds, run->step_seconds);
    return spent;
}

static autotune_status draw_conclusions(autotune_live *self, call *now, double spent) {
    reign *rule = &self->rule;
    bool was_over = looks_are_over(&self->search);
    now->made.step = now->step;
    if (self->keep.fault != TRIAL_OK) {
        self->search.spent += now->kind == TASK_LOOK ? spent : 0;
        return reign_drop(rule, now->step);
    }
    if (now->kind == TASK_AUDIT && self->keep.kept != KEPT_NOTHING) {
        rule->audit_seconds = spent;
        now->made.cost = spent / self->books.step;
        return reign_take_audit(rule, now->made);
    }
    if (now->kind != TASK_LOOK) {
        TRY(looks_reconsider(&self->search));
        return reign_deepen_search(rule);
    }
    TRY(looks_plan(&self->search, spent, self->keep.kept != KEPT_NOTHING, now->is_half));
    rule->has_news |= !was_over && looks_are_over(&self->search);
    return AUTOTUNE_OK;
}

static autotune_status take_stock(autotune_live *self, call *now) {
    runner *run = &self->base.run;
    reign *rule = &self->rule;
    TRY(keeper_note_state(&self->keep));
    double kept_seconds = run->step_seconds;
    double spent = book_step(self, now);
    double since = runner_clock(run);
    TRY(draw_conclusions(self, now, spent));
    if (self->keep.kept != KEPT_NOTHING)
        timeline_add_step(&rule->past, now->step,
                          self->keep.winner && now->winners_seconds > 0 ? now->winners_seconds
                                                                        : kept_seconds);
    if (now->kind == TASK_LOOK)
        TRY(reign_follow_search(rule, self->books.steps + 1));
    self->unstored_seconds += now->kind == TASK_TRAIN ? 0 : spent;
    double price =
        now->kind == TASK_LOOK ? self->store_seconds : fmax(self->store_seconds, slow_store);
    if (now->kind == TASK_LOOK && !self->has_paused && !looks_are_due(&self->search))
        rule->has_news = self->has_paused = true;
    if (rule->has_news || self->unstored_seconds > WORK_FOR_A_STORE * price)
        TRY(store_answer(self));
    if (now->kind == TASK_LOOK && looks_are_over(&self->search))
        report_done(self);
    self->has_reported &= looks_are_over(&self->search);
    account_spend(&self->books, runner_clock(run) - since, INFINITY);
    return AUTOTUNE_OK;
}

static autotune_status step_untuned(autotune_live *self) {
    const autotune_workload *work = &self->base.asked.work;
    if (self->base.run.apply_failed || self->base.run.applied)
        TRY(runner_apply(&self->base.run, self->base.asked.baseline));
    autotune_set_error("%s", "");
    int code = work->step(work->user);
    self->books.steps += code == 0;
    return code ? FAIL(AUTOTUNE_ERROR_WORKLOAD, "step returned %d%s%s", code,
                       *autotune_last_error() ? ": " : "", autotune_last_error())
                : AUTOTUNE_OK;
}

/* Tuning ends. What only the tuner lacked, such as memory for a copy, does not end the job. */
static autotune_status retire(autotune_live *self, const call *now, autotune_status status) {
    session *base = &self->base;
    runner *run = &base->run;
    kept_error cause = {0};
    error_keep(&cause, status);
    bool is_kept = !run->has_saved && (self->keep.kept != KEPT_NOTHING || run->has_stepped);
    self->is_retired = run->abandoning = true;
    self->is_ruined = status == AUTOTUNE_ERROR_DEVICE && run->guard.blamed;
    self->books.steps = now->step - !is_kept;
    run->book = NULL;
    if (status == AUTOTUNE_ERROR_CANCELLED || self->is_ruined)
        store_answer(self);
    if (self->is_ruined)
        guard_note_ruin(&run->guard, cause.message);
    keeper_crown(&self->keep, base->asked.baseline, 0);
    timeline_add_switch(&self->rule.past, self->books.steps + 1, base->asked.baseline,
                        cause.message);
    looks_close(&self->search);
    autotune_status finished = runner_finish(run, base->asked.baseline);
    keeper_end_call(&self->keep, false);
    if (status == AUTOTUNE_ERROR_DEVICE || (status == AUTOTUNE_ERROR_INVALID && !is_kept))
        return error_raise(&cause);
    TRY(finished);
    if (!is_kept)
        TRY(step_untuned(self));
    if (status == AUTOTUNE_ERROR_CANCELLED)
        return error_raise(&cause);
    if (team_is_leader(&base->asked.ranks))
        LOG_WARNING("%s: at step %" PRId64 ", tuning ends and the baseline trains on: %s",
                    self->signature, now->step, cause.message);
    return AUTOTUNE_OK;
}

static autotune_status step_tuned(autotune_live *self) {
    runner *run = &self->base.run;
    call now = {self->books.steps + 1};
    kept_error no_update = {0};
    self->keep.kept = KEPT_NOTHING;
    run->has_stepped = false;
    autotune_status status = team_meet(run->ranks);
    now.began = runner_clock(run);
    now.stepping_before = run->stepping_seconds;
    if (status == AUTOTUNE_OK)
        status = make_update(self, &now);
    if (status == AUTOTUNE_ERROR_WORKLOAD)
        error_keep(&no_update, status);
    if (status == AUTOTUNE_OK || status == AUTOTUNE_ERROR_WORKLOAD)
        status = take_stock(self, &now);
    status = team_conclude(run->ranks, status);
    if (status != AUTOTUNE_OK)
        return retire(self, &now, status);
    keeper_end_call(&self->keep, choose_task(self) == TASK_LOOK);
    return error_raise(&no_update);
}

static autotune_status require_idle(const autotune_live *self) {
    if (!self)
        return INVALID("the live run is NULL");
    return self->is_busy ? INVALID("a callback of a live run may not call that run") : AUTOTUNE_OK;
}

/* One run's step may hold another's, whose trials are not to be blamed on the outer winner. */
autotune_status autotune_live_step(autotune_live *live) {
    static _Thread_local guard *innermost;
    TRY(require_idle(live));
    guard *outer = innermost;
    guard_pause paused = guard_suspend(outer);
    innermost = &live->base.run.guard;
    live->is_busy = true;
    autotune_status status = live->is_retired ? step_untuned(live) : step_tuned(live);
    live->is_busy = false;
    innermost = outer;
    guard_resume(outer, paused);
    return status;
}

static json_t *describe_run(const autotune_live *self) {
    const timeline *past = &self->rule.past;
    return json_pack("{sI sI sf sf sb so}", "steps", (json_int_t)self->books.steps, "audits",
                     (json_int_t)past->audit_count, "spent_s", self->books.spent, "saved_s",
                     self->books.saved, "searching", !looks_are_over(&self->search), "switches",
                     past->switches ? json_deep_copy(past->switches) : json_array());
}

autotune_status autotune_live_result(autotune_live *live, autotune_result **result) {
    if (!result)
        return INVALID("the place for the result is NULL");
    *result = NULL;
    TRY(require_idle(live));
    session *base = &live->base;
    TRY(looks_conclude(&live->search, false));
    json_t *in_use = live->keep.winner ? live->keep.winner : base->asked.baseline;
    bool is_answer = json_equal(json_object_get(base->entry, "config"), in_use);
    json_t *entry =
        is_answer ? json_incref(base->entry)
                  : json_pack("{sO? sO?}", "signature", json_object_get(base->entry, "signature"),
                              "device", json_object_get(base->entry, "device"));
    bool is_cached = json_equal(json_object_get(base->cached.found, "config"), in_use) &&
                     (live->keep.winner || !live->has_searched);
    json_t *object =
        result_describe(!is_answer  ? "baseline"
                        : is_cached ? "cache"
                                    : "search",
                        entry, base->asked.baseline, &base->planned.book, live->search.spent);
    json_decref(entry);
    return result_make(json_put(session_add_note(base, object), "live", describe_run(live)),
                       result);
}

static autotune_status finish(autotune_live *self) {
    session *base = &self->base;
    const account *books = &self->books;
    if (self->is_retired)
        return AUTOTUNE_OK;
    if (books->steps)
        TRY(store_answer(self));
    report_done(self);
    if (base->asked.settings.total_budget_seconds > 0) /* otherwise its own account is its limit */
        allowance_charge(&base->asked, self->search.spent, base->asked.most_seconds);
    result_announce_losers(session_voice(base), base->entry, &base->planned.book);
    log_line(session_voice(base), "%s: in %" PRId64 " steps, tuning spent %.3g s and saved %.3g s",
             self->signature, books->steps, books->spent, books->saved);
    if (!self->keep.winner) /* the last step may have been a candidate's */
        return base->run.applied ? runner_finish(&base->run, base->asked.baseline) : AUTOTUNE_OK;
    if (json_equal(base->run.applied, self->keep.winner))
        return AUTOTUNE_OK;
    autotune_status status = runner_finish(&base->run, self->keep.winner);
    if (status != AUTOTUNE_ERROR_WORKLOAD)
        return status;
    keeper_crown(&self->keep, base->asked.baseline, 0);
    return runner_finish(&base->run, base->asked.baseline);
}

autotune_status autotune_live_end(autotune_live *live, autotune_result **result) {
    if (result)
        *result = NULL;
    if (!live)
        return AUTOTUNE_OK;
    TRY(require_idle(live));
    kept_error outcome = {0};
    kept_error last_step = {0}; /* which the caller may not have read yet */
    error_keep(&last_step, AUTOTUNE_ERROR_WORKLOAD);
    live->is_busy = true;
    autotune_status status = finish(live);
    live->is_busy = false;
    error_keep(&outcome,
               live->is_retired ? status : team_conclude(&live->base.asked.ranks, status));
    if (result && outcome.status == AUTOTUNE_OK)
        error_keep(&outcome, autotune_live_result(live, result));
    release(live, !live->is_retired && looks_are_over(&live->search));
    error_raise(&last_step);
    return error_raise(&outcome);
}
