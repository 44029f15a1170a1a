#include "cli/autotune-db/selection.h"

#include "base/error.h"
#include "base/text.h"

#include <string.h>

bool has_filters(const arguments *given) {
    return given->own[OWN_MODEL].text || given->own[OWN_DEVICE].text;
}

static bool mentions(const json_t *record, const char *key, const char *text) {
    return !text || strcasestr(json_text_at(record, key), text);
}

static bool passes_filters(const json_t *record, const void *user) {
    const arguments *given = user;
    const char *model = given->own[OWN_MODEL].text;
    return (mentions(record, "signature", model) || mentions(record, "name", model)) &&
           mentions(record, "device", given->own[OWN_DEVICE].text);
}

void apply_filters(const arguments *given, json_t *records) {
    json_keep(records, passes_filters, given);
}

autotune_status select_records(const cache_view *cache, const arguments *given, record_lister *list,
                               json_t **records) {
    if (cache->file)
        TRY(list(cache->file, records));
    else
        *records = json_array();
    apply_filters(given, *records);
    return *records ? AUTOTUNE_OK : OUT_OF_MEMORY("a list");
}

/* `seen` has the ids so far, since one may be named twice. */
static autotune_status add_named(const cache_view *cache, const char *id, json_t *entries,
                                 json_t *seen) {
    json_t *entry = NULL;
    char digits[32];
    TRY(cache_get_entry(cache, id, &entry));
    snprintf(digits, sizeof digits, "%lld", (long long)json_integer_at(entry, "id"));
    bool added = json_object_get(seen, digits) || (json_object_set(seen, digits, entry) == 0 &&
                                                   json_array_append(entries, entry) == 0);
    json_decref(entry);
    return added ? AUTOTUNE_OK : OUT_OF_MEMORY("a list");
}

autotune_status select_entries(const cache_view *cache, const arguments *given, json_t **entries) {
    if (!given->operand)
        return select_records(cache, given, db_list_entries, entries);
    json_t *named = json_array();
    json_t *seen = json_object();
    autotune_status status = AUTOTUNE_OK;
    for (size_t i = 0; i < given->operand_count && status == AUTOTUNE_OK; i++)
        status = add_named(cache, given->operands[i], named, seen);
    json_decref(seen);
    apply_filters(given, named);
    if (status == AUTOTUNE_OK && json_array_size(named) == 0)
        status = INVALID("entry %s does not match --model and --device", given->operand);
    *entries = status == AUTOTUNE_OK ? json_incref(named) : NULL;
    json_decref(named);
    return status;
}

bool is_finished(const json_t *entry) {
    return json_text_is(entry, "state", "done");
}

static bool is_answer(const json_t *entry, const void *unused) {
    (void)unused;
    return is_finished(entry) && !json_is_true(json_object_get(entry, "nested"));
}

size_t keep_answers(json_t *entries) {
    return json_keep(entries, is_answer, NULL);
}
