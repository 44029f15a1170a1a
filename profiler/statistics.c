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

double statistics_trimmed_mean(double *values, size_t count) {
    sort(values, count);
    size_t cut = (count + 2) / 5;
    return mean(values + cut, count - 2 * cut);
}

/* How far above its usual time a step must be to stand out, given how far the median of some steps
 * is above their fastest. */
static double standing_out(double median_over_fastest) {
    return 1.05 * pow(median_over_fastest, 2.5);
}

static double slowest(const double *ms, size_t count) {
    double most = 0;
    for (size_t i = 0; i < count; i++)
        most = fmax(most, ms[i]);
    return most;
}

size_t statistics_warm_up(const double *ms, size_t count) {
    size_t half = count / 2;
    double late[LONG_LOOK];
    memcpy(late, ms + half, (count - half) * sizeof *late);
    double level = statistics_median(late, count - half);
    double margin = standing_out(late[(count - half - 1) / 2] / late[(count - half) / 8]);
    size_t warm_up = 0;
    while (warm_up < half && ms[warm_up] > margin * level)
        warm_up++;
    if (count < LONG_LOOK)
        return warm_up;
    /* An early step that is slower than any that recurs, as when the third captures a graph. */
    double recurring =
        fmin(slowest(ms + half, LONGEST_BLOCK), slowest(ms + half + LONGEST_BLOCK, LONGEST_BLOCK));
    for (size_t i = warm_up; i < half; i++)
        if (ms[i] > margin * recurring)
            warm_up = i + 1;
    return warm_up;
}

static double mismatch(const double *ms, size_t count, size_t shift) {
    double sum = 0;
    for (size_t i = shift; i < count; i++)
        sum += fabs(log(ms[i] / ms[i - shift]));
    return sum / (double)(count - shift);
}

/* Every period up to LONGEST_BLOCK divides a length above half of that. */
size_t statistics_block_length(const double *ms, size_t count) {
    size_t best = LONGEST_BLOCK;
    double to_beat = 0.7 * mismatch(ms, count, best) - 1e-3;
    for (size_t length = LONGEST_BLOCK - 1; length > LONGEST_BLOCK / 2; length--) {
        if (mismatch(ms, count, length) < to_beat) {
            to_beat = mismatch(ms, count, length);
            best = length;
        }
    }
    return best;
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
    for (size_t rank = 1; samples->even && rank < samples->block_length; rank++)
        if (typical[rank] > margin)
            typical[rank] = typical[rank - 1];
    for (size_t b = 0; b < samples->block_count; b++) {
        double block[LONGEST_BLOCK];
        double median = sort_block(samples, b, block);
        for (size_t rank = 0; rank < samples->block_length; rank++)
            if (block[rank] > margin * typical[rank] * median)
                block[rank] = typical[rank] * median;
        costs[b] = mean(block, samples->block_length);
    }
}

double statistics_unevenness(const series *samples) {
    double typical[LONGEST_BLOCK];
    typical_block(samples, typical);
    return mean(typical, samples->block_length);
}

double statistics_jitter(const series *samples) {
    /* For normal noise and each block length: the deviations from the fastest to the median. */
    static const double gaps[LONGEST_BLOCK + 1] = {1, 1, 1, 0.85, 0.73, 1.16, 1.07, 1.35, 1.27};
    double typical[LONGEST_BLOCK] = {1};
    typical_block(samples, typical);
    return fabs(log(typical[0])) / gaps[samples->block_length];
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
    statistics_block_costs(baseline, baseline_costs);
    statistics_block_costs(candidate, candidate_costs);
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
    /* At 0.975 it covers only 94% of simulated comparisons of 16 to 64 blocks. */
    double margin = error * statistics_t_quantile(0.98, kept - 1);

    /* A long series may have been looked at several times on the way, and a short one has not. */
    double certainty = count < 8 ? 0.996 : 0.999;

    comparison result = {
        .baseline_ms = statistics_median(baseline_costs, count),
        .speedup = exp(centre),
        .low = exp(centre - margin),
        .high = exp(centre + margin),
        .assured = exp(centre - error * statistics_t_quantile(certainty, kept - 1)),
    };
    result.candidate_ms = result.baseline_ms / result.speedup;
    return result;
}
