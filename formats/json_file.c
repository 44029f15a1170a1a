#include "formats/json_file.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/text_file.h"

#include <string.h>

enum { DEEPEST = 200 };

/* The quote that closes the string that opens at `at`, or the text's last character. */
static const char *end_of_string(const char *at) {
    for (;;) {
        at += 1 + strcspn(at + 1, "\"\\");
        if (*at == '"')
            return at;
        if (!*at || !*++at)
            return at - 1;
    }
}

autotune_status json_check_limits(const char *text, size_t most_values) {
    size_t values = 0; /* each but the outermost follows a comma or an opening bracket */
    ptrdiff_t depth = 0;
    for (const char *at = text; *at; at++) {
        bool opens = *at == '[' || *at == '{';
        depth += opens - (*at == ']' || *at == '}');
        values += opens || *at == ',';
        if (depth > DEEPEST)
            return INVALID("its JSON nests deeper than the limit of %d", DEEPEST);
        if (values > most_values)
            return INVALID("its JSON has more values than the limit of %zu", most_values);
        at = *at == '"' ? end_of_string(at) : at;
    }
    return AUTOTUNE_OK;
}

/* Jansson says what it expected, which for the common slips is not what to change. */
static const char *advice(const char *text, const json_error_t *error) {
    if (json_error_code(error) == json_error_invalid_utf8)
        return "; save the file as UTF-8";
    if (json_error_code(error) == json_error_premature_end_of_input)
        return "; the file is cut short";
    if (json_error_code(error) != json_error_invalid_syntax || error->position < 1)
        return "";
    const char *last = text + error->position - 1;
    if (*last == '/' || *last == '#')
        return "; JSON has no comments";
    if (*last == '\'')
        return "; JSON takes double quotes only";
    if (*last != '}' && *last != ']')
        return "";
    while (last > text && strchr(" \t\r\n", last[-1]))
        last--;
    return last > text && last[-1] == ',' ? "; remove the comma before it" : "";
}

autotune_status json_file_parse(const char *name, const char *text, json_t **root) {
    *root = NULL;
    if (!text[strspn(text, " \t\r\n")])
        return INVALID("%s: the file is empty", name);
    json_error_t error = {0};
    *root = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (*root)
        return AUTOTUNE_OK;
    if (!*error.text || json_error_code(&error) == json_error_out_of_memory)
        return OUT_OF_MEMORY(name);
    text_make_printable(error.text);
    return INVALID("%s: line %d: %s%s", name, error.line, error.text, advice(text, &error));
}

autotune_status json_file_read(const char *path, json_t **root) {
    char *text = NULL;
    *root = NULL;
    TRY(text_file_read(path, "JSON", TEXT_FILE_USUAL_MIB, &text));
    autotune_status status = json_check_limits(text, JSON_FILE_VALUES);
    status =
        status == AUTOTUNE_OK ? json_file_parse(path, text, root) : FAIL_WITHIN(status, "%s", path);
    free(text);
    return status;
}

bool json_key_spells(const char *written, const char *key) {
    size_t length = strlen(key);
    written += strspn(written, " ");
    return strncasecmp(written, key, length) == 0 &&
           !written[length + strspn(written + length, " ")];
}

json_t *json_member(const json_t *object, const char *key) {
    json_t *found = json_object_get(object, key);
    const char *written = NULL;
    json_t *value = NULL;
    if (!found) {
        json_object_foreach((json_t *)object, written, value) {
            found = !found && json_key_spells(written, key) ? value : found;
        }
    }
    return json_is_null(found) ? NULL : found;
}
