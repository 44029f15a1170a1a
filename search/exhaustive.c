/* exhaustive.c - every valid point, provided that the budget covers them all. */
#include "search/strategy.h"

#include <stdlib.h>

typedef struct sweep {
    point_walk walk;
    size_t size;
} sweep;

static void sweep_close(void *state) {
    point_walk_free(&((sweep *)state)->walk);
    free(state);
}

static autotune_status sweep_open(const autotune_space *space, void **state) {
    sweep *self = calloc(1, sizeof *self);
    *state = self;
    if (!self)
        return OUT_OF_MEMORY("a strategy");
    TRY(point_count(space, &self->size));
    return point_walk_start(&self->walk, space, SIZE_MAX);
}

static autotune_status sweep_propose(void *state, const history *past, size_t affordable,
                                     int *point, bool *found) {
    sweep *self = state;
    *found = false;
    if (!self->walk.started && self->size > past->count && self->size - past->count > affordable)
        return AUTOTUNE_OK;
    do
        TRY(point_walk_next(&self->walk, found));
    while (*found && history_has(past, self->walk.point));
    if (*found)
        point_copy(past->space, point, self->walk.point);
    return AUTOTUNE_OK;
}

const strategy_kind exhaustive_strategy = {sweep_open, sweep_propose, sweep_close};
