/* local.c - a descent from the best point so far, and then others from random points. */
#include "search/descent.h"

#include <stdlib.h>

static autotune_status local_open(const strategy *self, void **state) {
    *state = calloc(1, sizeof(descent));
    return *state ? descent_open(*state, self->space, NULL) : OUT_OF_MEMORY("a strategy");
}

static void local_close(void *state) {
    descent_close(state);
    free(state);
}

static autotune_status propose(strategy *self, void *state, int *point, bool *found) {
    TRY(descent_propose(state, self, point, found));
    if (*found)
        return AUTOTUNE_OK;
    descent_restart(state, &self->past);
    return strategy_draw(self, point, found);
}

const strategy_kind local_strategy = {"local", local_open, propose, local_close};
