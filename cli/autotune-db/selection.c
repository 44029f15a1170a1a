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

void apply_filters(const arguments *given, json_t *records) {
    const char *model = given->own[OWN_MODEL].text;
    for (size_t i = json_array_size(records); i-- > 0;) {
        const json_t *record = json_array_get(records, i);
        if (!(mentions(record, "signature", model) || mentions(record, "name", model)) ||
            !mentions(record, "device", given->own[OWN_DEVICE].text))
            json_array_remove(records, i);
    }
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

static autotune_status add_named(const cache_view *cache, const char *id, json_t *entries) {
    json_t *entry = NULL;
    TRY(cache_get_entry(cache, id, &entry));
    for (size_t i = json_array_size(entries); i-- > 0;)
        if (json_integer_at(json_array_get(entries, i), "id") == json_integer_at(entry, "id"))
            json_array_remove(entries, i);
    return json_array_append_new(entries, entry) == 0 ? AUTOTUNE_OK : OUT_OF_MEMORY("a list");
}

autotune_status select_entries(const cache_view *cache, const arguments *given, json_t **entries) {
    if (!given->operand)
        return select_records(cache, given, db_list_entries, entries);
    json_t *named = json_array();
    autotune_status status = AUTOTUNE_OK;
    for (size_t i = 0; i < given->operand_count && status == AUTOTUNE_OK; i++)
        status = add_named(cache, given->operands[i], named);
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

size_t keep_answers(json_t *entries) {
    size_t before = json_array_size(entries);
    for (size_t i = before; i-- > 0;) {
        const json_t *entry = json_array_get(entries, i);
        if (!is_finished(entry) || json_is_true(json_object_get(entry, "nested")))
            json_array_remove(entries, i);
    }
    return before - json_array_size(entries);
}
