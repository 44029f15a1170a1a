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

double statistics_mean(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum / (double)count;
}

double statistics_median(double *values, size_t count) {
    sort(values, count);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

double statistics_trimmed_mean(double *values, size_t count) {
    sort(values, count);
    size_t cut = (count + 2) / 5;
    return statistics_mean(values + cut, count - 2 * cut);
}

/* How far above its usual time a step must be to stand out, given how far the median of some steps
 * is above their fastest. */
static double standing_out(double median_over_fastest) {
    return 1.05 * pow(median_over_fastest, 2.5);
}

static double sort_block(const series *samples, size_t index, double *block) {
    size_t length = samples->block_length;
    memcpy(block, samples->ms + index * length, length * sizeof *block);
    sort(block, length);
    return block[(length - 1) / 2];
}

/* A typical block, sorted, and relative to its median. At each rank, that has the middle of the
 * blocks' times; at the slow ranks, the lower quartile. */
static void typical_block(const series *samples, double *typical) {
    size_t length = samples->block_length;
    size_t count = samples->block_count;
    double by_rank[LONGEST_BLOCK][MOST_BLOCKS];
    for (size_t b = 0; b < count; b++) {
        double block[LONGEST_BLOCK];
        double median = sort_block(samples, b, block);
        for (size_t rank = 0; rank < length; rank++)
            by_rank[rank][b] = block[rank] / median;
    }
    for (size_t rank = 0; rank < length; rank++) {
        sort(by_rank[rank], count);
        typical[rank] = by_rank[rank][rank <= (length - 1) / 2 ? count / 2 : (count - 1) / 4];
    }
}

/* Means waste fewer samples than medians, once each interruption is put back to what is typical. */
void statistics_block_costs(const series *samples, double *costs) {
    double typical[LONGEST_BLOCK] = {1};
    typical_block(samples, typical);
    double margin = standing_out(1 / typical[0]);
    for (size_t b = 0; b < samples->block_count; b++) {
        double block[LONGEST_BLOCK];
        double median = sort_block(samples, b, block);
        for (size_t rank = 0; rank < samples->block_length; rank++)
            if (block[rank] > margin * typical[rank] * median)
                block[rank] = typical[rank] * median;
        costs[b] = statistics_mean(block, samples->block_length);
    }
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

/* Their 20% trimmed mean, with Tukey and McLaughlin's interval. */
comparison statistics_compare_ratios(double *ratios, size_t count, double baseline_ms) {
    sort(ratios, count);

    size_t cut = count / 5;
    size_t kept = count - 2 * cut;
    double centre = statistics_mean(ratios + cut, kept);
    for (size_t i = 0; i < cut; i++) {
        ratios[i] = ratios[cut];
        ratios[count - 1 - i] = ratios[count - 1 - cut];
    }
    double clipped_mean = statistics_mean(ratios, count);
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (ratios[i] - clipped_mean) * (ratios[i] - clipped_mean);
    double error = sqrt(squares / (double)(kept * (kept - 1)));
    /* At 0.975 it covers only 94% of simulated comparisons of 16 to 64 blocks. */
    double margin = error * statistics_t_quantile(0.98, kept - 1);
    return (comparison){baseline_ms, baseline_ms / exp(centre), exp(centre), exp(centre - margin),
                        exp(centre + margin)};
}

comparison statistics_compare(const series *baseline, const series *candidate) {
    size_t count = size_min(baseline->block_count, candidate->block_count);
    double baseline_costs[MOST_BLOCKS];
    double candidate_costs[MOST_BLOCKS];
    double ratios[MOST_BLOCKS];
    statistics_block_costs(baseline, baseline_costs);
    statistics_block_costs(candidate, candidate_costs);
    for (size_t i = 0; i < count; i++)
        ratios[i] = log(baseline_costs[i] / candidate_costs[i]);
    return statistics_compare_ratios(ratios, count, statistics_median(baseline_costs, count));
}
