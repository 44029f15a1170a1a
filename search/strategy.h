/* strategy.h - which point to try next. A strategy sees only costs, never a clock. */
#ifndef SEARCH_STRATEGY_H
#define SEARCH_STRATEGY_H

#include "search/priors.h"
#include "search/walk.h"

typedef struct strategy strategy;

typedef struct strategy_kind {
    const char *name;
    /* Optional. Called before the first proposal, with the priors digested. */
    autotune_status (*open)(const strategy *self, void **state);
    /* Writes a valid point that has not been tried. If it finds none, any other is taken. */
    autotune_status (*propose)(strategy *self, void *state, int *point, bool *found);
    void (*close)(void *state); /* optional; also called after a failed `open` */
} strategy_kind;

extern const strategy_kind automatic_strategy, exhaustive_strategy, random_strategy, local_strategy,
    genetic_strategy, surrogate_strategy;

/* The caller adds `priors` before the first proposal, and each point that it tries to `past`. */
struct strategy {
    const strategy_kind *kind;
    const autotune_space *space;
    history past;
    priors priors;
    random_stream random;
    size_t size;       /* of the space, or SIZE_MAX */
    size_t affordable; /* about how many more trials the budget allows; the caller keeps it */
    walk in_order, at_random;
    bool started;
    bool converged; /* set by a kind that has nothing left to propose but guesses */
    void *state;
};

/* NULL names the default. The error lists the names. */
autotune_status strategy_find(const char *name, const strategy_kind **kind);

/* The space must outlive the strategy, and keep its choices. Close it in any case. */
autotune_status strategy_open(strategy *self, const strategy_kind *kind,
                              const autotune_space *space, uint64_t seed);
void strategy_close(strategy *self);

/* Not `found`: no untried point is left. It may find, on the way, that the search has stalled. */
autotune_status strategy_propose(strategy *self, int *point, bool *found);

/* Whether the budget covers every untried point. */
bool strategy_fits_budget(const strategy *self);

/* Whether more search is unlikely to pay. Never in a space that is being tried whole. */
bool strategy_has_stalled(const strategy *self);

/* For the kinds: an untried point, at random or the next in order. */
autotune_status strategy_draw(strategy *self, int *point, bool *found);
autotune_status strategy_next_in_order(strategy *self, int *point, bool *found);

static inline bool strategy_has_tried(const strategy *self, const int *point) {
    return point_set_has(&self->past.points, point);
}

#endif
