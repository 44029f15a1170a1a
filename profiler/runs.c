#include "profiler/runs.h"

#include "base/array.h"
#include "profiler/statistics.h"

#include <math.h>

enum { PARTS = 4, FEWEST_TO_MEASURE = 4 };

static const double assumed_spread = 0.02; /* the standard deviation between runs of one build */

/* Welford's update. */
static void add_sample(run_group *self, double sample) {
    double gap = sample - self->mean;
    self->mean += gap / (double)++self->count;
    self->squares += gap * (sample - self->mean);
}

void runs_add(run_group *self, double *ms, size_t count) {
    for (size_t i = 0; i < count; i++)
        ms[i] = log(ms[i]);
    run_group parts = {0};
    size_t part_count = size_min(PARTS, count);
    for (size_t part = 0; part < part_count; part++) {
        size_t first = part * count / part_count;
        add_sample(&parts, statistics_median(ms + first, (part + 1) * count / part_count - first));
    }
    self->drift += part_count > 1 ? parts.squares / (double)(part_count - 1) : 0;
    add_sample(self, statistics_trimmed_mean(ms, count));
}

double runs_time(const run_group *self) {
    return exp(self->mean);
}

/* Pooled. With under four runs its interval would be too wide to show anything, so the spread is
 * taken to be the usual one, plus the drift that the runs did show. */
static double variance_between_runs(const run_group *before, const run_group *after) {
    size_t count = before->count + after->count;
    double observed = count > 2 ? (before->squares + after->squares) / (double)(count - 2) : 0;
    double drift = (before->drift + after->drift) / (double)count;
    return fmax(observed, count < FEWEST_TO_MEASURE ? assumed_spread * assumed_spread + drift
                                                    : drift / PARTS);
}

run_change runs_compare(const run_group *before, const run_group *after) {
    size_t count = before->count + after->count;
    bool assumed = count < FEWEST_TO_MEASURE;
    double error = sqrt(variance_between_runs(before, after) *
                        (1 / (double)before->count + 1 / (double)after->count));
    double margin = error * (assumed ? 1.96 : statistics_t_quantile(0.975, count - 2));
    double change = after->mean - before->mean;
    return (run_change){exp(change), exp(change - margin), exp(change + margin), assumed};
}

static run_group with_more_runs(const run_group *self, size_t more, double variance) {
    size_t count = self->count + more;
    return (run_group){count, self->mean, variance * (double)(count - 1),
                       self->drift * (double)count / (double)self->count};
}

size_t runs_to_settle(const run_group *before, const run_group *after, size_t most) {
    double variance = variance_between_runs(before, after);
    for (size_t more = 1; more <= most; more++) {
        run_group first = with_more_runs(before, more, variance);
        run_group second = with_more_runs(after, more, variance);
        run_change change = runs_compare(&first, &second);
        if (change.low > 1 || change.high < 1)
            return more;
    }
    return 0;
}
