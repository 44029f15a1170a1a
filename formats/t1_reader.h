/* t1_reader.h - what the parts of the T1 reader share. Each error starts with the key at fault. */
#ifndef FORMATS_T1_READER_H
#define FORMATS_T1_READER_H

#include "base/error.h"
#include "formats/json_file.h"
#include "formats/t1.h"

/* Puts a key in front of the error, if there is one. */
static inline autotune_status t1_within(const char *key, autotune_status status) {
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "%s", key);
}

/* t1_members.c */

/* Both give the spec something to own. A text is trimmed. */
autotune_status t1_print(t1_spec *self, const char **text, const char *format, ...)
    AUTOTUNE_PRINTF(3);
autotune_status t1_new_array(t1_spec *self, json_t **array);

/* Each leaves its result as it was if the key is missing, and that is allowed. */
typedef enum t1_need { T1_OPTIONAL, T1_REQUIRED } t1_need;
autotune_status t1_object(const json_t *parent, const char *key, t1_need need, json_t **object);
autotune_status t1_text(t1_spec *self, const json_t *object, const char *key, t1_need need,
                        const char **text);
autotune_status t1_path(t1_spec *self, const json_t *object, const char *key, const char **path);
autotune_status t1_choice(t1_spec *self, const json_t *object, const char *key, t1_need need,
                          const char *const *names, int *index);
autotune_status t1_number(t1_spec *self, const json_t *object, const char *key, t1_need need,
                          value *number);

/* Reads each item of a list. A lone item stands for a list of one. */
typedef autotune_status t1_item_reader(t1_spec *self, const json_t *item);
autotune_status t1_each(t1_spec *self, const json_t *object, const char *key, t1_item_reader *read);

/* Fails unless it is an object. Warns of other keys than `known`, which may be misspelt. */
autotune_status t1_expect_keys(const t1_spec *self, const json_t *object, const char *const *known);

bool t1_is_identifier(const char *text);

/* t1_formula.c */

/* A JSON number, Boolean or string, as a formula. */
autotune_status t1_formula_text(t1_spec *self, const json_t *given, const char **text);

/* Parses a formula over the knobs, in their order. Free the expression in any case. */
autotune_status t1_parse_over_knobs(const t1_spec *self, const char *formula, expression *parsed);
/* The same over one variable, or over none if it is NULL. */
autotune_status t1_parse_over(const t1_spec *self, const char *formula, const char *variable,
                              expression *parsed);

/* A real that is a whole number counts as one, since Python's `/` gives reals. */
bool t1_as_integer(value number, int64_t *integer);

/* t1_values.c: appends the items of a Python list to a JSON array. */
autotune_status t1_list_values(const t1_spec *self, const char *text, json_t *items);

/* t1_knobs.c, t1_arguments.c and t1_launch.c, in the order in which to call them. */
autotune_status t1_read_space(t1_spec *self, const json_t *space);
autotune_status t1_read_arguments(t1_spec *self, const json_t *described);
autotune_status t1_read_launch(t1_spec *self, const json_t *described);

/* t1_data.c */

autotune_status t1_find_type(const char *name, const t1_type **type, size_t *lanes);
autotune_status t1_store(const t1_type *type, value number, void *data, size_t index);

#endif
