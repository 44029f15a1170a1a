#include "profiler/statistics.h"

#include "base/array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

static void sort(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
}

static double mean(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum / (double)count;
}

double statistics_median(double *values, size_t count) {
    sort(values, count);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double sort_block(const series *samples, size_t index, double *block) {
    size_t length = samples->block_length;
    memcpy(block, samples->ms + index * length, length * sizeof *block);
    sort(block, length);
    return block[(length - 1) / 2];
}

double statistics_block_median(const series *samples, size_t block) {
    double sorted[LONGEST_BLOCK];
    return sort_block(samples, block, sorted);
}

/* The mean of a typical block. At each rank, that has the middle of the blocks' times relative to
 * their medians; at the slow ranks, the lower quartile. */
double statistics_unevenness(const series *samples) {
    size_t length = samples->block_length;
    size_t count = samples->block_count;
    double by_rank[LONGEST_BLOCK][MOST_BLOCKS];
    for (size_t b = 0; b < count; b++) {
        double block[LONGEST_BLOCK];
        double median = sort_block(samples, b, block);
        for (size_t rank = 0; rank < length; rank++)
            by_rank[rank][b] = block[rank] / median;
    }
    double typical[LONGEST_BLOCK];
    for (size_t rank = 0; rank < length; rank++) {
        sort(by_rank[rank], count);
        typical[rank] = by_rank[rank][rank <= (length - 1) / 2 ? count / 2 : count / 4];
    }
    return mean(typical, length);
}

/* Medians shrug off interruptions and follow drift; the unevenness restores what they miss. */
static void block_costs(const series *samples, double *costs) {
    double unevenness = statistics_unevenness(samples);
    for (size_t b = 0; b < samples->block_count; b++)
        costs[b] = unevenness * statistics_block_median(samples, b);
}

/* P(|T| < sqrt(freedom) * tan(angle)), by the finite series for whole degrees of freedom. */
static double t_central_probability(double angle, size_t freedom) {
    size_t odd = freedom % 2;
    double term = odd ? cos(angle) : 1;
    double sum = 0;
    for (size_t power = odd; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cos(angle) * cos(angle) * (double)(power + 1) / (double)(power + 2);
    }
    return odd ? (angle + sin(angle) * sum) * M_2_PI : sin(angle) * sum;
}

double statistics_t_quantile(double probability, size_t freedom) {
    double low = 0;
    double high = M_PI_2;
    for (int i = 0; i < 50; i++) {
        double middle = (low + high) / 2;
        if (t_central_probability(middle, freedom) < 2 * probability - 1)
            low = middle;
        else
            high = middle;
    }
    return sqrt((double)freedom) * tan(low);
}

/* The 20% trimmed mean of the paired log ratios, with Tukey and McLaughlin's interval. */
comparison statistics_compare(const series *baseline, const series *candidate) {
    size_t count = size_min(baseline->block_count, candidate->block_count);
    double baseline_costs[MOST_BLOCKS];
    double candidate_costs[MOST_BLOCKS];
    double ratios[MOST_BLOCKS];
    block_costs(baseline, baseline_costs);
    block_costs(candidate, candidate_costs);
    for (size_t i = 0; i < count; i++)
        ratios[i] = log(baseline_costs[i] / candidate_costs[i]);
    sort(ratios, count);

    size_t cut = count / 5;
    size_t kept = count - 2 * cut;
    double centre = mean(ratios + cut, kept);
    for (size_t i = 0; i < cut; i++) {
        ratios[i] = ratios[cut];
        ratios[count - 1 - i] = ratios[count - 1 - cut];
    }
    double clipped_mean = mean(ratios, count);
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (ratios[i] - clipped_mean) * (ratios[i] - clipped_mean);
    double error = sqrt(squares / (double)(kept * (kept - 1)));
    double margin = error * statistics_t_quantile(0.975, kept - 1);

    comparison result = {
        .baseline_ms = statistics_median(baseline_costs, count),
        .speedup = exp(centre),
        .low = exp(centre - margin),
        .high = exp(centre + margin),
        .assured = exp(centre - error * statistics_t_quantile(0.998, kept - 1)),
    };
    result.candidate_ms = result.baseline_ms / result.speedup;
    return result;
}
