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

/* Student's interval on the pooled spread. With under four runs that would be too wide to show
 * anything, so the spread is taken to be the usual one, plus the drift that the runs did show. */
run_change runs_compare(const run_group *before, const run_group *after) {
    size_t count = before->count + after->count;
    double observed = count > 2 ? (before->squares + after->squares) / (double)(count - 2) : 0;
    double drift = (before->drift + after->drift) / (double)count;
    bool assumed = count < FEWEST_TO_MEASURE;
    double least = assumed ? assumed_spread * assumed_spread + drift : drift / PARTS;
    double error =
        sqrt(fmax(observed, least) * (1 / (double)before->count + 1 / (double)after->count));
    double margin = error * (assumed ? 1.96 : statistics_t_quantile(0.975, count - 2));
    double change = after->mean - before->mean;
    return (run_change){exp(change), exp(change - margin), exp(change + margin), assumed};
}
