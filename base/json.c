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

json_t *json_shallow_copy(const json_t *object) {
    json_t *copy = json_object();
    if (!object || json_object_update(copy, (json_t *)object) == 0)
        return copy;
    json_decref(copy);
    return NULL;
}

const char *json_text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double json_number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

int64_t json_integer_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

bool json_text_is(const json_t *object, const char *key, const char *text) {
    return strcmp(json_text_at(object, key), text) == 0;
}

typedef struct sorted_item {
    json_t *value;
    size_t place;
    int (*order)(const json_t *a, const json_t *b);
} sorted_item;

static int compare_items(const void *left, const void *right) {
    const sorted_item *a = left;
    const sorted_item *b = right;
    int order = a->order(a->value, b->value);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

bool json_sort(json_t *array, int (*order)(const json_t *a, const json_t *b)) {
    size_t count = json_array_size(array);
    sorted_item *items = array ? calloc(count + 1, sizeof *items) : NULL;
    if (!items)
        return false;
    for (size_t i = 0; i < count; i++)
        items[i] = (sorted_item){json_incref(json_array_get(array, i)), i, order};
    qsort(items, count, sizeof *items, compare_items);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(array, i, items[i].value);
    free(items);
    return true;
}

size_t json_keep(json_t *array, bool (*wanted)(const json_t *item, const void *user),
                 const void *user) {
    size_t count = json_array_size(array);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (wanted(json_array_get(array, i), user))
            json_array_set(array, kept++, json_array_get(array, i));
    for (size_t i = count; i-- > kept;)
        json_array_remove(array, i);
    return count - kept;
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
