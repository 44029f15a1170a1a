/* t1_knobs.c - a spec's ConfigurationSpace. */
#include "formats/t1_reader.h"

#include "base/array.h"
#include "base/log.h"

#include <string.h>

typedef enum knob_type { AS_INT, AS_UINT, AS_FLOAT, AS_BOOL, AS_STRING, AS_WRITTEN } knob_type;
static const char *const type_names[] = {"int", "uint", "float", "bool", "string", NULL};

/* A value goes into a header and onto a command line, and must be one macro's text in both. */
static autotune_status vet_text(const char *text) {
    static const char *const forbidden[] = {",", "\\", "/*", "//", "??"};
    if (!*text)
        return INVALID("a value is empty");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at > '~')
            return INVALID("the value '%.100s' must be printable ASCII", text);
    for (size_t i = 0; i < COUNT_OF(forbidden); i++)
        if (strstr(text, forbidden[i]))
            return INVALID("the value '%.100s' cannot hold '%s'", text, forbidden[i]);
    return AUTOTUNE_OK;
}

static autotune_status spell_real(t1_spec *self, double real, const char **text) {
    json_t *number = json_real(real);
    autotune_status status = number ? t1_formula_text(self, number, text) : OUT_OF_MEMORY("a knob");
    json_decref(number);
    return status;
}

/* The one way in which a value of this type is written. */
static autotune_status spell(t1_spec *self, const json_t *item, knob_type type, const char **text) {
    TRY(t1_formula_text(self, item, text));
    if (type == AS_STRING || type == AS_WRITTEN)
        return vet_text(*text);
    bool is_true = strcasecmp(*text, "true") == 0;
    value number = is_true || strcasecmp(*text, "false") == 0 ? value_of_integer(is_true)
                                                              : value_of_knob(*text);
    if (type == AS_FLOAT && number.kind != VALUE_TEXT)
        return spell_real(self, number.real, text);
    int64_t integer = 0;
    if (!t1_as_integer(number, &integer) || (type != AS_INT && integer < 0) ||
        (type == AS_BOOL && integer > 1))
        return INVALID("'%.100s' is not of Type %s", *text, type_names[type]);
    return t1_print(self, text, "%lld", (long long)integer);
}

/* Joined ranges often overlap, so a value that is in `seen` is dropped. */
static autotune_status read_values(t1_spec *self, json_t *items, knob_type type, json_t *seen,
                                   t1_knob *knob) {
    if (json_is_string(items)) {
        const char *text = json_string_value(items);
        TRY(t1_new_array(self, &items));
        TRY(t1_list_values(self, text, items));
    }
    if (json_array_size(items) == 0 || json_array_size(items) > T1_MOST_VALUES)
        return INVALID("it must list 1 to %d values, as \"[1, 2, 4]\" does", T1_MOST_VALUES);
    TRY(t1_new_array(self, &knob->values));
    bool all_quoted = true;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *text = NULL;
        all_quoted &= json_is_string(json_array_get(items, i));
        TRY(spell(self, json_array_get(items, i), type, &text));
        if (!json_object_get(seen, text) &&
            (json_array_append_new(knob->values, json_string(text)) != 0 ||
             json_object_set(seen, text, json_true()) != 0))
            return OUT_OF_MEMORY("a knob");
    }
    knob->is_text = type == AS_STRING || (type == AS_WRITTEN && all_quoted);
    return AUTOTUNE_OK;
}

/* Kernel Tuner never reads a Default, so its specs have some that make no sense. */
static autotune_status read_default(t1_spec *self, const json_t *given, knob_type type,
                                    const json_t *seen, t1_knob *knob) {
    const char *text = NULL;
    if (json_array_size(given) == 1)
        given = json_array_get(given, 0);
    autotune_status status = spell(self, given, type, &text);
    if (status == AUTOTUNE_OK && json_object_get(seen, text))
        knob->preferred = text;
    else if (status != AUTOTUNE_ERROR_MEMORY)
        LOG_WARNING("%s: the Default of %s is not among its Values, and is ignored", self->path,
                    knob->name);
    return status == AUTOTUNE_ERROR_MEMORY ? status : AUTOTUNE_OK;
}

static autotune_status vet_name(const t1_spec *self, const char *name) {
    if (!t1_is_identifier(name))
        return INVALID("Name must be fit for a macro: letters, digits and '_'");
    for (size_t k = 0; k < self->knob_count; k++)
        if (strcmp(self->knobs[k].name, name) == 0)
            return INVALID("an earlier parameter has the same Name");
    return self->knob_count < T1_MOST_KNOBS
               ? AUTOTUNE_OK
               : INVALID("there are more than %d parameters", T1_MOST_KNOBS);
}

static autotune_status read_knob(t1_spec *self, const json_t *item) {
    static const char *const keys[] = {"Name", "Type", "Values", "Default", NULL};
    t1_knob knob = {0};
    int type = AS_WRITTEN;
    TRY(t1_expect_keys(self, item, keys));
    TRY(t1_text(self, item, "Name", T1_REQUIRED, &knob.name));
    TRY(vet_name(self, knob.name));
    TRY(t1_choice(self, item, "Type", T1_OPTIONAL, type_names, &type));
    json_t *seen = json_object();
    autotune_status status =
        t1_within("Values", read_values(self, json_member(item, "Values"), type, seen, &knob));
    if (status == AUTOTUNE_OK && json_member(item, "Default"))
        status = read_default(self, json_member(item, "Default"), type, seen, &knob);
    json_decref(seen);
    TRY(status);
    t1_knob *slot = ARRAY_PUSH(self->knobs, self->knob_count);
    if (!slot)
        return OUT_OF_MEMORY("a knob");
    *slot = knob;
    return AUTOTUNE_OK;
}

static autotune_status read_condition(t1_spec *self, const json_t *item) {
    static const char *const keys[] = {"Expression", "Parameters", NULL};
    const char *formula = json_string_value(item);
    if (!formula) {
        TRY(t1_expect_keys(self, item, keys));
        TRY(t1_text(self, item, "Expression", T1_REQUIRED, &formula));
    }
    expression parsed;
    autotune_status status = t1_parse_over_knobs(self, formula, &parsed);
    expression_free(&parsed);
    TRY(status);
    return json_array_append_new(self->conditions, json_string(formula)) == 0
               ? AUTOTUNE_OK
               : OUT_OF_MEMORY("a condition");
}

autotune_status t1_read_space(t1_spec *self, const json_t *space) {
    static const char *const keys[] = {"TuningParameters", "Conditions", NULL};
    TRY(t1_expect_keys(self, space, keys));
    TRY(t1_each(self, space, "TuningParameters", read_knob));
    if (self->knob_count == 0)
        return INVALID("TuningParameters is missing or empty, so there is nothing to tune");
    TRY(t1_new_array(self, &self->conditions));
    return t1_each(self, space, "Conditions", read_condition);
}
