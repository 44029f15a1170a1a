/* knob_by_knob.c - tries each value of one knob at a time from the best point so far, and goes
 * round until no single change helps. */
#include "search/strategy.h"

#include <stdlib.h>

/* A smaller gain is as likely noise, and each move makes all neighbours new again. */
static const double worth_moving = 0.99;

typedef struct descent {
    size_t centre; /* in the history */
    size_t knob, choice;
} descent;

static autotune_status descent_open(const autotune_space *space, void **state) {
    (void)space;
    *state = calloc(1, sizeof(descent));
    return *state ? AUTOTUNE_OK : OUT_OF_MEMORY("a strategy");
}

static void follow_best(descent *self, const history *past) {
    size_t best = self->centre;
    for (size_t i = 0; i < past->count; i++)
        if (past->tried[i].cost < past->tried[best].cost)
            best = i;
    if (past->tried[best].cost < worth_moving * past->tried[self->centre].cost)
        self->centre = best;
}

static autotune_status change_knob(const autotune_space *space, const int *from, size_t knob_index,
                                   int value_index, int *point, const constraint **broken) {
    point_copy(space, point, from);
    point[knob_index] = value_index;
    return point_settle(space, point, broken);
}

/* A value that a constraint forbids here may be allowed if one other knob in it gives way.
 * Without this, knobs that must move together would never move. */
static autotune_status make_way(const autotune_space *space, size_t moved, int *point,
                                const constraint **broken) {
    const expression *rule = &(*broken)->rule;
    int *wanted = point_new(space);
    if (!wanted)
        return AUTOTUNE_ERROR_MEMORY;
    point_copy(space, wanted, point);
    autotune_status status = AUTOTUNE_OK;
    for (size_t n = 0; n < rule->node_count; n++) {
        size_t k = (size_t)rule->nodes[n].knob;
        if (rule->nodes[n].kind != NODE_NAME || k == moved)
            continue;
        for (size_t c = 0; c < space->knobs[k].choice_count && *broken && !status; c++)
            status = change_knob(space, wanted, k, space->knobs[k].choices[c], point, broken);
    }
    free(wanted);
    return status;
}

static autotune_status next_value(descent *self, const history *past, int *point, bool *found) {
    const autotune_space *space = past->space;
    const knob *turned = &space->knobs[self->knob];
    const int *centre = past->tried[self->centre].point;
    while (!*found && centre[self->knob] != POINT_ABSENT && self->choice < turned->choice_count) {
        const constraint *broken = NULL;
        TRY(change_knob(space, centre, self->knob, turned->choices[self->choice++], point,
                        &broken));
        if (broken)
            TRY(make_way(space, self->knob, point, &broken));
        *found = !broken && !history_has(past, point);
    }
    return AUTOTUNE_OK;
}

static autotune_status descent_propose(void *state, const history *past, size_t affordable,
                                       int *point, bool *found) {
    (void)affordable;
    descent *self = state;
    *found = false;
    for (size_t idle = 0; idle <= past->space->knob_count; idle++) {
        if (self->choice == 0)
            follow_best(self, past);
        TRY(next_value(self, past, point, found));
        if (*found)
            break;
        self->knob = (self->knob + 1) % past->space->knob_count;
        self->choice = 0;
    }
    return AUTOTUNE_OK;
}

const strategy_kind knob_by_knob_strategy = {descent_open, descent_propose, free};
