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

/* A rebuilt trainer may have broken the winner without changing the key. */
static autotune_status recheck(search *self, const json_t *config, bool *holds) {
    TRY(runner_save(&self->run));
    TRY(search_absorb_failure(self, BASELINE, search_open_checker(self)));
    verdict result;
    autotune_status status = checker_judge(&self->checker, config, &result);
    *holds = status == AUTOTUNE_OK && !result.wrong;
    return status == AUTOTUNE_ERROR_WORKLOAD ? AUTOTUNE_OK : status;
}

static autotune_status serve(search *self, const json_t *stored, bool *served) {
    const json_t *config = json_object_get(stored, "config");
    int64_t id = json_integer_value(json_object_get(stored, "id"));
    bool doubtful = may_search(self) && !self->settings.skip_check &&
                    !json_equal(config, self->baseline) &&
                    journal_wants_recheck(&self->journal, id, self->executable);
    *served = true;
    if (doubtful)
        TRY(recheck(self, config, served));
    if (*served) {
        autotune_status status = runner_finish(&self->run, config);
        if (status != AUTOTUNE_OK && status != AUTOTUNE_ERROR_WORKLOAD)
            return status;
        *served = status == AUTOTUNE_OK;
    }
    if (!*served)
        LOG_WARNING("%s: the cached winner no longer works: %s", self->run.work.signature,
                    autotune_last_error());
    else if (doubtful)
        journal_note_recheck(&self->journal, id, self->executable);
    return AUTOTUNE_OK;
}

autotune_status search_look_up(search *self, bool *served) {
    *served = false;
    self->stored = journal_find(&self->journal, self->entry);
    if (!self->stored || self->settings.mode == AUTOTUNE_MODE_RETUNE ||
        !fits_space(self, json_object_get(self->stored, "config")))
        return AUTOTUNE_OK;
    const char *stale = stale_validator(self, self->stored);
    if (stale)
        log_line(search_log_level(self), "%s: the cached answer is stale: the %s version differs",
                 self->run.work.signature, stale);
    return stale || is_outbid(self, self->stored) ? AUTOTUNE_OK : serve(self, self->stored, served);
}
