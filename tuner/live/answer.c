#include "tuner/live/answer.h"

#include "base/text.h"
#include "tuner/plan/standing.h"
#include "tuner/records.h"
#include "tuner/result.h"

static json_t *find_row(const json_t *rows, const json_t *config) {
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_equal(json_object_get(json_array_get(rows, i), "config"), config))
            return json_array_get(rows, i);
    return NULL;
}

json_t *answer_find_row(const answer *self, const json_t *config) {
    return find_row(self->rows, config);
}

static bool is_sound(const json_t *row) {
    int status = text_index(trial_status_names, json_text_at(row, "status"));
    return status >= 0 && trial_is_sound(&(trial){.status = (trial_status)status});
}

double answer_best_gain(const answer *self) {
    double baseline_ms = json_number_at(json_array_get(self->rows, BASELINE), "step_ms");
    double gain = 0;
    for (size_t i = 1; i < json_array_size(self->rows); i++) {
        const json_t *row = json_array_get(self->rows, i);
        if (is_sound(row) && json_number_at(row, "step_ms") > 0)
            gain = fmax(gain, 1 - json_number_at(row, "step_ms") / baseline_ms);
    }
    return gain;
}

/* An answer that only this process remembers has no rows. */
static autotune_status ensure_row(answer *self, const char *config_key, const char *ms_key) {
    const json_t *entry = self->in->entry;
    json_t *config = json_object_get(entry, config_key);
    if (answer_find_row(self, config))
        return AUTOTUNE_OK;
    json_t *row =
        json_pack("{sI sO ss sb sf sf s{}}", "number", (json_int_t)json_array_size(self->rows) + 1,
                  "config", config, "status", trial_status_names[TRIAL_OK], "inherited", true,
                  "started_s", 0.0, "step_ms", json_number_at(entry, ms_key), "samples_ms");
    return json_array_append_new(self->rows, row) ? OUT_OF_MEMORY("trials") : AUTOTUNE_OK;
}

static autotune_status set_status(json_t *row, trial_status status, const char *reason) {
    json_t *members = json_pack("{ss so}", "status", trial_status_names[status], "reason",
                                json_from_text(reason));
    return json_object_update_new(row, members) ? OUT_OF_MEMORY("trials") : AUTOTUNE_OK;
}

static autotune_status forget_time(json_t *row, const char *reason) {
    TRY(set_status(row, TRIAL_OK, reason));
    return json_object_update_new(row, json_pack("{sn s{}}", "step_ms", "samples_ms"))
               ? OUT_OF_MEMORY("trials")
               : AUTOTUNE_OK;
}

/* The rows will be stored again as this process's. */
static autotune_status forget_others_verdicts(answer *self, kinship kin) {
    for (size_t i = 1; i < json_array_size(self->rows); i++) {
        json_t *row = json_array_get(self->rows, i);
        if (warm_start_trusts(row, SAME_RUN) && !warm_start_trusts(row, kin))
            TRY(forget_time(row, "to be tried again, under other code or another command line"));
    }
    return AUTOTUNE_OK;
}

static autotune_status load_killed_search(answer *self) {
    session *in = self->in;
    in->resumed = journal_find_unfinished(&in->cache, in->entry, in->identity);
    if (!in->resumed)
        return AUTOTUNE_OK;
    self->rows = journal_list_trials(&in->cache, in->resumed);
    return forget_others_verdicts(self, session_kinship(in));
}

autotune_status answer_load(answer *self) {
    session *in = self->in;
    lookup *cached = &in->cached;
    team *ranks = &in->asked.ranks;
    cached->takes_partial = true;
    lookup_find(cached, true);
    if (!cached->found)
        return in->asked.settings.mode == AUTOTUNE_MODE_AUTO ? load_killed_search(self)
                                                             : AUTOTUNE_OK;
    int64_t id = json_integer_at(cached->found, "id");
    int from = team_first(ranks, cached->is_ours);
    self->rows =
        team_share(ranks, from, cached->is_ours ? journal_list_own_trials(&in->cache, id) : NULL);
    in->resumed = from == 0 ? id : 0;
    if (!self->rows)
        self->rows = json_array();
    if (!self->rows || json_object_update(in->entry, cached->found) != 0 ||
        json_object_set(in->entry, "baseline", in->asked.baseline) != 0)
        return OUT_OF_MEMORY("the cached answer");
    TRY(forget_others_verdicts(self, cached->kin));
    TRY(ensure_row(self, "baseline", "baseline_ms"));
    return ensure_row(self, "config", "best_ms");
}

/* A search goes on from an answer whose budget was less than its own. */
static autotune_status set_verdict(answer *self, json_t *verdict) {
    json_t *entry = self->in->entry;
    self->is_amended = true;
    if (json_object_update_new(entry, verdict) != 0)
        return OUT_OF_MEMORY("the verdict");
    double budget = result_is_undecided(entry) ? json_number_at(entry, "search_s")
                                               : self->in->planned.outlook.budget_seconds;
    return json_object_set_new(entry, "budget_s", json_real(budget)) ? OUT_OF_MEMORY("the verdict")
                                                                     : AUTOTUNE_OK;
}

autotune_status answer_conclude(answer *self, size_t winner, double seconds, bool is_complete) {
    plan so_far = self->in->planned; /* which shares its trials */
    ledger *book = &so_far.book;
    so_far.cut_short = !is_complete;
    json_t *verdict = records_conclude(&so_far, winner, seconds);
    json_decref(self->rows);
    self->rows = records_of_trials(book, json_number_at(verdict, "baseline_ms"), true);
    TRY(set_verdict(self, verdict));
    return self->rows ? AUTOTUNE_OK : OUT_OF_MEMORY("trials");
}

static autotune_status fall_back(answer *self) {
    const json_t *entry = self->in->entry;
    json_t *baseline = json_array_get(self->rows, BASELINE);
    if (!json_text_is(baseline, "status", trial_status_names[TRIAL_TOO_LARGE]))
        TRY(set_status(baseline, TRIAL_WINNER, "the baseline; the winner was dropped"));
    return set_verdict(
        self, json_pack("{sO sf sf s[ff] s[] sn sb si sO?}", "config", self->in->asked.baseline,
                        "best_ms", json_number_at(entry, "baseline_ms"), "speedup", 1.0,
                        "speedup_ci", 1.0, 1.0, "finalists", "break_even_steps", "complete", false,
                        "checked_steps", 0, "peak_bytes", json_object_get(baseline, "peak_bytes")));
}

autotune_status answer_reject(answer *self, const json_t *config, trial_status status,
                              const char *reason, int64_t step, int64_t first_unaudited) {
    json_t *row = answer_find_row(self, config);
    TRY(set_status(row, status, reason));
    if (step &&
        json_object_set_new(json_object_get(row, "samples_ms"), "deposed",
                            json_pack("[II]", (json_int_t)step, (json_int_t)first_unaudited)))
        return OUT_OF_MEMORY("trials");
    return fall_back(self);
}

static bool could_beat(const answer *self, const json_t *row, double speedup) {
    double baseline_ms = json_number_at(json_array_get(self->rows, BASELINE), "step_ms");
    return is_sound(row) &&
           json_number_at(row, "step_ms") < HOPELESS * baseline_ms / fmax(speedup, 1);
}

bool answer_has_rival(const answer *self, const json_t *config, double speedup) {
    const json_t *winner = answer_find_row(self, config);
    for (size_t i = 1; i < json_array_size(self->rows); i++) {
        const json_t *row = json_array_get(self->rows, i);
        if (row != winner && could_beat(self, row, speedup))
            return true;
    }
    return speedup < HOPELESS; /* the baseline */
}

autotune_status answer_forget_times(answer *self, const json_t *config, double speedup) {
    const json_t *winner = answer_find_row(self, config);
    for (size_t i = 1; i < json_array_size(self->rows); i++) {
        json_t *row = json_array_get(self->rows, i);
        if (could_beat(self, row, speedup) || (row == winner && is_sound(row)))
            TRY(forget_time(row, "to be timed again, since the winner became slower"));
    }
    return fall_back(self);
}

/* The stored answer under these validators, or NULL. */
static json_t *find_current(session *in) {
    bool is_recalled = false;
    json_t *stored = journal_find(&in->cache, in->entry, &is_recalled);
    if (!is_recalled &&
        json_equal(json_object_get(stored, "validators"), json_object_get(in->entry, "validators")))
        return stored;
    json_decref(stored);
    return NULL;
}

/* Takes into `rows` the winners that other jobs have dropped. False if ours is one. */
static bool keep_drops(session *in, const json_t *stored_rows, json_t *rows) {
    for (size_t i = 0; i < json_array_size(stored_rows); i++) {
        json_t *theirs = json_array_get(stored_rows, i);
        const json_t *config = json_object_get(theirs, "config");
        json_t *ours = find_row(rows, config);
        if (!records_was_deposed(theirs) || records_was_deposed(ours))
            continue;
        if (json_equal(config, json_object_get(in->entry, "config")))
            return false;
        json_int_t number =
            ours ? json_integer_at(ours, "number") : (json_int_t)json_array_size(rows) + 1;
        if (json_object_set_new(theirs, "number", json_integer(number)) ||
            (ours ? json_object_update(ours, theirs) : json_array_append(rows, theirs)))
            return false;
    }
    return true;
}

static void replace(answer *self, const timeline *past, const json_t *stored,
                    const json_t *stored_rows) {
    session *in = self->in;
    json_t *rows = json_deep_copy(self->rows); /* the ranks' own must stay alike */
    bool keeps_drops =
        stored && in->asked.settings.mode != AUTOTUNE_MODE_RETUNE &&
        journal_kinship(&in->cache, json_integer_at(stored, "id"), in->identity) >= SAME_CODE;
    if (rows && (!keeps_drops || keep_drops(in, stored_rows, rows)) &&
        timeline_write(past, rows) == AUTOTUNE_OK) {
        journal_replace(&in->cache, in->entry, in->identity, rows);
        in->resumed = in->cache.id;
    }
    json_decref(rows);
}

/* Another job may have stored its own answer since this one last looked. */
static void store_as_leader(answer *self, const timeline *past, bool overrules) {
    session *in = self->in;
    json_t *stored = find_current(in);
    int64_t id = json_integer_at(stored, "id");
    json_t *rows = id ? journal_list_own_trials(&in->cache, id) : NULL;
    bool is_ours = id && id == in->resumed;
    bool yields = stored && !is_ours && !overrules && result_is_undecided(in->entry) &&
                  !result_is_undecided(stored);
    in->cache.id = is_ours ? id : 0;
    if (self->is_amended && !yields)
        replace(self, past, stored, rows);
    else if (is_ours &&
             json_equal(json_object_get(stored, "config"), json_object_get(in->entry, "config")) &&
             timeline_write(past, rows) == AUTOTUNE_OK)
        journal_rewrite(&in->cache, id, rows);
    json_decref(rows);
    json_decref(stored);
}

autotune_status answer_store(answer *self, const timeline *past, bool overrules) {
    session *in = self->in;
    bool leads = team_is_leader(&in->asked.ranks);
    if (!json_object_get(in->entry, "config"))
        return AUTOTUNE_OK;
    if (leads)
        store_as_leader(self, past, overrules);
    self->is_amended = false;
    in->resumed = (int64_t)team_max(&in->asked.ranks, leads ? (double)in->resumed : 0);
    json_t *id = in->resumed ? json_integer(in->resumed) : json_null();
    return json_object_set_new(in->entry, "id", id) ? OUT_OF_MEMORY("the entry") : AUTOTUNE_OK;
}

void answer_close(answer *self) {
    json_decref(self->rows);
}
