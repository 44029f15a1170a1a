/* t1_members.c - typed members of a spec's objects. */
#include "formats/t1_reader.h"

#include "base/log.h"
#include "base/text.h"

#include <stdarg.h>
#include <string.h>

enum { LONGEST_LIST = 4096 };

#define MISSING(key, need) ((need) == T1_REQUIRED ? INVALID("%s is missing", key) : AUTOTUNE_OK)

autotune_status t1_print(t1_spec *self, const char **text, const char *format, ...) {
    char *made = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&made, format, arguments);
    va_end(arguments);
    if (length < 0)
        return OUT_OF_MEMORY("a spec");
    json_t *string = json_string_nocheck(text_trim(made)); /* a path need not be UTF-8 */
    free(made);
    if (json_array_append_new(self->kept, string) != 0)
        return OUT_OF_MEMORY("a spec");
    *text = json_string_value(string);
    return AUTOTUNE_OK;
}

autotune_status t1_new_array(t1_spec *self, json_t **array) {
    *array = json_array();
    return json_array_append_new(self->kept, *array) == 0 ? AUTOTUNE_OK : OUT_OF_MEMORY("a spec");
}

autotune_status t1_object(const json_t *parent, const char *key, t1_need need, json_t **object) {
    json_t *given = json_member(parent, key);
    if (!given)
        return MISSING(key, need);
    *object = given;
    return json_is_object(given) ? AUTOTUNE_OK : INVALID("%s must be an object, in braces", key);
}

autotune_status t1_text(t1_spec *self, const json_t *object, const char *key, t1_need need,
                        const char **text) {
    const json_t *given = json_member(object, key);
    if (!given)
        return MISSING(key, need);
    if (!json_is_string(given))
        return INVALID("%s must be text, in quotes", key);
    TRY(t1_print(self, text, "%s", json_string_value(given)));
    return **text ? AUTOTUNE_OK : INVALID("%s is empty", key);
}

autotune_status t1_path(t1_spec *self, const json_t *object, const char *key, const char **path) {
    TRY(t1_text(self, object, key, T1_REQUIRED, path));
    return **path == '/' ? AUTOTUNE_OK : t1_print(self, path, "%s/%s", self->folder, *path);
}

autotune_status t1_choice(t1_spec *self, const json_t *object, const char *key, t1_need need,
                          const char *const *names, int *index) {
    const char *text = NULL;
    char known[256] = "";
    TRY(t1_text(self, object, key, need, &text));
    if (!text)
        return AUTOTUNE_OK;
    for (int i = 0; names[i]; i++) {
        if (strcasecmp(names[i], text) == 0) {
            *index = i;
            return AUTOTUNE_OK;
        }
        text_append(known, sizeof known, "%s%s", i ? ", " : "", names[i]);
    }
    return INVALID("%s is '%.100s'; use one of: %s", key, text, known);
}

static autotune_status calculate(t1_spec *self, const json_t *given, value *number) {
    const char *formula = NULL;
    expression parsed = {0};
    TRY(t1_formula_text(self, given, &formula));
    autotune_status status = t1_parse_over(self, formula, NULL, &parsed);
    if (status == AUTOTUNE_OK)
        status = expression_evaluate(&parsed, NULL, number);
    expression_free(&parsed);
    TRY(status);
    return number->kind == VALUE_TEXT ? INVALID("%.100s is not a number", formula) : AUTOTUNE_OK;
}

autotune_status t1_number(t1_spec *self, const json_t *object, const char *key, t1_need need,
                          value *number) {
    const json_t *given = json_member(object, key);
    return given ? t1_within(key, calculate(self, given, number)) : MISSING(key, need);
}

autotune_status t1_each(t1_spec *self, const json_t *object, const char *key,
                        t1_item_reader *read) {
    const json_t *list = json_member(object, key);
    if (list && !json_is_array(list))
        return t1_within(key, read(self, list));
    if (json_array_size(list) > LONGEST_LIST)
        return INVALID("%s has more than %d items", key, LONGEST_LIST);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        const char *name = json_string_value(json_member(item, "Name"));
        autotune_status status = read(self, item);
        if (status != AUTOTUNE_OK)
            return name ? FAIL_WITHIN(status, "%s[%zu] (%.60s)", key, i, name)
                        : FAIL_WITHIN(status, "%s[%zu]", key, i);
    }
    return AUTOTUNE_OK;
}

autotune_status t1_expect_keys(const t1_spec *self, const json_t *object,
                               const char *const *known) {
    const char *key = NULL;
    const json_t *member = NULL;
    if (!json_is_object(object))
        return INVALID("it must be an object, in braces");
    json_object_foreach((json_t *)object, key, member) {
        size_t i = 0;
        while (known[i] && !json_key_spells(key, known[i]))
            i++;
        if (known[i] && !json_is_null(member) && json_member(object, known[i]) != member)
            return INVALID("%s is given twice, once as '%s'", known[i], key);
        if (!known[i])
            LOG_WARNING("%s: the unknown key '%.100s' is ignored", self->path, key);
    }
    return AUTOTUNE_OK;
}

bool t1_is_identifier(const char *text) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    return *text && !text[strspn(text, letters)] && !(*text >= '0' && *text <= '9');
}
