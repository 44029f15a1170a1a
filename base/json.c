#include "base/json.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

json_t *json_from_text(const char *text) {
    if (!text)
        return json_null();
    char *copy = strdup(text);
    if (!copy)
        return NULL;
    text_make_utf8(copy);
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

json_t *json_from_number(double number) {
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *json_push(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *json_put(json_t *object, const char *key, json_t *member) {
    if (json_object_set_new(object, key, member) == 0)
        return object;
    json_decref(object);
    return NULL;
}

const char *json_text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double json_number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

const char *json_format_pairs(const json_t *object, char *text, size_t size) {
    const char *key = NULL;
    const json_t *value = NULL;
    text[0] = '\0';
    json_object_foreach((json_t *)object, key, value) {
        text_append(text, size, "%s%s=%s", *text ? " " : "", key, json_text_at(object, key));
    }
    return text;
}

char *json_to_text(const json_t *value, size_t flags) {
    size_t size = json_dumpb(value, NULL, 0, flags);
    char *text = size ? calloc(size + 1, 1) : NULL;
    if (text && json_dumpb(value, text, size, flags) == size)
        return text;
    free(text);
    return NULL;
}
