/* resolve.c - from a declared space to the one that is searched: names, pins, shortlists. */
#include "search/space.h"

#include "base/array.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static autotune_status copy_knob(autotune_space *to, const knob *from) {
    size_t size = 1;
    for (size_t i = 0; i < from->value_count; i++)
        size += strlen(from->values[i]) + 1;
    char *list = calloc(size, 1);
    if (!list)
        return OUT_OF_MEMORY("a knob");
    char *end = list;
    for (size_t i = 0; i < from->value_count; i++)
        end = stpcpy(stpcpy(end, i ? "," : ""), from->values[i]);
    autotune_status status = autotune_space_add(to, from->name, list);
    free(list);
    if (status == AUTOTUNE_OK)
        to->knobs[to->knob_count - 1].is_part = from->is_part;
    if (status == AUTOTUNE_OK && from->condition.source)
        return autotune_space_when(to, from->name, from->condition.source);
    return status;
}

static autotune_status interpret_values(knob *self) {
    self->meanings = calloc(self->value_count, sizeof *self->meanings);
    if (!self->meanings)
        return OUT_OF_MEMORY("a knob");
    for (size_t i = 0; i < self->value_count; i++)
        self->meanings[i] = value_of_knob(self->values[i]);
    return AUTOTUNE_OK;
}

static autotune_status bind_names(autotune_space *space, expression *rule, int *last_knob) {
    for (expression_node *node = rule->nodes; node < rule->nodes + rule->node_count; node++) {
        if (node->kind != NODE_NAME)
            continue;
        knob *found = NULL;
        autotune_status status = space_need_knob(space, node->text, &found);
        if (status != AUTOTUNE_OK)
            return space_blame(FAIL_WITHIN(status, "column %d", node->column), rule->source);
        if (found->is_part)
            return space_blame(INVALID("'%s' is a part, which no rule may name", found->name),
                               rule->source);
        node->knob = (int)(found - space->knobs);
        if (node->knob > *last_knob)
            *last_knob = node->knob;
    }
    return AUTOTUNE_OK;
}

static autotune_status bind_condition(autotune_space *space, int index) {
    expression *rule = &space->knobs[index].condition;
    int last_knob = 0;
    TRY(bind_names(space, rule, &last_knob));
    for (const expression_node *node = rule->nodes; node < rule->nodes + rule->node_count; node++)
        if (node->kind == NODE_NAME &&
            (node->knob >= index || space->knobs[node->knob].condition.source))
            return INVALID("knob '%s' depends on '%s', which is not an earlier, unconditional knob",
                           space->knobs[index].name, node->text);
    const char *previous = index ? space->knobs[index - 1].condition.source : NULL;
    space->knobs[index].shares_condition = previous && strcmp(previous, rule->source) == 0;
    return AUTOTUNE_OK;
}

static autotune_status apply_pin(autotune_space *space, char *item) {
    char *equals = strchr(item, '=');
    if (!equals || equals == item)
        return INVALID("write knob=value to pin a value, or knob!=value to ban it");
    bool ban = equals[-1] == '!';
    equals[ban ? -1 : 0] = '\0';
    knob *target = NULL;
    int named = 0;
    TRY(space_need_knob(space, text_trim(item), &target));
    TRY(knob_need_value(target, text_trim(equals + 1), &named));
    size_t kept = 0;
    for (size_t i = 0; i < target->choice_count; i++)
        if ((target->choices[i] == named) != ban)
            target->choices[kept++] = target->choices[i];
    target->choice_count = kept;
    space->pinned = true;
    return kept ? AUTOTUNE_OK : INVALID("no value of knob '%s' is left", target->name);
}

static autotune_status apply_pins(autotune_space *space, const char *pins) {
    char *list = strdup(pins);
    autotune_status status = list ? AUTOTUNE_OK : OUT_OF_MEMORY("the pins");
    for (char *rest = list; rest && status == AUTOTUNE_OK;) {
        char *item = text_next_item(&rest);
        int length = (int)size_min(strlen(item), 200);
        status = length ? apply_pin(space, item) : AUTOTUNE_OK;
        if (status != AUTOTUNE_OK)
            status = FAIL_WITHIN(status, "pin \"%.*s\"", length, pins + (item - list));
    }
    free(list);
    return status;
}

static autotune_status fill_resolved(autotune_space *space, const autotune_space *declared,
                                     const char *pins) {
    for (size_t i = 0; i < declared->knob_count; i++)
        TRY(copy_knob(space, &declared->knobs[i]));
    for (size_t i = 0; i < declared->constraint_count; i++) {
        TRY(autotune_space_require(space, declared->constraints[i].rule.source));
        TRY(bind_names(space, &space->constraints[i].rule, &space->constraints[i].last_knob));
    }
    for (size_t i = 0; i < declared->filter_count; i++) {
        const filter *each = &declared->filters[i];
        TRY(autotune_space_filter(space, each->name, each->allows, each->user));
    }
    for (size_t i = 0; i < space->knob_count; i++) {
        TRY(interpret_values(&space->knobs[i]));
        if (space->knobs[i].condition.source)
            TRY(bind_condition(space, (int)i));
    }
    space->scope = calloc(declared->knob_count, sizeof *space->scope);
    if (!space->scope)
        return OUT_OF_MEMORY("a space");
    return pins ? apply_pins(space, pins) : AUTOTUNE_OK;
}

autotune_status space_resolve(const autotune_space *declared, const char *pins,
                              autotune_space **resolved) {
    *resolved = NULL;
    TRY(error_raise(&declared->error));
    if (declared->knob_count == 0)
        return INVALID("the space is empty: add a knob with autotune_space_add()");
    autotune_space *space = autotune_space_new();
    if (!space)
        return AUTOTUNE_ERROR_MEMORY;
    autotune_status status = fill_resolved(space, declared, pins);
    if (status == AUTOTUNE_OK)
        *resolved = space;
    else
        autotune_space_free(space);
    return status;
}

/* Moves a value behind the `kept` first choices, unless it is among them, or pinned or banned out.
 */
static void keep_choice(knob *target, int value_index, size_t *kept) {
    int position = knob_find_choice(target, value_index);
    if (position < (int)*kept)
        return;
    target->choices[position] = target->choices[*kept];
    target->choices[(*kept)++] = value_index;
}

static autotune_status keep_shortlist(knob *target, char *list) {
    int baseline = target->choices[0];
    size_t kept = 0;
    while (list) {
        int named = 0;
        TRY(knob_need_value(target, text_next_item(&list), &named));
        keep_choice(target, named, &kept);
    }
    if (kept == 0)
        return AUTOTUNE_OK;
    keep_choice(target, baseline, &kept);
    target->first_choice = baseline;
    target->unlisted_count += target->choice_count - kept;
    target->choice_count = kept;
    target->shortlisted = true;
    return AUTOTUNE_OK;
}

autotune_status knob_shortlist(knob *self, const char *values) {
    char *list = strdup(values);
    autotune_status status = list ? keep_shortlist(self, list) : OUT_OF_MEMORY("a shortlist");
    free(list);
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "shortlist \"%.200s\"", values);
}

void space_set_parts_aside(autotune_space *space) {
    for (knob *each = space->knobs; each < space->knobs + space->knob_count; each++) {
        each->set_aside += each->is_part ? each->choice_count - 1 : 0;
        each->choice_count = each->is_part ? 1 : each->choice_count;
    }
}

void space_widen(autotune_space *space) {
    for (knob *each = space->knobs; each < space->knobs + space->knob_count; each++) {
        each->choice_count += each->set_aside;
        each->set_aside = 0;
        if (each->shortlisted)
            keep_choice(each, each->first_choice, &(size_t){0});
        each->choice_count += each->unlisted_count;
        each->unlisted_count = 0;
        each->shortlisted = false;
    }
}

static json_t *knob_to_json(const knob *self) {
    json_t *values = json_array();
    for (size_t i = 0; i < self->choice_count; i++)
        values = json_push(values, json_string(self->values[self->choices[i]]));
    return json_pack("{ss so ss*}", "name", self->name, "values", values, "when",
                     self->condition.source);
}

json_t *space_to_json(const autotune_space *space) {
    json_t *knobs = json_array();
    json_t *constraints = json_array();
    for (size_t i = 0; i < space->knob_count; i++)
        knobs = json_push(knobs, knob_to_json(&space->knobs[i]));
    for (size_t i = 0; i < space->constraint_count; i++)
        constraints = json_push(constraints, json_string(space->constraints[i].rule.source));
    json_t *filters = json_array();
    for (size_t i = 0; i < space->filter_count; i++)
        filters = json_push(filters, json_string(space->filters[i].name));
    return json_pack("{so so so}", "knobs", knobs, "constraints", constraints, "filters", filters);
}
