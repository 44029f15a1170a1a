/* strategy.h - which point to try next. A strategy sees only the history, never a clock. */
#ifndef SEARCH_STRATEGY_H
#define SEARCH_STRATEGY_H

#include "search/point.h"

typedef struct observation {
    int *point;
    double cost; /* INFINITY: it failed, or was wrong */
} observation;

/* What has been tried, the baseline first. */
typedef struct history {
    const autotune_space *space;
    observation *tried;
    size_t count;
} history;

autotune_status history_add(history *self, const int *point, double cost);
bool history_has(const history *self, const int *point);
void history_free(history *self);

typedef struct strategy_kind {
    autotune_status (*open)(const autotune_space *space, void **state);
    /* Writes a valid point that has not been tried, if it has one left. `affordable` is about how
     * many more trials the budget allows. */
    autotune_status (*propose)(void *state, const history *past, size_t affordable, int *point,
                               bool *found);
    void (*close)(void *state);
} strategy_kind;

extern const strategy_kind knob_by_knob_strategy, exhaustive_strategy;

/* The default: knob by knob, which finds most of the gain early, and then every other point if
 * they all fit the budget. */
typedef struct strategy {
    const history *past;
    size_t stage;
    void *state;
} strategy;

autotune_status strategy_propose(strategy *self, size_t affordable, int *point, bool *found);
void strategy_close(strategy *self);

#endif
