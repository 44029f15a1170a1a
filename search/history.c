#include "search/history.h"

#include "base/array.h"
#include "base/error.h"

#include <math.h>
#include <stdlib.h>

static const double worth_having = 0.99; /* a smaller gain is as likely noise */

autotune_status history_add(history *self, const int *point, double cost) {
    size_t known = point_set_find(&self->points, point);
    if (known != NO_POINT) {
        self->costs[known] = fmin(self->costs[known], cost);
        return AUTOTUNE_OK;
    }
    size_t count = self->points.count;
    double *slot = ARRAY_PUSH(self->costs, count);
    if (!slot)
        return OUT_OF_MEMORY("the search's history");
    *slot = cost;
    return point_set_add(&self->points, point, NULL);
}

void history_clear(history *self) {
    point_set_clear(&self->points);
    free(self->costs);
    self->costs = NULL;
}

size_t history_best(const history *self) {
    size_t best = NO_POINT;
    for (size_t i = 0; i < self->points.count; i++)
        if (self->costs[i] < (best == NO_POINT ? INFINITY : self->costs[best]))
            best = i;
    return best;
}

size_t history_idle_count(const history *self) {
    double to_beat = INFINITY;
    size_t idle = 0;
    for (size_t i = 0; i < self->points.count; i++) {
        idle += !isnan(self->costs[i]);
        if (self->costs[i] < to_beat) {
            to_beat = worth_having * self->costs[i];
            idle = 0;
        }
    }
    return idle;
}

static int cheaper_first(const void *left, const void *right) {
    const ranked *a = left;
    const ranked *b = right;
    if (a->cost != b->cost)
        return a->cost < b->cost ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

autotune_status history_rank(const history *self, ranked **list, size_t *count) {
    ranked *all = malloc((self->points.count + 1) * sizeof *all);
    *list = all;
    *count = 0;
    if (!all)
        return OUT_OF_MEMORY("the search's history");
    for (size_t i = 0; i < self->points.count; i++)
        if (!isnan(self->costs[i]))
            all[(*count)++] = (ranked){.index = i, .cost = self->costs[i]};
    qsort(all, *count, sizeof *all, cheaper_first);
    for (size_t first = 0, end = 0; first < *count; first = end) {
        while (end < *count && all[end].cost == all[first].cost)
            end++;
        for (size_t i = first; i < end; i++)
            all[i].place = (double)(first + end) / (double)(2 * *count);
    }
    return AUTOTUNE_OK;
}
