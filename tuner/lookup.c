/* lookup.c - phase 1: is the answer in the cache, and does it still hold? */
#include "tuner/search.h"

#include <stdlib.h>

static bool may_search(const search *self) {
    return self->settings.mode == AUTOTUNE_MODE_AUTO;
}

/* The validator that makes an entry stale, or NULL. */
static const char *stale_validator(const search *self, const json_t *stored) {
    const char *name = NULL;
    json_t *current = NULL;
    json_object_foreach(json_object_get(self->entry, "validators"), name, current) {
        if (!json_equal(current, json_object_get(json_object_get(stored, "validators"), name)))
            return name;
    }
    return NULL;
}

static bool fits_space(const search *self, const json_t *config) {
    int *point = point_new(self->space);
    bool fits = point && point_from_json(self->space, config, point);
    free(point);
    return fits;
}

/* A search that ran out of time stands until someone offers more. */
static bool is_outbid(const search *self, const json_t *stored) {
    return may_search(self) && !json_is_true(json_object_get(stored, "complete")) &&
           self->deadline - self->began > 1.01 * json_number_at(stored, "budget_s");
}

static int64_t id_of(const json_t *stored) {
    return json_integer_value(json_object_get(stored, "id"));
}

static bool is_answer(search *self, const json_t *stored, bool first_look) {
    if (!stored || (self->refused && json_equal(self->refused, stored)) ||
        !fits_space(self, json_object_get(stored, "config")))
        return false;
    if (first_look && self->settings.mode == AUTOTUNE_MODE_RETUNE) {
        self->refused = json_incref((json_t *)stored); /* one that a peer makes meanwhile will do */
        return false;
    }
    const char *stale = stale_validator(self, stored);
    if (stale && first_look)
        log_line(search_log_level(self), "%s: the cached answer is stale: the %s version differs",
                 self->run.work.signature, stale);
    return !stale && !is_outbid(self, stored);
}

/* A rebuilt trainer may have broken the winner without changing the key. */
static autotune_status recheck(search *self, const json_t *config, bool *holds) {
    *holds = !search_died_in(self, config);
    if (!*holds)
        return AUTOTUNE_OK;
    TRY(runner_save(&self->run));
    TRY(search_absorb_failure(self, BASELINE, search_open_checker(self)));
    verdict result;
    guard_begin_check(&self->run.guard, config);
    runner_limit_time(&self->run, self->settings.trial_timeout_seconds);
    autotune_status status = checker_judge(&self->checker, config, &result);
    guard_end_check(&self->run.guard);
    *holds = status == AUTOTUNE_OK && !result.wrong;
    return status == AUTOTUNE_ERROR_WORKLOAD ? AUTOTUNE_OK : status;
}

static autotune_status serve(search *self, bool doubtful, bool *served) {
    const json_t *config = json_object_get(self->stored, "config");
    *served = true;
    if (doubtful)
        TRY(recheck(self, config, served));
    if (*served) {
        autotune_status status = runner_finish(&self->run, config);
        if (status != AUTOTUNE_OK && status != AUTOTUNE_ERROR_WORKLOAD)
            return status;
        *served = status == AUTOTUNE_OK;
    }
    if (*served)
        return AUTOTUNE_OK;
    LOG_WARNING("%s: the cached winner no longer works: %s", self->run.work.signature,
                autotune_last_error());
    json_decref(self->refused);
    self->refused = json_incref(self->stored);
    return AUTOTUNE_OK;
}

/* The first rank that has an answer gives it to all. */
autotune_status search_look_up(search *self, bool first_look, bool *served) {
    team *ranks = &self->run.team;
    *served = self->wants_recheck = false;
    json_t *found = journal_find(&self->journal, self->entry);
    int from = team_first(ranks, is_answer(self, found, first_look));
    bool ours = from == ranks->comm.rank;
    json_decref(self->stored);
    self->stored = from < 0 ? NULL : team_share(ranks, from, json_incref(found));
    json_decref(found);
    if (!self->stored)
        return AUTOTUNE_OK;
    self->wants_recheck = team_any(
        ranks, ours && may_search(self) && !self->settings.skip_check &&
                   !json_equal(json_object_get(self->stored, "config"), self->baseline) &&
                   journal_wants_recheck(&self->journal, id_of(self->stored), self->executable));
    if (self->wants_recheck && first_look)
        return AUTOTUNE_OK;
    TRY(serve(self, self->wants_recheck, served));
    if (*served && self->wants_recheck && ours)
        journal_note_recheck(&self->journal, id_of(self->stored), self->executable);
    return AUTOTUNE_OK;
}
