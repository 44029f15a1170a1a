/* runs.h - comparing step times from different processes. They could not take turns, so each whole
 * run is one sample. docs/autotune-db.md explains. */
#ifndef PROFILER_RUNS_H
#define PROFILER_RUNS_H

#include <stdbool.h>
#include <stddef.h>

/* The runs of one build. Start from {0}. */
typedef struct run_group {
    size_t count;
    double mean, squares; /* of the logarithms of their times; the squares are about the mean */
    double drift;         /* the sum of each run's variance from one quarter of it to the next */
} run_group;

/* Adds a run from its rounds' times, in order, which it overwrites. There is at least one. */
void runs_add(run_group *self, double *ms, size_t count);
double runs_time(const run_group *self);

typedef struct run_change {
    double ratio, low, high; /* of the times, after over before, with its 95% interval */
    bool assumed;            /* there were too few runs to measure their spread */
} run_change;

/* Each group has a run. */
run_change runs_compare(const run_group *before, const run_group *after);

/* How many more runs in each group would leave 1 out of the interval, if the change and the spread
 * stay as they are. 0 if more than `most` would be needed. */
size_t runs_to_settle(const run_group *before, const run_group *after, size_t most);

#endif
