/* statistics.h - from noisy step times to a cost, and from two costs to a verdict.
 * docs/measurement.md explains. */
#ifndef PROFILER_STATISTICS_H
#define PROFILER_STATISTICS_H

#include <stdbool.h>
#include <stddef.h>

enum { MOST_BLOCKS = 128, LONGEST_BLOCK = 8, LONG_LOOK = 4 * LONGEST_BLOCK };

/* Step times in milliseconds: blocks of consecutive steps, one after another. */
typedef struct series {
    double ms[MOST_BLOCKS * LONGEST_BLOCK];
    size_t block_length, block_count;
    bool even; /* nothing recurs, so every slow step is an interruption */
} series;

/* Both sort `values`, of which there is at least one. The trimmed mean leaves out a fifth at each
 * end. */
double statistics_median(double *values, size_t count);
double statistics_trimmed_mean(double *values, size_t count);

/* How many of up to LONG_LOOK consecutive steps came before the times settled. */
size_t statistics_warm_up(const double *ms, size_t count);

/* The block length that holds whole periods of whatever recurs in these consecutive steps, of which
 * there are over LONGEST_BLOCK. */
size_t statistics_block_length(const double *ms, size_t count);

/* The lower of the middle two, for an even length: noise only ever adds time. */
double statistics_block_median(const series *samples, size_t block);

/* The cost of a step in a long run, as each block has it. A slow step that comes back in nearly
 * every block counts; one that does not is an interruption. */
void statistics_block_costs(const series *samples, double *costs);

/* That cost over a block's median, going by the samples alone, and not by `even`. */
double statistics_unevenness(const series *samples);

/* The standard deviation of a step's time, as a share of it, from the faster steps alone. */
double statistics_jitter(const series *samples);

typedef struct comparison {
    double baseline_ms, candidate_ms;
    double speedup, low, high; /* with its 95% interval */
    double assured;            /* the speedup is above this in at least 996 of 1000 comparisons */
} comparison;

/* Compares series whose blocks were taken in turns. Each has at least two blocks. */
comparison statistics_compare(const series *baseline, const series *candidate);

/* The value that Student's t stays below with a probability over one half. */
double statistics_t_quantile(double probability, size_t freedom);

#endif
