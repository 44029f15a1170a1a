/* space.c - declaring a space. */
#include "search/space.h"

#include "base/array.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define NO_SPACE() INVALID("the space is NULL")

autotune_space *autotune_space_new(void) {
    autotune_space *space = calloc(1, sizeof *space);
    if (!space)
        autotune_set_error("out of memory for a space");
    return space;
}

static void knob_free(knob *self) {
    for (size_t i = 0; i < self->value_count; i++)
        free(self->values[i]);
    free(self->values);
    free(self->meanings);
    free(self->choices);
    free(self->name);
    expression_free(&self->condition);
}

void autotune_space_free(autotune_space *space) {
    if (!space)
        return;
    for (size_t i = 0; i < space->knob_count; i++)
        knob_free(&space->knobs[i]);
    for (size_t i = 0; i < space->constraint_count; i++)
        expression_free(&space->constraints[i].rule);
    for (size_t i = 0; i < space->filter_count; i++)
        free(space->filters[i].name);
    free(space->filters);
    free(space->knobs);
    free(space->constraints);
    free(space->scope);
    free(space);
}

int space_find_knob(const autotune_space *space, const char *name) {
    for (size_t i = 0; i < space->knob_count; i++)
        if (strcmp(space->knobs[i].name, name) == 0)
            return (int)i;
    return -1;
}

int knob_find_value(const knob *self, const char *text) {
    for (size_t i = 0; i < self->value_count; i++)
        if (strcmp(self->values[i], text) == 0)
            return (int)i;
    return -1;
}

int knob_find_choice(const knob *self, int value_index) {
    for (size_t i = 0; i < self->choice_count + self->set_aside; i++)
        if (self->choices[i] == value_index)
            return (int)i;
    return -1;
}

size_t space_count_parts(const autotune_space *space) {
    size_t count = 0;
    for (size_t k = 0; k < space->knob_count; k++)
        count += space->knobs[k].is_part;
    return count;
}

autotune_status space_need_knob(autotune_space *space, const char *name, knob **found) {
    int index = space_find_knob(space, name);
    if (index >= 0) {
        *found = &space->knobs[index];
        return AUTOTUNE_OK;
    }
    char known[512] = "";
    for (size_t i = 0; i < space->knob_count; i++)
        text_append(known, sizeof known, "%s%s", i ? ", " : "", space->knobs[i].name);
    return INVALID("unknown knob '%.100s'; the space has: %s", name, known);
}

autotune_status knob_need_value(const knob *self, const char *text, int *found) {
    *found = knob_find_value(self, text);
    if (*found >= 0)
        return AUTOTUNE_OK;
    char known[512] = "";
    for (size_t i = 0; i < self->value_count; i++)
        text_append(known, sizeof known, "%s%s", i ? ", " : "", self->values[i]);
    return INVALID("knob '%s' has no value '%.100s'; it has: %s", self->name, text, known);
}

autotune_status space_blame(autotune_status status, const char *source) {
    if (status == AUTOTUNE_OK)
        return status;
    return FAIL_WITHIN(status, "constraint \"%.200s%s\"", source,
                       strlen(source) > 200 ? "..." : "");
}

static autotune_status add_value(knob *self, const char *text) {
    if (!*text)
        return INVALID("knob '%s': value %zu is empty", self->name, self->value_count + 1);
    if (knob_find_value(self, text) >= 0)
        return INVALID("knob '%s': duplicate value '%s'", self->name, text);
    if (self->value_count == KNOB_MOST_VALUES)
        return INVALID("knob '%s' has more than %d values", self->name, KNOB_MOST_VALUES);
    int *choice = ARRAY_PUSH(self->choices, self->choice_count);
    char **slot = choice ? ARRAY_PUSH(self->values, self->value_count) : NULL;
    if (!slot)
        return OUT_OF_MEMORY("a knob");
    *choice = (int)self->value_count - 1;
    *slot = strdup(text);
    return *slot ? AUTOTUNE_OK : OUT_OF_MEMORY("a knob");
}

static autotune_status fill_knob(knob *self, const char *name, const char *values) {
    self->name = strdup(name);
    char *list = strdup(values);
    autotune_status status = self->name && list ? AUTOTUNE_OK : OUT_OF_MEMORY("a knob");
    for (char *rest = list; rest && status == AUTOTUNE_OK;)
        status = add_value(self, text_next_item(&rest));
    free(list);
    return status;
}

static autotune_status add_knob(autotune_space *space, const char *name, const char *values) {
    if (!name || !*name)
        return INVALID("knob %zu has no name", space->knob_count + 1);
    if (strpbrk(name, ",=! \t\r\n"))
        return INVALID("knob '%s': a name cannot hold white space, ',', '=' or '!'", name);
    if (!values || !*values)
        return INVALID("knob '%s' has no values", name);
    if (!text_is_utf8(name) || !text_is_utf8(values))
        return INVALID("knob '%s': its name and values must be UTF-8", name);
    if (space_find_knob(space, name) >= 0)
        return INVALID("duplicate knob '%s'", name);
    if (space->knob_count == SPACE_MOST_KNOBS)
        return INVALID("knob '%s': a space holds at most %d knobs", name, SPACE_MOST_KNOBS);
    knob fresh = {0};
    autotune_status status = fill_knob(&fresh, name, values);
    knob *slot = status == AUTOTUNE_OK ? ARRAY_PUSH(space->knobs, space->knob_count) : NULL;
    if (!slot) {
        knob_free(&fresh);
        return status == AUTOTUNE_OK ? OUT_OF_MEMORY("a knob") : status;
    }
    *slot = fresh;
    return AUTOTUNE_OK;
}

static autotune_status read_expression(expression *into, const char *source) {
    if (!source)
        return INVALID("a constraint is NULL");
    if (!text_is_utf8(source))
        return space_blame(INVALID("it is not UTF-8"), source);
    return space_blame(expression_parse(into, source), source);
}

static autotune_status add_constraint(autotune_space *space, const char *source) {
    constraint *slot = ARRAY_PUSH(space->constraints, space->constraint_count);
    return slot ? read_expression(&slot->rule, source) : OUT_OF_MEMORY("a constraint");
}

static autotune_status add_filter(autotune_space *space, const char *name, filter wanted) {
    if (!name || !*name || !text_is_utf8(name))
        return INVALID("filter %zu needs a name, in UTF-8", space->filter_count + 1);
    if (!wanted.allows)
        return INVALID("filter '%s' has no function", name);
    wanted.name = strdup(name);
    filter *slot = wanted.name ? ARRAY_PUSH(space->filters, space->filter_count) : NULL;
    if (!slot) {
        free(wanted.name);
        return OUT_OF_MEMORY("a filter");
    }
    *slot = wanted;
    return AUTOTUNE_OK;
}

static autotune_status add_condition(autotune_space *space, const char *name, const char *source) {
    knob *target = NULL;
    TRY(space_need_knob(space, name ? name : "", &target));
    if (target->condition.source)
        return INVALID("knob '%s' already has a condition", name);
    return read_expression(&target->condition, source);
}

static autotune_status add_part(autotune_space *space, const char *name) {
    knob *target = NULL;
    TRY(space_need_knob(space, name ? name : "", &target));
    target->is_part = true;
    return AUTOTUNE_OK;
}

autotune_status autotune_space_part(autotune_space *space, const char *name) {
    return space ? error_keep(&space->error, add_part(space, name)) : NO_SPACE();
}

autotune_status autotune_space_add(autotune_space *space, const char *name, const char *values) {
    return space ? error_keep(&space->error, add_knob(space, name, values)) : NO_SPACE();
}

autotune_status autotune_space_require(autotune_space *space, const char *rule) {
    return space ? error_keep(&space->error, add_constraint(space, rule)) : NO_SPACE();
}

autotune_status autotune_space_filter(autotune_space *space, const char *name,
                                      int (*allows)(void *user, const autotune_config *config),
                                      void *user) {
    filter wanted = {.allows = allows, .user = user};
    return space ? error_keep(&space->error, add_filter(space, name, wanted)) : NO_SPACE();
}

autotune_status autotune_space_when(autotune_space *space, const char *name, const char *rule) {
    return space ? error_keep(&space->error, add_condition(space, name, rule)) : NO_SPACE();
}
