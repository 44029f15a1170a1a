/* kernel_tuner.c - Kernel Tuner's cache files. */
#include "formats/foreign.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/json_file.h"

#include <math.h>
#include <string.h>

bool kernel_tuner_is(const json_t *root) {
    return json_member(root, "tune_params_keys") != NULL;
}

/* It appends each result with a comma after it, and the two closing braces only at the end. */
json_t *kernel_tuner_parse_unclosed(const char *text) {
    size_t length = strlen(text);
    while (length && strchr(" \t\r\n,", text[length - 1]))
        length--;
    char *closed = NULL;
    if (asprintf(&closed, "%.*s}}", (int)length, text) < 0)
        return NULL;
    json_t *root = json_loads(closed, JSON_REJECT_DUPLICATES, NULL);
    free(closed);
    if (kernel_tuner_is(root))
        return root;
    json_decref(root);
    return NULL;
}

/* A record holds the knobs among its times and metrics. */
static autotune_status pick_knobs(const json_t *record, const json_t *knobs, json_t *config) {
    for (size_t i = 0; i < json_array_size(knobs); i++) {
        const char *name = json_string_value(json_array_get(knobs, i));
        if (!name)
            return INVALID("'tune_params_keys' must be a list of strings");
        json_t *setting = json_object_get(record, name); /* which may be Python's None */
        setting = setting ? setting : json_member(record, name);
        if (!setting)
            return INVALID("knob '%.100s' has no value", name);
        if (json_object_set(config, name, setting) != 0)
            return OUT_OF_MEMORY("a hint");
    }
    return AUTOTUNE_OK;
}

/* Version 1.5 puts the kind of failure under a key of its own. Earlier ones put it in place of the
 * objective, which need not be the time. */
static bool has_failed(const json_t *record) {
    static const char *const kinds[] = {"ErrorConfig", "InvalidConfig", "CompilationFailedConfig",
                                        "RuntimeFailedConfig", NULL};
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach((json_t *)record, key, member) {
        if (json_is_string(member) && text_index(kinds, json_string_value(member)) >= 0)
            return true;
    }
    return json_member(record, "__error__") != NULL;
}

static autotune_status read_record(json_t *hint, const json_t *record, const json_t *knobs) {
    double ms = INFINITY;
    if (!has_failed(record))
        TRY(foreign_read_time(json_member(record, "time"), 1, &ms));
    json_t *config = json_object();
    autotune_status status = pick_knobs(record, knobs, config);
    if (status == AUTOTUNE_OK)
        status = hint_add(hint, config, ms);
    json_decref(config);
    return status;
}

static autotune_status read_records(json_t *hint, const json_t *root) {
    json_t *records = json_member(root, "cache");
    if (json_object_size(records) == 0)
        return INVALID("'cache' must be an object with at least one result");
    const char *key = NULL;
    json_t *record = NULL;
    json_object_foreach(records, key, record) {
        autotune_status status = read_record(hint, record, json_member(root, "tune_params_keys"));
        if (status != AUTOTUNE_OK)
            return FAIL_WITHIN(status, "cache[\"%.200s\"]", key);
    }
    return AUTOTUNE_OK;
}

autotune_status kernel_tuner_read(const json_t *root, json_t **hint) {
    const char *name = json_string_value(json_member(root, "kernel_name"));
    const char *device = json_string_value(json_member(root, "device_name"));
    json_t *made = hint_new("kernel-tuner", name ? name : "", device ? device : "", NULL);
    autotune_status status = made ? read_records(made, root) : OUT_OF_MEMORY("a hint");
    *hint = status == AUTOTUNE_OK ? json_incref(made) : NULL;
    json_decref(made);
    return status;
}
