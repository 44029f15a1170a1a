#include "tuner/plan/blocks.h"

#include "base/array.h"
#include "profiler/statistics.h"

#include <math.h>
#include <string.h>

enum {
    LONGEST_PERIOD = 8,
    WINDOW = 64,        /* steps: the most that one statistic looks at */
    TELLING_BLOCKS = 12 /* after which a trial's short blocks change nothing of its shape */
};

static const double assumed_jitter = 0.02;

double blocks_margin(const ledger *book) {
    return exp(0.005 + 2.5 * book->jitter);
}

/* Each step is set against the nearer of the two before it, so that what alternates is no jitter.
 */
static void measure_jitter(ledger *book) {
    static const double median_gap = 0.55; /* of normal noise, in standard deviations */
    double gaps[WINDOW];
    size_t count = 0;
    for (size_t b = book->block_count; b-- > 0 && b + WINDOW >= book->block_count;) {
        const double *ms = book->ms + book->blocks[b].first;
        size_t warm_up = book->trials[book->blocks[b].trial].estimate.warm_up;
        for (size_t i = book->blocks[b].count; i-- > warm_up + 2 && count < WINDOW;)
            gaps[count++] = fmin(fabs(log(ms[i] / ms[i - 1])), fabs(log(ms[i] / ms[i - 2])));
    }
    book->jitter = count >= LONGEST_PERIOD     ? statistics_median(gaps, count) / median_gap
                   : book->step_count > WINDOW ? book->jitter
                                               : assumed_jitter;
}

/* Noise only ever adds time, so of two in the middle it is the lower. */
static double quantile(const double *ms, size_t count, double share) {
    double sorted[WINDOW];
    size_t kept = size_min(count, WINDOW);
    memcpy(sorted, ms + count - kept, kept * sizeof *ms);
    statistics_median(sorted, kept);
    return sorted[(size_t)(share * (double)(kept - 1))];
}

/* The most first steps that are all slower than those that follow. */
static size_t slow_first_steps(const ledger *book, const block *of) {
    const double *ms = book->ms + of->first;
    double fastest = INFINITY;
    size_t count = 0;
    for (size_t steps = 1; steps < size_min(of->count, WINDOW); steps++) {
        fastest = fmin(fastest, ms[steps - 1]);
        if (fastest >
            pow(blocks_margin(book), M_SQRT2) * quantile(ms + steps, of->count - steps, 0.5))
            count = steps;
    }
    return count;
}

/* The first place in a block at which a step has been as fast as any. */
static size_t first_fast_step(const ledger *book, const trial *of) {
    double fastest[WINDOW];
    double best = INFINITY;
    size_t place = 0;
    for (size_t i = 0; i < WINDOW; i++)
        fastest[i] = INFINITY;
    for (size_t b = of->last_block; b != NONE; b = book->blocks[b].earlier) {
        for (size_t i = 0; i < size_min(book->blocks[b].count, WINDOW); i++) {
            fastest[i] = fmin(fastest[i], book->ms[book->blocks[b].first + i]);
            best = fmin(best, fastest[i]);
        }
    }
    while (fastest[place] > blocks_margin(book) * best)
        place++;
    return place;
}

/* A step is warm-up if it, and all before it, were slow in most blocks that went past it. A
 * short block cannot show a warm-up that is longer than itself, so the baseline's is the least. */
static size_t find_warm_up(const ledger *book, const trial *of, const effort *how) {
    size_t votes[WINDOW] = {0};
    size_t voters[WINDOW] = {0};
    for (size_t b = of->last_block; b != NONE; b = book->blocks[b].earlier) {
        const block *each = &book->blocks[b];
        size_t slow = slow_first_steps(book, each);
        /* The first step of all is slow for reasons that do not come back. */
        size_t steps = each->earlier == NONE && of != book->trials ? 2 : 1;
        for (; steps < each->count && steps <= how->most_warm_up; steps++) {
            voters[steps]++;
            votes[steps] += slow >= steps;
        }
    }
    size_t steps = how->most_warm_up;
    size_t least =
        of == book->trials ? how->least_warm_up : book->trials[BASELINE].estimate.warm_up;
    while (steps > least && 2 * votes[steps] <= voters[steps])
        steps--;
    if (voters[steps] < 3) /* a neighbour's spell may have ended there */
        steps = size_min(steps, first_fast_step(book, of));
    return size_max(steps, least);
}

/* The cheapest stretch of `period` steps in the long blocks, over a fast step. 1 unless their slow
 * steps come back, as slow, one period later. */
static double least_stretch(const ledger *book, const trial *of, size_t period) {
    double least = INFINITY;
    double matched = 0;
    double unmatched = 0;
    for (size_t b = of->last_block; b != NONE; b = book->blocks[b].earlier) {
        const block *each = &book->blocks[b];
        if (each->count < of->estimate.warm_up + LONGEST_PERIOD)
            continue;
        const double *ms = book->ms + each->first + of->estimate.warm_up;
        size_t steady = each->count - of->estimate.warm_up;
        double fast = quantile(ms, steady, 0.25);
        double bar = fast * fmax(blocks_margin(book), exp(2.5 * book->noise));
        for (size_t i = 0; i + period <= steady; i++) {
            least = fmin(least, statistics_mean(ms + i, period) / fast);
            double now = i + period < steady ? fmax(0, log(ms[i] / bar)) : 0;
            double later = i + period < steady ? fmax(0, log(ms[i + period] / bar)) : 0;
            matched += fmin(now, later);
            unmatched += fabs(now - later);
        }
    }
    return matched > 2 * unmatched ? least : 1;
}

static size_t find_period(const ledger *book, const trial *of, const effort *how) {
    size_t best = 1;
    double to_beat = 1.03 + 1.5 * book->jitter;
    for (size_t period = 2; period <= how->longest_period; period++) {
        double stretch = least_stretch(book, of, period);
        if (stretch > to_beat) {
            best = period;
            to_beat = 1.001 * stretch;
        }
    }
    return best;
}

double blocks_cost(const ledger *book, const block *of, size_t most, bool in_full, size_t *steady) {
    const estimate *shape = &book->trials[of->trial].estimate;
    size_t count = of->count - size_min(of->count, shape->warm_up);
    count = size_min(count, round_up(most, shape->period)) / shape->period * shape->period;
    const double *ms = book->ms + of->first + of->count - count;
    *steady = count;
    if (count == 0 || in_full)
        return count ? log(statistics_mean(ms, count)) : 0;
    double margin = blocks_margin(book);
    if (count == 1) /* if it was interrupted, even a step of warm-up is nearer the truth */
        return log(of->count > 1 && ms[0] > margin * ms[-1] ? ms[-1] : ms[0]);
    double bar = margin * quantile(ms, count, 0.5);
    double logs = 0;
    for (size_t i = 0; i < count; i++) {
        logs += ms[i] <= bar ? log(ms[i]) : 0;
        *steady -= ms[i] > bar;
    }
    return logs / (double)*steady;
}

void blocks_study(ledger *book, size_t index, const effort *how) {
    trial *of = &book->trials[index];
    estimate *shape = &of->estimate;
    bool reshapes = of->block_count <= TELLING_BLOCKS ||
                    book->blocks[of->last_block].why == TO_CHECK ||
                    book->blocks[of->last_block].count >= shape->warm_up + LONG_BLOCK;
    if (reshapes) {
        shape->warm_up = find_warm_up(book, of, how);
        shape->period = find_period(book, of, how);
    }
    measure_jitter(book);
    shape->samples = 0;
    for (size_t b = of->last_block; b != NONE; b = book->blocks[b].earlier) {
        block *each = &book->blocks[b];
        if (reshapes || each->steady == 0 || b == of->last_block)
            each->log_ms =
                blocks_cost(book, each, LONGEST_PERIOD, shape->period > 1, &each->steady);
        shape->samples += each->steady > 0;
    }
}
