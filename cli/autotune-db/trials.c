/* trials.c - autotune-db trials */
#include "cli/cache.h"
#include "cli/output.h"

#include "base/error.h"

static bool is_traced(const json_t *profile) {
    return json_object_get(profile, "launches") != NULL;
}

static void add_profile(table *list, const json_t *profile) {
    bool known = is_traced(profile);
    table_add(list, known ? "%.4g" : "-", json_number_at(profile, "busy_ms"));
    table_add(list, known ? "%.0f" : "-", json_number_at(profile, "launches"));
}

/* Kernel knobs have long names and seldom change, so a row shows only how they differ from the
 * first trial that had them. `seen` starts as the baseline. */
static autotune_status print_trials(const json_t *trials, json_t *seen) {
    static const char *const plain[] = {">#",      "STATUS", ">STEP MS", ">PEAK MIB",
                                        "CHANGES", "REASON", NULL};
    static const char *const traced[] = {">#",       "STATUS",    ">STEP MS",
                                         ">BUSY MS", ">LAUNCHES", ">PEAK MIB",
                                         "CHANGES",  "REASON",    NULL};
    bool has_profiles = is_traced(json_object_get(json_array_get(trials, 0), "profile"));
    table list = {.headings = has_profiles ? traced : plain};
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        json_t *config = json_object_get(trial, "config");
        double ms = json_number_at(trial, "step_ms");
        double peak = json_number_at(trial, "peak_bytes");
        char changes[128];
        list.out_of_memory |= json_object_update_missing(seen, config) != 0;
        table_add(&list, "%.0f", json_number_at(trial, "number"));
        table_add(&list, "%s", json_text_at(trial, "status"));
        table_add(&list, ms > 0 ? "%.4g" : "-", ms);
        if (has_profiles)
            add_profile(&list, json_object_get(trial, "profile"));
        table_add(&list, peak > 0 ? "%.1f" : "-", peak / (1 << 20));
        table_add(&list, "%s", describe_changes(config, seen, changes, sizeof changes));
        table_add(&list, "%s", json_text_at(trial, "reason"));
    }
    return table_finish(&list);
}

static autotune_status show(const cache_view *cache, const arguments *given) {
    json_t *entry = NULL;
    json_t *trials = NULL;
    TRY(cache_get_entry(cache, given->operand, &entry));
    autotune_status status = db_list_trials(cache->file, json_integer_at(entry, "id"), &trials);
    if (status == AUTOTUNE_OK)
        status = given->flags[FLAG_JSON].text
                     ? print_json(trials)
                     : print_trials(trials, json_object_get(entry, "baseline"));
    json_decref(trials);
    json_decref(entry);
    return status;
}

static autotune_status run(const arguments *given) {
    return cache_show(given, show);
}

const command trials_command = {
    .name = "trials",
    .operand = "ID",
    .summary = "show what lost or was rejected, and why",
    .details = "Lists each configuration that an entry's search tried, with its status, its time,\n"
               "its peak memory and the reason. CHANGES is how it differs from the baseline;\n"
               "--json gives every knob and every sample.",
    .example = "trials 1",
    .validate = cache_validate_id,
    .run = run,
};
