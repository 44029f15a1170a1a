/* exhaustive.c - every valid point, in order. */
#include "search/strategy.h"

static autotune_status propose(strategy *self, void *state, int *point, bool *found) {
    (void)state;
    return strategy_next_in_order(self, point, found);
}

const strategy_kind exhaustive_strategy = {.name = "exhaustive", .propose = propose};
