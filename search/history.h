/* history.h - points and what they cost. */
#ifndef SEARCH_HISTORY_H
#define SEARCH_HISTORY_H

#include "search/point_set.h"

/* Start from {.points.width = the number of knobs}. */
typedef struct history {
    point_set points;
    double *costs; /* INFINITY: it failed, or was wrong. NAN: not known yet */
} history;

/* A point that is there already keeps the lower of its costs. */
autotune_status history_add(history *self, const int *point, double cost);
void history_clear(history *self);

/* The cheapest point that worked, or NO_POINT. */
size_t history_best(const history *self);

/* How many points have been added since the best cost last fell by a gain worth having. */
size_t history_idle_count(const history *self);

typedef struct ranked {
    size_t index;
    double cost;
    double place; /* between 0, the best, and 1. Equal costs share one */
} ranked;

/* The points whose costs are known, cheapest first. Free the list with free(). */
autotune_status history_rank(const history *self, ranked **list, size_t *count);

#endif
