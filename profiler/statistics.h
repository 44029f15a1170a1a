/* statistics.h - from noisy step times to a cost, and from two costs to a verdict. */
#ifndef PROFILER_STATISTICS_H
#define PROFILER_STATISTICS_H

#include <stddef.h>

enum { MOST_BLOCKS = 64, LONGEST_BLOCK = 8 };

/* Step times in milliseconds: blocks of consecutive steps, one after another. */
typedef struct series {
    double ms[MOST_BLOCKS * LONGEST_BLOCK];
    size_t block_length, block_count;
} series;

/* Sorts `values`, of which there is at least one. */
double statistics_median(double *values, size_t count);

/* The lower of the middle two, for an even length: noise only ever adds time. */
double statistics_block_median(const series *samples, size_t block);

/* The cost of a step in a long run, over a block's median. A slow step that comes back in nearly
 * every block counts; one that does not is an interruption. */
double statistics_unevenness(const series *samples);

typedef struct comparison {
    double baseline_ms, candidate_ms;
    double speedup, low, high; /* with its 95% interval */
    double assured;            /* the speedup is above this in 998 of 1000 comparisons */
} comparison;

/* Compares series whose blocks were taken in turns. Each has at least two blocks. */
comparison statistics_compare(const series *baseline, const series *candidate);

/* The value that Student's t stays below with a probability over one half. */
double statistics_t_quantile(double probability, size_t freedom);

#endif
