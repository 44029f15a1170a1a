#include "search/strategy.h"

#include "base/array.h"

#include <stdlib.h>

static const strategy_kind *const stages[] = {&knob_by_knob_strategy, &exhaustive_strategy};

autotune_status history_add(history *self, const int *point, double cost) {
    int *copy = point_new(self->space);
    observation *slot = copy ? ARRAY_PUSH(self->tried, self->count) : NULL;
    if (!slot) {
        free(copy);
        return OUT_OF_MEMORY("the search's history");
    }
    point_copy(self->space, copy, point);
    *slot = (observation){copy, cost};
    return AUTOTUNE_OK;
}

bool history_has(const history *self, const int *point) {
    for (size_t i = 0; i < self->count; i++)
        if (point_equal(self->space, self->tried[i].point, point))
            return true;
    return false;
}

void history_free(history *self) {
    for (size_t i = 0; i < self->count; i++)
        free(self->tried[i].point);
    free(self->tried);
    *self = (history){0};
}

autotune_status strategy_propose(strategy *self, size_t affordable, int *point, bool *found) {
    *found = false;
    for (; self->stage < COUNT_OF(stages); self->stage++) {
        const strategy_kind *kind = stages[self->stage];
        if (!self->state)
            TRY(kind->open(self->past->space, &self->state));
        TRY(kind->propose(self->state, self->past, affordable, point, found));
        if (*found)
            break;
        strategy_close(self);
    }
    return AUTOTUNE_OK;
}

void strategy_close(strategy *self) {
    if (self->state)
        stages[self->stage]->close(self->state);
    self->state = NULL;
}
