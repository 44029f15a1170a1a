#include "formats/foreign.h"

#include "base/error.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

json_t *hint_new(const char *format, const char *name, const char *device, const char *signature) {
    return json_pack("{ss so so so s[] s[]}", "format", format, "name", json_from_text(name),
                     "device", json_from_text(device), "signature", json_from_text(signature),
                     "knobs", "results");
}

/* Booleans and null are spelt as in Python, and so as in our spaces. */
static json_t *value_as_text(const json_t *value) {
    if (json_is_null(value))
        return json_string("None");
    if (json_is_boolean(value))
        return json_string(json_is_true(value) ? "True" : "False");
    char *text = json_is_string(value)
                     ? strdup(json_string_value(value))
                     : json_to_text(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    json_t *made = text ? json_string(text_trim(text)) : NULL;
    free(text);
    return made;
}

static autotune_status note_knob(json_t *knobs, const char *name) {
    for (size_t i = 0; i < json_array_size(knobs); i++)
        if (strcmp(json_string_value(json_array_get(knobs, i)), name) == 0)
            return AUTOTUNE_OK;
    enum { MOST_KNOBS = 1024 };
    if (json_array_size(knobs) == MOST_KNOBS)
        return INVALID("there are over %d knobs", MOST_KNOBS);
    return json_array_append_new(knobs, json_string(name)) == 0 ? AUTOTUNE_OK
                                                                : OUT_OF_MEMORY("a hint");
}

static autotune_status copy_config(json_t *hint, const json_t *config, json_t *copy) {
    const char *name = NULL;
    json_t *value = NULL;
    const json_t *results = json_object_get(hint, "results");
    const json_t *noted =
        json_object_get(json_array_get(results, json_array_size(results) - 2), "config");
    if (json_object_size(config) == 0)
        return INVALID("the configuration must be an object with at least one knob");
    json_object_foreach((json_t *)config, name, value) {
        if (json_is_object(value))
            return INVALID("knob '%.100s' has no plain value", name);
        if (!json_object_get(noted, name))
            TRY(note_knob(json_object_get(hint, "knobs"), name));
        if (json_object_set_new(copy, name, value_as_text(value)) != 0)
            return OUT_OF_MEMORY("a hint");
    }
    return AUTOTUNE_OK;
}

autotune_status hint_add(json_t *hint, const json_t *config, double ms) {
    json_t *result =
        json_pack("{s{} so sb}", "config", "ms", json_from_number(ms), "failed", isinf(ms) != 0);
    if (json_array_append_new(json_object_get(hint, "results"), result) != 0)
        return OUT_OF_MEMORY("a hint");
    return copy_config(hint, config, json_object_get(result, "config"));
}

autotune_status foreign_read_time(const json_t *time, double unit_ms, double *ms) {
    static const double marks_failure = 1e20;
    const char *text = json_string_value(time);
    double number = json_number_value(time);
    bool word = text && !text_to_real(text, &number);
    if (word && strspn(text, "0123456789"))
        return INVALID("the time '%.40s' is not a plain number", text);
    *ms = word || number >= marks_failure ? INFINITY : number * unit_ms;
    return *ms > 0 ? AUTOTUNE_OK : INVALID("the time is missing, or is not above 0");
}
