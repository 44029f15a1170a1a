/* random.c - valid points at random, none twice. */
#include "search/strategy.h"

static autotune_status propose(strategy *self, void *state, int *point, bool *found) {
    (void)state;
    return strategy_draw(self, point, found);
}

const strategy_kind random_strategy = {.name = "random", .propose = propose};
