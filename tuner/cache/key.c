#include "tuner/cache/key.h"

#include "base/element.h"
#include "base/text.h"

#include <string.h>

static json_t *hash_to_json(const hash *sum) {
    char text[HASH_TEXT_SIZE];
    hash_format(sum, text);
    return json_string(text);
}

static json_t *model_hash(const runner *run) {
    hash sum = {0};
    hash_text(&sum, run->work.signature);
    for (size_t i = 0; i < run->list.state.count; i++) {
        const buffer *item = &run->list.state.items[i];
        hash_text(&sum, item->name);
        hash_text(&sum, element_name(item->type));
        hash_number(&sum, item->count);
    }
    return hash_to_json(&sum);
}

/* An infinite tolerance becomes null. */
static json_t *tolerance_to_json(const char *name, tolerance limits) {
    return json_pack("{so so so}", "buffer", json_from_text(name), "atol",
                     json_from_number(limits.atol), "rtol", json_from_number(limits.rtol));
}

static json_t *add_own_tolerances(json_t *list, const buffer_set *set, tolerance usual) {
    for (size_t i = 0; i < set->count; i++) {
        tolerance own = set->items[i].tolerance;
        if (own.set != usual.set || own.atol != usual.atol || own.rtol != usual.rtol)
            list = json_push(list, tolerance_to_json(set->items[i].name, own));
    }
    return list;
}

static json_t *tolerances(const autotune_buffers *buffers, bool checked) {
    json_t *list = json_array();
    if (buffers->usual.set)
        list = json_push(list, tolerance_to_json(NULL, buffers->usual));
    list = add_own_tolerances(list, &buffers->state, buffers->usual);
    list = add_own_tolerances(list, &buffers->outputs, buffers->usual);
    return json_pack("{sb so}", "checked", checked, "set", list);
}

static json_t *hash_members(const json_t *entry) {
    char *text = json_to_text(entry, JSON_STYLE | JSON_COMPACT | JSON_SORT_KEYS);
    if (!text)
        return NULL;
    hash sum = {0};
    hash_text(&sum, text);
    free(text);
    return hash_to_json(&sum);
}

static const char digits[] = "0123456789";

/* The signature with its numbers left out. */
static json_t *family_hash(const char *signature) {
    hash sum = {0};
    while (*signature) {
        size_t length = strcspn(signature, digits);
        hash_bytes(&sum, signature, length);
        signature += length + strspn(signature + length, digits);
    }
    return hash_to_json(&sum);
}

double key_distance(const json_t *entry, const json_t *relative) {
    return (strcmp(json_text_at(entry, "device"), json_text_at(relative, "device")) != 0) +
           text_distance(json_text_at(entry, "signature"), json_text_at(relative, "signature"));
}

autotune_status key_describe(const runner *run, const autotune_space *space,
                             const autotune_options *settings, json_t **entry) {
    json_int_t limit = (json_int_t)settings->memory_limit_bytes;
    json_t *made =
        json_pack("{so so si so so so}", "model_hash", model_hash(run), "device",
                  json_from_text(run->device.identity), "ranks", run->ranks->comm.ranks, "space",
                  space_to_json(space), "tolerances", tolerances(&run->list, !settings->skip_check),
                  "memory_limit_bytes", limit ? json_integer(limit) : json_null());
    made = json_put(made, "key", hash_members(made));
    made = json_put(made, "signature", json_from_text(run->work.signature));
    made = json_put(made, "family", family_hash(run->work.signature));
    *entry = json_put(made, "validators",
                      json_pack("{ss so so}", "autotune", autotune_version(), "device",
                                json_from_text(run->device.versions), "workload",
                                json_from_text(run->work.version ? run->work.version : "")));
    return *entry ? AUTOTUNE_OK : OUT_OF_MEMORY("the cache key");
}
