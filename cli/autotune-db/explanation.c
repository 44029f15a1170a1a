#include "cli/autotune-db/explanation.h"

#include "base/error.h"
#include "cli/progress.h"

bool is_timed(const json_t *trial) {
    return json_number_at(trial, "step_ms") > 0 &&
           (json_text_is(trial, "status", "ok") || json_text_is(trial, "status", "dropped") ||
            json_text_is(trial, "status", "winner"));
}

static autotune_status explain(const cache_view *cache, json_t *entry, bool keep_trials) {
    json_t *trials = NULL;
    TRY(db_list_trials(cache->file, json_integer_at(entry, "id"), &trials));
    json_t *findings = winning_parts(entry, trials);
    autotune_status status =
        findings ? explain_knobs(entry, trials, findings) : OUT_OF_MEMORY("the parts");
    if (status == AUTOTUNE_OK)
        status = explain_parts_gain(entry, trials);
    if (status == AUTOTUNE_OK)
        status = explain_step(entry, trials, findings);
    if (status == AUTOTUNE_OK)
        status = explain_live_run(entry, trials);
    if (status == AUTOTUNE_OK && keep_trials && json_object_set(entry, "trials", trials) != 0)
        status = OUT_OF_MEMORY("the trials");
    json_decref(findings);
    json_decref(trials);
    return status;
}

autotune_status explain_entries(const cache_view *cache, json_t *entries, bool keep_trials) {
    for (size_t i = 0; i < json_array_size(entries); i++) {
        progress_of_records("explaining entries", i, json_array_size(entries));
        TRY(explain(cache, json_array_get(entries, i), keep_trials));
    }
    return AUTOTUNE_OK;
}
