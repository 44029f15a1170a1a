/* inspect.c - autotune-db inspect */
#include "cli/cache.h"
#include "cli/output.h"

#include "base/error.h"
#include "base/log.h"

#include <string.h>

enum { OWN_ALL, OWN_MISSES };

static bool is_finished(const json_t *entry) {
    return strcmp(json_text_at(entry, "state"), "done") == 0;
}

static void print_entry(const json_t *entry) {
    char text[1024];
    print_field("entry", "%.0f, from %s", json_number_at(entry, "id"),
                json_text_at(entry, "created"));
    print_field("signature", "%s", json_text_at(entry, "signature"));
    print_field("device", "%s", json_text_at(entry, "device"));
    print_field("baseline", "%s",
                json_format_pairs(json_object_get(entry, "baseline"), text, sizeof text));
    print_verdict(entry);
    if (is_finished(entry))
        print_field("search", "%.0f trials in %.3g s, by the %s strategy, on the %s timer",
                    json_number_at(entry, "trials"), json_number_at(entry, "search_s"),
                    json_text_at(entry, "strategy"), json_text_at(entry, "timer"));
    else
        print_field("search", "unfinished after %.0f trials", json_number_at(entry, "trials"));
    double peak = json_number_at(entry, "peak_bytes") / (1 << 20);
    double limit = json_number_at(entry, "memory_limit_bytes") / (1 << 20);
    if (peak > 0)
        print_field("memory", limit > 0 ? "%.1f MiB, of a limit of %.1f MiB" : "%.1f MiB", peak,
                    limit);
    const char *label = "valid for";
    const char *name = NULL;
    json_t *version = NULL;
    json_object_foreach(json_object_get(entry, "validators"), name, version) {
        if (json_string_length(version) == 0)
            continue;
        print_field(label, "%s: %s", name, json_string_value(version));
        label = "";
    }
}

static autotune_status print_entries(const json_t *entries) {
    table list = {.headings = (const char *[]){">ID", "SIGNATURE", ">SPEEDUP", ">STEP MS", "WINNER",
                                               "DEVICE", NULL}};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        char changes[80];
        table_add(&list, "%.0f", json_number_at(entry, "id"));
        table_add(&list, "%s", json_text_at(entry, "signature"));
        table_add(&list, is_finished(entry) ? "%.2fx" : "-", json_number_at(entry, "speedup"));
        table_add(&list, is_finished(entry) ? "%.4g" : "-", json_number_at(entry, "best_ms"));
        table_add(&list, is_finished(entry) ? "%s" : "(unfinished)",
                  describe_changes(json_object_get(entry, "config"),
                                   json_object_get(entry, "baseline"), changes, sizeof changes));
        table_add(&list, "%s", json_text_at(entry, "device"));
    }
    return table_finish(&list);
}

static autotune_status print_misses(const json_t *misses) {
    table list = {.headings = (const char *[]){">MISSES", "LAST", "SIGNATURE", "DEVICE", NULL}};
    for (size_t i = 0; i < json_array_size(misses); i++) {
        const json_t *miss = json_array_get(misses, i);
        table_add(&list, "%.0f", json_number_at(miss, "count"));
        table_add(&list, "%s", json_text_at(miss, "last_seen"));
        table_add(&list, "%s", json_text_at(miss, "signature"));
        table_add(&list, "%s", json_text_at(miss, "device"));
    }
    return table_finish(&list);
}

/* Returns how many it took out. */
static size_t keep_answers(json_t *entries) {
    size_t before = json_array_size(entries);
    for (size_t i = before; i-- > 0;) {
        const json_t *entry = json_array_get(entries, i);
        if (!is_finished(entry) || json_is_true(json_object_get(entry, "nested")))
            json_array_remove(entries, i);
    }
    return before - json_array_size(entries);
}

static autotune_status show_list(const cache_view *cache, const arguments *given) {
    bool misses = given->own[OWN_MISSES].text;
    json_t *rows = NULL;
    if (cache->file)
        TRY((misses ? db_list_misses : db_list_entries)(cache->file, &rows));
    else
        rows = json_array();
    size_t hidden = misses || given->own[OWN_ALL].text ? 0 : keep_answers(rows);
    autotune_status status = AUTOTUNE_OK;
    if (given->flags[FLAG_JSON].text)
        status = print_json(rows);
    else if (json_array_size(rows))
        status = (misses ? print_misses : print_entries)(rows);
    fflush(stdout);
    if (json_array_size(rows) == 0)
        log_line(LOG_INFO, "%s %s", cache->path,
                 cache->file ? "has none to list" : "holds no cache yet");
    if (hidden && !given->flags[FLAG_JSON].text)
        log_line(LOG_INFO, "--all lists %zu more: single ops and unfinished searches", hidden);
    json_decref(rows);
    return status;
}

static autotune_status print_kernels(const json_t *kernels) {
    table list = {.headings = (const char *[]){">MS", ">LAUNCHES", "KERNEL", NULL}};
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        table_add(&list, "%.4f", json_number_at(kernel, "ms"));
        table_add(&list, "%.0f", json_number_at(kernel, "launches"));
        table_add(&list, "%s", json_text_at(kernel, "name"));
    }
    putchar('\n');
    return table_finish(&list);
}

/* Where the winner's step goes, if a timer traced it. */
static autotune_status show_kernels(const cache_view *cache, const json_t *entry) {
    json_t *trials = NULL;
    TRY(db_list_trials(cache->file, json_integer_value(json_object_get(entry, "id")), &trials));
    autotune_status status = AUTOTUNE_OK;
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        const json_t *kernels = json_object_get(json_object_get(trial, "profile"), "kernels");
        if (json_array_size(kernels) && strcmp(json_text_at(trial, "status"), "winner") == 0)
            status = print_kernels(kernels);
    }
    json_decref(trials);
    return status;
}

static autotune_status show_entry(const cache_view *cache, const arguments *given) {
    json_t *entry = NULL;
    TRY(cache_get_entry(cache, given, &entry));
    autotune_status status = AUTOTUNE_OK;
    if (given->flags[FLAG_JSON].text) {
        status = print_json(entry);
    } else {
        print_entry(entry);
        status = show_kernels(cache, entry);
    }
    json_decref(entry);
    return status;
}

static autotune_status validate(const arguments *given) {
    if (given->operand && given->own[OWN_MISSES].text)
        return INVALID("--misses takes no ID");
    return cache_validate_id(given);
}

static autotune_status run(const arguments *given) {
    return cache_show(given, given->operand ? show_entry : show_list);
}

const command inspect_command = {
    .name = "inspect",
    .operand = "[ID]",
    .summary = "list the entries, or explain one",
    .details = "Lists the cache's entries. With an ID, shows what won, by how much, with what\n"
               "confidence, and after how many steps the search pays for itself.",
    .example = "inspect 1",
    .validate = validate,
    .own = {[OWN_ALL] = {"--all", "", "also list single ops and unfinished searches", SWITCH},
            [OWN_MISSES] = {"--misses", "", "list what AUTOTUNE_MODE=record found untuned",
                            SWITCH}},
    .run = run,
};
