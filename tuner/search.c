/* search.c - autotune_search(): the cached answer if it holds, else a search, and one way out. */
#include "tuner/allowance.h"
#include "tuner/plan/estimate.h"
#include "tuner/plan/standing.h"
#include "tuner/recheck.h"
#include "tuner/records.h"
#include "tuner/result.h"
#include "tuner/session.h"

#include <stdlib.h>

/* False if another process is still on the same search. */
static bool claim_search(session *self) {
    const char *key = json_text_at(self->entry, "key");
    const char *cache = self->cache.cache ? self->cache.path : NULL;
    guard *enclosing = NULL;
    for (session *outer = self->enclosing; outer; outer = outer->enclosing) {
        cache = json_text_is(outer->entry, "key", key) ? NULL : cache; /* we hold it ourselves */
        enclosing = !enclosing && outer->run.guard.armed ? &outer->run.guard : enclosing;
    }
    claim_outcome outcome = vigil_claim(&self->watch, &self->asked, cache, key);
    if (outcome == CLAIM_STILL_BUSY)
        return false;
    /* A wait must not leave a hurried answer that passes for one with a whole budget. */
    if (outcome == CLAIM_AFTER_WAITING) {
        self->drive.began = runner_clock(&self->run);
        session_shorten_budget(self, fmax(0, self->asked.most_seconds - self->drive.began));
    }
    vigil_begin(&self->watch, &self->run, enclosing, self->entry, self->identity);
    return true;
}

static autotune_status narrow(void *context, double seconds) {
    session *self = context;
    if (self->asked.least_seconds < self->asked.most_seconds)
        log_line(session_voice(self), "%s: searching for up to %.4g s", self->asked.work.signature,
                 self->planned.outlook.budget_seconds);
    TRY(session_shortlist(self, seconds, NULL));
    return session_begin_entry(self);
}

static autotune_status fail_for_memory(const plan *ended) {
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < ended->book.trial_count; i++)
        if (ended->book.trials[i].status == TRIAL_TOO_LARGE &&
            ended->book.trials[i].peak_bytes < least)
            least = ended->book.trials[i].peak_bytes;
    return FAIL(AUTOTUNE_ERROR_MEMORY,
                "no configuration %sfits the memory limit of %.1f MiB; the smallest needs %.1f MiB",
                ended->cut_short ? "that the budget reached " : "",
                (double)ended->terms.memory_limit_bytes / 0x1p20, (double)least / 0x1p20);
}

static autotune_status store_verdict(session *self, size_t winner) {
    plan *ended = &self->planned;
    team *ranks = &self->asked.ranks;
    ended->cut_short |= team_any(ranks, self->where.nested_cut_short || !ended->proposes);
    TRY(team_meet(ranks)); /* a verdict stands only if every rank came to it */
    json_t *verdict = records_conclude(ended, winner, runner_clock(&self->run) - self->drive.began);
    TRY(session_store(self, verdict));
    session_report_done(self, self->entry);
    return AUTOTUNE_OK;
}

static autotune_status run_search(session *self) {
    request *asked = &self->asked;
    if (asked->least_seconds == asked->most_seconds)
        log_line(session_voice(self), "%s: searching for up to %.4g s", asked->work.signature,
                 asked->most_seconds);
    TRY(walk_count(asked->space, &(size_t){0})); /* a bad constraint should cost no step */
    self->drive.cache = &self->cache;
    self->drive.narrow = narrow;
    self->drive.context = self;
    TRY(driver_run(&self->drive, driver_terms(asked, &self->run), &self->planned));
    size_t winner = standing_winner(&self->planned.book);
    if (winner == NONE)
        return fail_for_memory(&self->planned);
    TRY(runner_finish(&self->run, self->planned.book.trials[winner].config));
    return store_verdict(self, winner);
}

static autotune_status give_answer(session *self, const char *source, const json_t *entry,
                                   autotune_result **result) {
    const ledger *book = &self->planned.book;
    size_t runs = book->trial_count && self->cache.id
                      ? 1 + json_array_size(
                                json_object_get(book->trials[BASELINE].inherited_samples, "first"))
                      : MOST_RUNS;
    if (self->enclosing) {
        self->enclosing->where.nested_ms += json_number_at(entry, "best_ms");
        self->enclosing->where.nested_cut_short |= self->planned.cut_short && self->hurried;
    }
    result_announce(session_voice(self), entry, book, runs < MOST_RUNS);
    return result_make(session_add_note(self, result_describe(source, entry, self->asked.baseline,
                                                              book, runner_clock(&self->run))),
                       result);
}

static autotune_status settle_for_baseline(session *self, bool is_a_miss,
                                           autotune_result **result) {
    autotune_status status = runner_finish(&self->run, self->asked.baseline);
    TRY(status == AUTOTUNE_ERROR_WORKLOAD ? FAIL_WITHIN(status, "%s", "the baseline failed")
                                          : status);
    if (is_a_miss)
        journal_note_miss(&self->cache, self->entry);
    return result_make(
        session_add_note(self, result_describe("baseline", self->entry, self->asked.baseline,
                                               &self->planned.book, runner_clock(&self->run))),
        result);
}

/* Applies what was found, if it holds. Otherwise it is no longer found. */
static autotune_status serve(session *self) {
    lookup *cached = &self->cached;
    const json_t *config = json_object_get(cached->found, "config");
    bool is_settled = lookup_is_settled(cached);
    bool is_new = cached->kin != SAME_RUN;
    recheck_finding outcome = ANSWER_HOLDS;
    if (!is_settled) {
        TRY(recheck_answer(self->drive, cached, &self->watch, &outcome));
        self->drive.began = runner_clock(&self->run);
    }
    autotune_status status =
        outcome == ANSWER_HOLDS ? runner_finish(&self->run, config) : AUTOTUNE_OK;
    if (status != AUTOTUNE_ERROR_WORKLOAD)
        TRY(status);
    if (status == AUTOTUNE_OK && outcome == ANSWER_HOLDS) {
        if (is_new && json_text_is(cached->found, "check", "weak") &&
            json_number_at(cached->found, "speedup") > 1)
            json_object_update_new(cached->found,
                                   json_pack("{ss sn}", "check", "passed", "check_note"));
        if (is_new && cached->is_ours && !is_settled)
            journal_note_recheck(&self->cache, cached->found, self->identity);
        return AUTOTUNE_OK;
    }
    if (outcome != ANSWER_IS_PARTIAL)
        LOG_WARNING("%s: the cached answer no longer holds: %s", self->asked.work.signature,
                    autotune_last_error());
    else if (!is_new &&
             team_any(&self->asked.ranks, cached->is_ours && team_is_leader(&self->asked.ranks)))
        self->resumed = json_integer_at(cached->found, "id");
    lookup_refuse(cached);
    return AUTOTUNE_OK;
}

static bool may_search(session *self) {
    autotune_mode mode = self->asked.settings.mode;
    if (mode != AUTOTUNE_MODE_AUTO && mode != AUTOTUNE_MODE_RETUNE)
        return false;
    return self->enclosing ? self->asked.most_seconds > 0 : allowance_grant(&self->asked);
}

static autotune_status answer(session *self, autotune_result **result) {
    request *asked = &self->asked;
    lookup *cached = &self->cached;
    autotune_mode mode = asked->settings.mode;
    if (mode == AUTOTUNE_MODE_OFF)
        return settle_for_baseline(self, false, result);
    journal_open(&self->cache, &asked->settings, asked->least_seconds, &asked->ranks,
                 self->enclosing ? &self->enclosing->cache : NULL);
    lookup_find(cached, true);
    if (cached->found && lookup_is_settled(cached)) {
        TRY(serve(self));
        if (cached->found)
            return give_answer(self, "cache", cached->found, result);
    }
    bool allowed = !cached->found && may_search(self);
    bool claimed = (allowed || cached->found) && claim_search(self);
    if (allowed || cached->found) /* another process may have done the work meanwhile */
        lookup_find(cached, false);
    if (cached->found)
        TRY(serve(self));
    if (cached->found)
        return give_answer(self, "cache", cached->found, result);
    if (claimed && (allowed || may_search(self))) {
        autotune_status status = run_search(self);
        if (!self->enclosing)
            allowance_charge(asked, runner_clock(&self->run), self->planned.outlook.budget_seconds);
        TRY(status);
        return give_answer(self, "search", self->entry, result);
    }
    bool searches = mode == AUTOTUNE_MODE_AUTO || mode == AUTOTUNE_MODE_RETUNE;
    if (searches && self->enclosing)
        self->enclosing->where.nested_cut_short = true;
    else if (allowed)
        LOG_WARNING("%s: another process is still searching, so this one runs the baseline",
                    asked->work.signature);
    return settle_for_baseline(
        self, mode == AUTOTUNE_MODE_RECORD || (searches && !allowed && !self->enclosing), result);
}

/* Hands back the state and the baseline. Trials are kept if a later search can go on from them.
 * Returns whether a trial has left the device unusable. */
static bool abandon(session *self, autotune_status status) {
    kept_error cause = {0};
    ledger *book = &self->planned.book;
    error_keep(&cause, status);
    bool ruined = status == AUTOTUNE_ERROR_DEVICE && self->run.guard.blamed;
    if (self->cache.id && (status == AUTOTUNE_ERROR_CANCELLED || ruined))
        journal_save(&self->cache, records_of_trials(book, estimate_step_ms(book, BASELINE), true));
    else
        journal_discard(&self->cache);
    if (ruined)
        guard_note_ruin(&self->run.guard, cause.message);
    self->run.abandoning = true;
    runner_finish(&self->run, self->asked.baseline); /* the first error is the one to report */
    error_raise(&cause);
    return ruined;
}

autotune_status autotune_search(const autotune_workload *workload, const autotune_options *options,
                                autotune_result **result) {
    if (result)
        *result = NULL;
    session *self = calloc(1, sizeof *self);
    if (!self)
        return OUT_OF_MEMORY("a search");
    self->enclosing = session_enter(self);

    autotune_result *made = NULL;
    autotune_status status = session_open(self, workload, options);
    bool started = status == AUTOTUNE_OK;
    if (started)
        status = answer(self, &made);
    status = team_conclude(&self->asked.ranks, status);
    bool ruined = started && status != AUTOTUNE_OK && abandon(self, status);
    kept_error outcome = {0};
    error_keep(&outcome, status);
    if (!started)
        request_apply_first_values(&self->asked, self->enclosing != NULL);
    vigil_end(&self->watch, &self->run.guard, status == AUTOTUNE_OK, ruined);
    session_enter(self->enclosing);
    session_close(self);
    free(self);
    if (result && status == AUTOTUNE_OK)
        *result = made;
    else
        autotune_result_free(made);
    return error_raise(&outcome);
}
