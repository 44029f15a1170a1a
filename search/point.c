#include "search/point.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* Each takes a fraction of a second. */
enum { COUNTING_EFFORT = 200000, FINDING_EFFORT = 2000000 };

int *point_new(const autotune_space *space) {
    int *point = calloc(space->knob_count, sizeof *point);
    if (!point)
        autotune_set_error("out of memory for a configuration");
    for (size_t k = 0; point && k < space->knob_count; k++)
        point[k] = POINT_ABSENT;
    return point;
}

void point_copy(const autotune_space *space, int *to, const int *from) {
    memcpy(to, from, space->knob_count * sizeof *to);
}

bool point_equal(const autotune_space *space, const int *a, const int *b) {
    return memcmp(a, b, space->knob_count * sizeof *a) == 0;
}

static autotune_status blame_point(const autotune_space *space, const expression *rule,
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
    return status == AUTOTUNE_OK ? status : blame_point(space, rule, point, status);
}

/* Judges the constraints that end at one knob. Those that end earlier can guard them. */
static autotune_status find_broken(const autotune_space *space, const int *point, size_t last_knob,
                                   const constraint **broken) {
    *broken = NULL;
    for (size_t i = 0; i < space->constraint_count && !*broken; i++) {
        bool holds = true;
        if (space->constraints[i].last_knob == (int)last_knob)
            TRY(holds_at(space, &space->constraints[i].rule, point, &holds));
        if (!holds)
            *broken = &space->constraints[i];
    }
    return AUTOTUNE_OK;
}

autotune_status point_settle(const autotune_space *space, int *point, const constraint **broken) {
    *broken = NULL;
    for (size_t k = 0; k < space->knob_count && !*broken; k++) {
        bool present = true;
        TRY(holds_at(space, &space->knobs[k].condition, point, &present));
        if (!present)
            point[k] = POINT_ABSENT;
        else if (point[k] == POINT_ABSENT)
            point[k] = space->knobs[k].choices[0];
        TRY(find_broken(space, point, k, broken));
    }
    return AUTOTUNE_OK;
}

static autotune_status replace_broken_baseline(point_walk *walk, const constraint *broken,
                                               int *point) {
    bool found = false;
    TRY(point_walk_next(walk, &found));
    if (found && walk->space->pinned) {
        point_copy(walk->space, point, walk->point);
        return AUTOTUNE_OK;
    }
    const char *problem = "the baseline, which is the first value of each knob, breaks it";
    if (walk->finished)
        problem = walk->space->pinned ? "the space is empty: no configuration meets all the "
                                        "constraints and pins"
                                      : "the space is empty: no configuration meets all the "
                                        "constraints";
    return blame_point(walk->space, &broken->rule, point, INVALID("%s", problem));
}

autotune_status point_baseline(const autotune_space *space, int *point) {
    for (size_t k = 0; k < space->knob_count; k++)
        point[k] = POINT_ABSENT;
    const constraint *broken = NULL;
    TRY(point_settle(space, point, &broken));
    if (!broken)
        return AUTOTUNE_OK;
    point_walk walk;
    autotune_status status = point_walk_start(&walk, space, FINDING_EFFORT);
    if (status == AUTOTUNE_OK)
        status = replace_broken_baseline(&walk, broken, point);
    point_walk_free(&walk);
    return status;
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
    size_t effort = COUNTING_EFFORT;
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

bool point_from_json(const autotune_space *space, const json_t *config, int *point) {
    size_t present_count = 0;
    for (size_t k = 0; k < space->knob_count; k++) {
        const knob *at = &space->knobs[k];
        bool present = true;
        const constraint *broken = NULL;
        if (holds_at(space, &at->condition, point, &present) != AUTOTUNE_OK)
            return false;
        point[k] = present ? knob_find_value(at, json_text_at(config, at->name)) : POINT_ABSENT;
        if ((present && knob_find_choice(at, point[k]) < 0) ||
            find_broken(space, point, k, &broken) != AUTOTUNE_OK || broken)
            return false;
        present_count += present;
    }
    return present_count == json_object_size(config);
}

autotune_status point_walk_start(point_walk *walk, const autotune_space *space, size_t effort) {
    *walk = (point_walk){.space = space, .effort_left = effort};
    walk->point = point_new(space);
    walk->positions = calloc(space->knob_count, sizeof *walk->positions);
    return walk->point && walk->positions ? AUTOTUNE_OK : OUT_OF_MEMORY("a configuration");
}

autotune_status point_walk_next(point_walk *walk, bool *found) {
    const autotune_space *space = walk->space;
    size_t k = walk->started ? space->knob_count - 1 : 0;
    walk->started = true;
    *found = false;
    for (; !*found && !walk->finished && walk->effort_left; walk->effort_left--) {
        const knob *at = &space->knobs[k];
        bool present = true;
        TRY(holds_at(space, &at->condition, walk->point, &present));
        if ((size_t)walk->positions[k] == (present ? at->choice_count : 1)) {
            walk->positions[k] = 0;
            walk->finished = k-- == 0;
            continue;
        }
        walk->point[k] = present ? at->choices[walk->positions[k]] : POINT_ABSENT;
        walk->positions[k]++;
        const constraint *broken = NULL;
        TRY(find_broken(space, walk->point, k, &broken));
        if (!broken)
            *found = ++k == space->knob_count;
    }
    return AUTOTUNE_OK;
}

void point_walk_free(point_walk *walk) {
    free(walk->point);
    free(walk->positions);
    *walk = (point_walk){0};
}

autotune_status point_count(const autotune_space *space, size_t *count) {
    point_walk walk;
    autotune_status status = point_walk_start(&walk, space, COUNTING_EFFORT);
    *count = 0;
    for (bool found = true; found && status == AUTOTUNE_OK; *count += found)
        status = point_walk_next(&walk, &found);
    if (!walk.finished)
        *count = SIZE_MAX;
    point_walk_free(&walk);
    return status;
}
