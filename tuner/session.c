#include "tuner/session.h"

#include "tuner/cache/identity.h"
#include "tuner/cache/key.h"
#include "tuner/plan/estimate.h"
#include "tuner/records.h"
#include "tuner/shortlists.h"

#include <string.h>

static _Thread_local session *innermost;

session *session_enter(session *self) {
    session *last = innermost;
    innermost = self;
    return last;
}

log_level session_voice(const session *self) {
    const request *asked = &self->asked;
    bool speaks = !self->enclosing && !asked->settings.quiet && team_is_leader(&asked->ranks);
    return speaks ? LOG_INFO : LOG_DEBUG;
}

void session_shorten_budget(session *self, double seconds) {
    self->asked.least_seconds = fmin(self->asked.least_seconds, seconds);
    self->asked.most_seconds = fmin(self->asked.most_seconds, seconds);
}

static void nest(session *self, session *outer) {
    request *asked = &self->asked;
    double left = outer->where.nested_deadline - (asked->ranks.origin - outer->asked.ranks.origin);
    left = -team_max(&asked->ranks, -left);
    self->hurried = left < asked->least_seconds;
    session_shorten_budget(self, left);
    self->where.enclosing = &outer->where;
    self->cached.trusts =
        outer->where.now.phase && !strcmp(outer->where.now.phase, SHORTLIST_PHASE);
    memcpy(self->identity, outer->identity, sizeof self->identity);
}

autotune_status session_open(session *self, const autotune_workload *given,
                             const autotune_options *options) {
    request *asked = &self->asked;
    session *outer = self->enclosing;
    TRY(request_read(asked, given, options, outer ? &outer->asked : NULL));
    self->where = (progress){.settings = &asked->settings, .ranks = &asked->ranks};
    self->run = (runner){asked->work,
                         asked->space,
                         asked->baseline,
                         &asked->ranks,
                         .may_go_on = progress_report,
                         .asker = &self->where};
    self->drive = (driver){asked, &self->run, &self->where};
    TRY(runner_open(&self->run, &asked->settings));
    TRY(key_describe(&self->run, asked->space, &asked->settings, &self->entry));
    TRY(request_require_like_ranks(asked, &self->run, self->entry, outer != NULL));
    self->cached =
        (lookup){asked, &self->cache, self->entry, self->identity, .voice = session_voice(self)};
    if (outer)
        nest(self, outer);
    else
        identity_of_process(self->identity);
    self->where.deadline = self->where.nested_deadline = asked->least_seconds;
    return AUTOTUNE_OK;
}

void session_close(session *self) {
    plan_close(&self->planned);
    lookup_close(&self->cached);
    journal_close(&self->cache);
    runner_close(&self->run);
    json_decref(self->entry);
    request_close(&self->asked);
}

autotune_status session_shortlist(session *self, double seconds, const json_t *kept) {
    request *asked = &self->asked;
    ledger *book = &self->planned.book;
    double began = runner_clock(&self->run);
    if (asked->work.shortlist && !self->planned.is_over)
        TRY(shortlists_ask(&asked->work, asked->space, &self->where, seconds, kept));
    if (runner_clock(&self->run) - began > estimate_block_seconds(book, BASELINE, 4))
        ledger_begin_era(book, book->is_traced);
    return AUTOTUNE_OK;
}

autotune_status session_open_proposals(session *self) {
    TRY(driver_open_proposals(&self->drive, &self->planned));
    json_t *known =
        json_pack("{sb ss ss sf sO}", "nested", self->enclosing != NULL, "timer",
                  self->run.timer.kind->name, "strategy", self->asked.strategy->name, "budget_s",
                  self->planned.outlook.budget_seconds, "baseline", self->asked.baseline);
    return json_object_update_new(self->entry, known) ? OUT_OF_MEMORY("the entry") : AUTOTUNE_OK;
}

autotune_status session_inherit(session *self, const json_t *rows, kinship from) {
    plan *planned = &self->planned;
    lender earlier = {&self->cache, self->entry, &planned->source, session_voice(self)};
    TRY(deaths_add_trials(&self->watch, planned));
    TRY(warm_start_resume(&earlier, &planned->book, rows, from));
    planned->refining.is_barred = json_object_size(self->watch.deaths) > 0;
    planned->proposes = !deaths_are_too_many(&self->watch);
    return warm_start_add_priors(&earlier, self->resumed);
}

kinship session_kinship(session *self) {
    bool asks = team_is_leader(&self->asked.ranks) && self->resumed;
    return (kinship)team_max(&self->asked.ranks,
                             asks ? journal_kinship(&self->cache, self->resumed, self->identity)
                                  : OTHER_CODE);
}

autotune_status session_begin_entry(session *self) {
    TRY(session_open_proposals(self));
    journal *cache = &self->cache;
    if (!self->resumed &&
        (self->asked.settings.mode != AUTOTUNE_MODE_RETUNE || json_object_size(self->watch.deaths)))
        self->resumed = journal_find_unfinished(cache, self->entry, self->identity);
    journal_begin(cache, self->entry, self->identity);
    json_t *rows = self->resumed ? journal_list_trials(cache, self->resumed) : NULL;
    autotune_status status = session_inherit(self, rows, session_kinship(self));
    json_decref(rows);
    return status;
}

autotune_status session_store(session *self, json_t *verdict) {
    double baseline_ms = json_number_at(verdict, "baseline_ms");
    if (self->run.timer_failed)
        verdict = json_put(verdict, "timer", json_string(self->run.timer.kind->name));
    if (json_object_update_new(self->entry, verdict) != 0)
        return OUT_OF_MEMORY("the verdict");
    journal_save(&self->cache, records_of_trials(&self->planned.book, baseline_ms, true));
    journal_finish(&self->cache, self->entry);
    json_int_t id = (json_int_t)team_max(&self->asked.ranks, (double)self->cache.id);
    if (id && json_object_set_new(self->entry, "id", json_integer(id)))
        return OUT_OF_MEMORY("the entry");
    return AUTOTUNE_OK;
}

json_t *session_add_note(const session *self, json_t *result) {
    const autotune_workload *work = &self->asked.work;
    const char *note = work->note && !self->run.apply_failed ? work->note(work->user) : NULL;
    return note ? json_put(result, "note", json_from_text(note)) : result;
}

void session_report_done(session *self, const json_t *entry) {
    self->where.now.phase = "done";
    self->where.now.baseline_ms = json_number_at(entry, "baseline_ms");
    self->where.now.best_ms = json_number_at(entry, "best_ms");
    progress_report(&self->where); /* too late to cancel */
}
