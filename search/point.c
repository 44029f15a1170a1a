#include "search/point.h"

#include "base/text.h"
#include "search/config.h"

#include <stdlib.h>
#include <string.h>

enum { SATISFYING_EFFORT = 200000 }; /* a fraction of a second */

int *point_new(const autotune_space *space) {
    int *point = calloc(space->knob_count, sizeof *point);
    if (point)
        point_clear(space, point);
    else
        autotune_set_error("out of memory for a configuration");
    return point;
}

void point_clear(const autotune_space *space, int *point) {
    for (size_t k = 0; k < space->knob_count; k++)
        point[k] = POINT_ABSENT;
}

void point_copy(const autotune_space *space, int *to, const int *from) {
    memcpy(to, from, space->knob_count * sizeof *to);
}

static autotune_status blame_rule(const autotune_space *space, const expression *rule,
                                  const int *point, autotune_status status) {
    char where[256] = "";
    for (size_t k = 0; k < space->knob_count; k++) {
        bool named = false;
        for (size_t i = 0; i < rule->node_count; i++)
            named |= rule->nodes[i].kind == NODE_NAME && rule->nodes[i].knob == (int)k;
        if (named)
            text_append(where, sizeof where, "%s%s=%s", *where ? " " : ", at ",
                        space->knobs[k].name, space->knobs[k].values[point[k]]);
    }
    return space_blame(FAIL(status, "%s%s", autotune_last_error(), where), rule->source);
}

autotune_status point_blame(const autotune_space *space, const int *point, breach broken,
                            autotune_status status) {
    if (broken.rule)
        return blame_rule(space, broken.rule, point, status);
    return broken.filter ? FAIL_WITHIN(status, "filter '%.200s'", broken.filter->name) : status;
}

/* A rule about an absent knob holds. */
static autotune_status holds_at(const autotune_space *space, const expression *rule,
                                const int *point, bool *holds) {
    *holds = true;
    if (!rule->source)
        return AUTOTUNE_OK;
    for (const expression_node *node = rule->nodes; node < rule->nodes + rule->node_count; node++) {
        if (node->kind != NODE_NAME)
            continue;
        if (point[node->knob] == POINT_ABSENT)
            return AUTOTUNE_OK;
        space->scope[node->knob] = space->knobs[node->knob].meanings[point[node->knob]];
    }
    autotune_status status = expression_holds(rule, space->scope, holds);
    return status == AUTOTUNE_OK ? status : blame_rule(space, rule, point, status);
}

autotune_status point_has_knob(const autotune_space *space, const int *point, size_t knob_index,
                               bool *present) {
    const knob *asked = &space->knobs[knob_index];
    if (!asked->shares_condition)
        return holds_at(space, &asked->condition, point, present);
    *present = point[knob_index - 1] != POINT_ABSENT;
    return AUTOTUNE_OK;
}

static breach judge_whole(const autotune_space *space, const int *point) {
    const autotune_config config = {.space = space, .point = point};
    for (size_t i = 0; i < space->filter_count; i++)
        if (!space->filters[i].allows(space->filters[i].user, &config))
            return (breach){.found = true, .filter = &space->filters[i]};
    return (breach){.found = space->listed && !point_set_has(space->listed, point)};
}

/* A constraint is judged at its last knob, so those that end earlier can guard it. */
autotune_status point_judge_knob(const autotune_space *space, const int *point, size_t knob_index,
                                 breach *broken) {
    *broken = (breach){0};
    for (size_t i = 0; i < space->constraint_count && !broken->found; i++) {
        bool holds = true;
        if (space->constraints[i].last_knob == (int)knob_index)
            TRY(holds_at(space, &space->constraints[i].rule, point, &holds));
        if (!holds)
            *broken = (breach){.found = true, .rule = &space->constraints[i].rule};
    }
    if (!broken->found && knob_index + 1 == space->knob_count)
        *broken = judge_whole(space, point);
    return AUTOTUNE_OK;
}

autotune_status point_settle(const autotune_space *space, int *point, breach *broken) {
    *broken = (breach){0};
    for (size_t k = 0; k < space->knob_count && !broken->found; k++) {
        bool present = true;
        TRY(point_has_knob(space, point, k, &present));
        if (!present)
            point[k] = POINT_ABSENT;
        else if (point[k] == POINT_ABSENT)
            point[k] = space->knobs[k].choices[0];
        TRY(point_judge_knob(space, point, k, broken));
    }
    return AUTOTUNE_OK;
}

/* Tries each choice of the knobs that a rule names, from its node `first` on. */
static autotune_status satisfy(const autotune_space *space, const expression *rule, size_t first,
                               int *point, size_t *effort, bool *possible) {
    while (first < rule->node_count &&
           (rule->nodes[first].kind != NODE_NAME || point[rule->nodes[first].knob] != POINT_ABSENT))
        first++;
    if (first == rule->node_count) {
        *possible = --*effort == 0;
        return *possible ? AUTOTUNE_OK : holds_at(space, rule, point, possible);
    }
    int k = rule->nodes[first].knob;
    for (size_t c = 0; c < space->knobs[k].choice_count && !*possible; c++) {
        point[k] = space->knobs[k].choices[c];
        TRY(satisfy(space, rule, first + 1, point, effort, possible));
    }
    point[k] = POINT_ABSENT;
    return AUTOTUNE_OK;
}

autotune_status point_can_hold(const autotune_space *space, size_t knob_index, bool *possible) {
    int *point = point_new(space);
    if (!point)
        return AUTOTUNE_ERROR_MEMORY;
    size_t effort = SATISFYING_EFFORT;
    *possible = false;
    autotune_status status =
        satisfy(space, &space->knobs[knob_index].condition, 0, point, &effort, possible);
    free(point);
    return status;
}

json_t *point_to_json(const autotune_space *space, const int *point) {
    json_t *config = json_object();
    for (size_t k = 0; k < space->knob_count; k++)
        if (point[k] != POINT_ABSENT)
            config = json_put(config, space->knobs[k].name,
                              json_string(space->knobs[k].values[point[k]]));
    return config;
}

void point_borrow(const autotune_space *space, const json_t *config, int *point) {
    for (size_t k = 0; k < space->knob_count; k++) {
        const knob *at = &space->knobs[k];
        int named = knob_find_value(at, json_text_at(config, at->name));
        point[k] = knob_find_choice(at, named) < 0 ? POINT_ABSENT : named;
    }
}

bool point_from_json(const autotune_space *space, const json_t *config, int *point) {
    size_t present_count = 0;
    point_borrow(space, config, point);
    for (size_t k = 0; k < space->knob_count; k++) {
        bool present = true;
        breach broken;
        if (point_has_knob(space, point, k, &present) != AUTOTUNE_OK ||
            present != (point[k] != POINT_ABSENT) ||
            point_judge_knob(space, point, k, &broken) != AUTOTUNE_OK || broken.found)
            return false;
        present_count += present;
    }
    return present_count == json_object_size(config);
}
