/* prune.c - autotune-db prune */
#include "cli/autotune-db/selection.h"

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/autotune-db/staleness.h"
#include "cli/output.h"
#include "cli/progress.h"

#include <string.h>

enum { OWN_DRY_RUN = OWN_AFTER_FILTERS, OWN_STALE, OWN_OLDER, OWN_MISSES, OWN_HINTS, OWN_LABEL };

typedef struct record_kind {
    const char *table, *date;
    record_lister *list;
} record_kind;

static record_kind chosen_kind(const arguments *given) {
    if (given->own[OWN_MISSES].text)
        return (record_kind){"misses", "last_seen", db_list_misses};
    if (given->own[OWN_HINTS].text)
        return (record_kind){"hints", "", db_list_hints};
    if (given->own[OWN_LABEL].text)
        return (record_kind){"measurements", "created", db_list_measurements};
    return (record_kind){"entries", "created", NULL};
}

static bool is_older(const char *date, int64_t days) {
    char limit[DB_DATE_SIZE];
    return strcmp(date, db_date(days, limit)) <= 0;
}

/* With nothing else to go by: what is stale, and searches that were given up over a day ago. One
 * that may still be running goes only if it is named. */
static bool is_doomed_entry(const arguments *given, const json_t *entry) {
    bool abandoned = !is_finished(entry) && is_older(json_text_at(entry, "created"), 1);
    if (!given->operand && !is_finished(entry) && !abandoned)
        return false;
    if (given->own[OWN_STALE].text)
        return is_stale(entry);
    return given->operand || has_filters(given) || given->own[OWN_OLDER].text || abandoned ||
           is_stale(entry);
}

static bool is_doomed(const json_t *record, const void *user) {
    const arguments *given = user;
    const flag_value *older = &given->own[OWN_OLDER];
    const char *label = given->own[OWN_LABEL].text;
    record_kind kind = chosen_kind(given);
    return (!older->text || is_older(json_text_at(record, kind.date), older->count)) &&
           (!label || json_text_is(record, "label", label)) &&
           (kind.list || is_doomed_entry(given, record));
}

static autotune_status print_records(record_kind kind, const json_t *records) {
    table list = {.headings = (const char *[]){">ID", "DATE", "SIGNATURE", "NOTE", "DEVICE", NULL}};
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        const char *signature = json_text_at(record, "signature");
        char names[128];
        table_add(&list, kind.list ? "-" : "%.0f", json_number_at(record, "id"));
        table_add(&list, "%s", json_text_at(record, kind.date));
        table_add(&list, "%s", *signature ? signature : json_text_at(record, "name"));
        if (is_stale(record))
            table_add(&list, "stale: %s", stale_names(record, names, sizeof names));
        else
            table_add(&list, "%s",
                      kind.list || is_finished(record) ? json_text_at(record, "format")
                                                       : "unfinished");
        table_add(&list, "%s", json_text_at(record, "device"));
    }
    return table_finish(&list);
}

static autotune_status prune_records(const cache_view *cache, const arguments *given,
                                     record_kind kind, json_t *records) {
    bool dry = given->own[OWN_DRY_RUN].text;
    if (!kind.list)
        TRY(mark_stale(cache, records));
    json_keep(records, is_doomed, given);
    size_t count = json_array_size(records);
    if (count && !dry) {
        TRY(db_remove(cache->file, kind.table, records));
        if (db_shrink(cache->file) != AUTOTUNE_OK)
            LOG_WARNING("the file keeps its size: %s", autotune_last_error());
    }
    progress_clear();
    if (given->flags[FLAG_JSON].text)
        return print_new_json(
            json_pack("{sb ss sO}", "dry_run", dry, "table", kind.table, "removed", records));
    if (count)
        TRY(print_records(kind, records));
    printf("%s%s %zu of the %s\n", count ? "\n" : "", dry ? "would remove" : "removed", count,
           kind.table);
    return AUTOTUNE_OK;
}

static autotune_status prune(const cache_view *cache, const arguments *given) {
    record_kind kind = chosen_kind(given);
    json_t *records = NULL;
    TRY(kind.list ? select_records(cache, given, kind.list, &records)
                  : select_entries(cache, given, &records));
    autotune_status status = prune_records(cache, given, kind, records);
    json_decref(records);
    return status;
}

static autotune_status validate(const arguments *given) {
    const flag_value *own = given->own;
    int kinds = (own[OWN_MISSES].text != NULL) + (own[OWN_HINTS].text != NULL) +
                (own[OWN_LABEL].text != NULL) + (given->operand || own[OWN_STALE].text);
    if (kinds > 1)
        return INVALID("prune one kind at a time: entries, --misses, --hints or a --label");
    if (own[OWN_HINTS].text && own[OWN_OLDER].text)
        return INVALID("hints have no date, so --older-than cannot pick among them");
    return cache_validate_id(given);
}

static autotune_status run(const arguments *given) {
    return cache_show(given, prune);
}

const command prune_command = {
    .name = "prune",
    .operand = "[ID...]",
    .summary = "remove stale entries, or those that you pick",
    .details =
        "Removes the entries that meet every condition given, and shrinks the file. With no\n"
        "condition, it removes stale entries and searches left unfinished for over a day.",
    .example = "prune --older-than 90 --dry-run",
    .own = {FILTER_FLAGS,
            [OWN_DRY_RUN] = {"--dry-run", "", "list what would go, and change nothing", SWITCH},
            [OWN_STALE] = {"--stale", "", "only stale entries", SWITCH},
            [OWN_OLDER] = {"--older-than", "DAYS", "only those this old", COUNT, 0, 100000},
            [OWN_MISSES] = {"--misses", "", "remove misses, and no entries", SWITCH},
            [OWN_HINTS] = {"--hints", "", "remove imported hints, and no entries", SWITCH},
            [OWN_LABEL] = {"--label", "LABEL", "remove its measurements, and no entries", TEXT}},
    .validate = validate,
    .run = run,
};
