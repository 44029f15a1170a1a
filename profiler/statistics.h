/* statistics.h - means, medians and intervals of noisy step times. */
#ifndef PROFILER_STATISTICS_H
#define PROFILER_STATISTICS_H

#include <stddef.h>

enum { MOST_BLOCKS = 128, LONGEST_BLOCK = 8 };

/* Step times in milliseconds: blocks of consecutive steps, one after another. */
typedef struct series {
    double ms[MOST_BLOCKS * LONGEST_BLOCK];
    size_t block_length, block_count;
} series;

double statistics_mean(const double *values, size_t count);

/* Both sort `values`, of which there is at least one. The trimmed mean leaves out a fifth at each
 * end. */
double statistics_median(double *values, size_t count);
double statistics_trimmed_mean(double *values, size_t count);

/* The cost of a step in a long run, as each block has it. A slow step that comes back in nearly
 * every block counts; one that does not is an interruption. */
void statistics_block_costs(const series *samples, double *costs);

typedef struct comparison {
    double baseline_ms, candidate_ms;
    double speedup, low, high; /* with its 95% interval */
} comparison;

/* From the logarithms of two or more ratios, the baseline's time over the candidate's, which it
 * overwrites. */
comparison statistics_compare_ratios(double *ratios, size_t count, double baseline_ms);

/* Compares series whose blocks were taken in turns. Each has at least two blocks. */
comparison statistics_compare(const series *baseline, const series *candidate);

/* The value that Student's t stays below with a probability over one half. */
double statistics_t_quantile(double probability, size_t freedom);

#endif
