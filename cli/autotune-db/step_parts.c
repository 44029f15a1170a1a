/* step_parts.c - where the winner's step goes: from its trace, or else from its ops' own searches.
 */
#include "cli/autotune-db/explanation.h"

#include "base/error.h"
#include "base/hash.h"

#include <string.h>

static json_t *add_part(json_t *parts, const char *name, const char *kind, double ms,
                        double whole_ms, const json_t *launches) {
    return json_push(parts, json_pack("{ss ss so so sO?}", "name", name, "kind", kind, "ms",
                                      json_from_number(ms), "share",
                                      json_from_number(ms / whole_ms), "launches", launches));
}

static json_t *add_traced(json_t *parts, const json_t *profile) {
    const json_t *kernels = json_object_get(profile, "kernels");
    double span_ms = json_number_at(profile, "span_ms");
    double busy_ms = json_number_at(profile, "busy_ms");
    double copying_ms = busy_ms;
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        copying_ms -= json_number_at(kernel, "ms");
        parts =
            add_part(parts, json_text_at(kernel, "name"), "kernel", json_number_at(kernel, "ms"),
                     span_ms, json_object_get(kernel, "launches"));
    }
    if (copying_ms > 1e-4 * span_ms)
        parts = add_part(parts, "(copies and fills)", "transfers", copying_ms, span_ms, NULL);
    if (span_ms - busy_ms > 1e-4 * span_ms)
        parts =
            add_part(parts, "(idle between launches)", "idle", span_ms - busy_ms, span_ms, NULL);
    return parts;
}

/* An op's knob is named as its own entry is, but for the number of threads. Both entries have that,
 * the device and the validators in common. */
static void name_op(const char *name, size_t length, const char *threads, const json_t *entry,
                    char key[HASH_TEXT_SIZE]) {
    const json_t *validators = json_object_get(entry, "validators");
    const char *validator = NULL;
    json_t *version = NULL;
    hash sum = {0};
    hash_bytes(&sum, name, length);
    hash_bytes(&sum, threads, *threads ? 1 + strcspn(threads + 1, " ") : 0);
    hash_text(&sum, json_text_at(entry, "device"));
    json_object_foreach((json_t *)validators, validator, version) {
        hash_text(&sum, json_text_at(validators, validator));
    }
    hash_format(&sum, key);
}

static const char *threads_in(const char *signature) {
    const char *threads = strstr(signature, " threads=");
    return threads ? threads : signature + strlen(signature);
}

json_t *index_ops(const json_t *entries) {
    json_t *ops = json_object();
    for (size_t i = 0; ops && i < json_array_size(entries); i++) {
        const json_t *op = json_array_get(entries, i);
        const char *signature = json_text_at(op, "signature");
        const char *threads = threads_in(signature);
        char key[HASH_TEXT_SIZE];
        name_op(signature, (size_t)(threads - signature), threads, op, key);
        if (!*threads || !strchr(threads + 1, ' '))
            ops = json_put(ops, key, json_integer(json_integer_at(op, "id")));
    }
    return ops;
}

static autotune_status add_op(const cache_view *cache, const json_t *entry, const char *knob,
                              int64_t op, json_t **parts) {
    const char *variant = json_text_at(json_object_get(entry, "config"), knob);
    json_t *trials = NULL;
    TRY(db_list_costs(cache->file, op, &trials));
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        if (is_timed(trial) && json_text_is(json_object_get(trial, "config"), "variant", variant))
            *parts = add_part(*parts, knob, "op", json_number_at(trial, "step_ms"),
                              json_number_at(entry, "best_ms"), NULL);
    }
    json_decref(trials);
    return AUTOTUNE_OK;
}

static autotune_status add_ops(const cache_view *cache, const json_t *entry, const json_t *ops,
                               json_t **parts) {
    const char *knob = NULL;
    json_t *value = NULL;
    json_object_foreach(json_object_get(entry, "config"), knob, value) {
        char key[HASH_TEXT_SIZE];
        name_op(knob, strlen(knob), threads_in(json_text_at(entry, "signature")), entry, key);
        if (json_object_get(ops, key))
            TRY(add_op(cache, entry, knob, json_integer_at(ops, key), parts));
    }
    return AUTOTUNE_OK;
}

static int longest_first(const json_t *a, const json_t *b) {
    double gap = json_number_at(b, "ms") - json_number_at(a, "ms");
    return (gap > 0) - (gap < 0);
}

autotune_status explain_step(const cache_view *cache, json_t *entry, const json_t *trials,
                             const json_t *ops) {
    const json_t *profile = NULL;
    for (size_t i = 0; i < json_array_size(trials); i++)
        if (json_text_is(json_array_get(trials, i), "status", "winner"))
            profile = json_object_get(json_array_get(trials, i), "profile");
    json_t *parts = json_array();
    autotune_status status = AUTOTUNE_OK;
    if (json_array_size(json_object_get(profile, "kernels")))
        parts = add_traced(parts, profile);
    else
        status = add_ops(cache, entry, ops, &parts);
    if (status == AUTOTUNE_OK &&
        (!json_sort(parts, longest_first) || json_object_set(entry, "step_parts", parts) != 0))
        status = OUT_OF_MEMORY("the step's parts");
    json_decref(parts);
    return status;
}
