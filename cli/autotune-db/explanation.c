#include "cli/autotune-db/explanation.h"

#include "base/error.h"
#include "cli/autotune-db/staleness.h"

bool is_timed(const json_t *trial) {
    return json_number_at(trial, "step_ms") > 0 &&
           (json_text_is(trial, "status", "ok") || json_text_is(trial, "status", "dropped") ||
            json_text_is(trial, "status", "winner"));
}

static autotune_status explain(const cache_view *cache, json_t *entry, const json_t *all,
                               bool keep_trials) {
    json_t *trials = NULL;
    TRY(db_list_trials(cache->file, json_integer_at(entry, "id"), &trials));
    autotune_status status = explain_knobs(entry, trials);
    if (status == AUTOTUNE_OK)
        status = explain_step(cache, entry, trials, all);
    if (status == AUTOTUNE_OK && keep_trials && json_object_set(entry, "trials", trials) != 0)
        status = OUT_OF_MEMORY("the trials");
    json_decref(trials);
    return status;
}

autotune_status explain_entries(const cache_view *cache, json_t *entries, bool keep_trials) {
    json_t *all = NULL;
    TRY(mark_stale(cache, entries));
    autotune_status status = cache->file ? db_list_entries(cache->file, &all) : AUTOTUNE_OK;
    for (size_t i = 0; i < json_array_size(entries) && status == AUTOTUNE_OK; i++)
        status = explain(cache, json_array_get(entries, i), all, keep_trials);
    json_decref(all);
    return status;
}
