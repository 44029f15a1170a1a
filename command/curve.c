#include "command/curve.h"

#include "base/array.h"
#include "profiler/statistics.h"

#include <float.h>
#include <math.h>

enum { NEIGHBOURS = 4 }; /* on each side of a step, which lend it their spread */

static const double confidence = 0.9999; /* that a right run stays within the repeats' spread */
static const double least_share = 1e-3;  /* of a value: what another order of summation may do */
static const double roundings = 5;       /* of a coarser precision, beyond that */
static const double most_share = 0.04;   /* for those: they cancel in a loss, even in fp8 */

void curve_add(curve *self, number value) {
    self->values[size_min(self->count++, KEPT_VALUES - 1)] = value.value;
    if (!isfinite(value.value))
        return;
    if (self->finest_place == 0 || value.last_place < self->finest_place)
        self->finest_place = value.last_place;
    if (value.digits > self->most_digits)
        self->most_digits = value.digits;
}

bool curve_ends_with(const curve *self, double value) {
    return self->count && self->values[size_min(self->count, KEPT_VALUES) - 1] == value;
}

void repeats_add(repeats *self, const curve *run) {
    if (self->count < MOST_REPEATS)
        self->runs[self->count++] = *run;
}

size_t repeats_length(const repeats *self) {
    size_t length = self->runs[0].count;
    for (size_t r = 1; r < self->count; r++)
        length = size_min(length, self->runs[r].count);
    return length;
}

static bool are_of_one_length(const repeats *self) {
    for (size_t r = 1; r < self->count; r++)
        if (self->runs[r].count != self->runs[0].count)
            return false;
    return true;
}

/* One step at which every repeat is finite. */
typedef struct band {
    size_t step;
    double mean, variance;
    double scale;           /* its size, unless it only passes through zero */
    double rounding, noise; /* the two parts of its limit */
} band;

typedef struct bands {
    band at[KEPT_VALUES];
    size_t count;
    double spreads; /* standard deviations that a right run may be off by */
} bands;

static void gather(const repeats *baseline, bands *all) {
    size_t length = size_min(repeats_length(baseline), KEPT_VALUES);
    all->count = 0;
    for (size_t i = 0; i < length; i++) {
        double gaps[MOST_REPEATS];
        for (size_t r = 0; r < baseline->count; r++)
            gaps[r] = baseline->runs[r].values[i] - baseline->runs[0].values[i];
        double shift = statistics_mean(gaps, baseline->count);
        band found = {i, baseline->runs[0].values[i] + shift};
        for (size_t r = 0; r < baseline->count; r++)
            found.variance += pow(gaps[r] - shift, 2) / fmax(1, (double)baseline->count - 1);
        if (isfinite(found.mean))
            all->at[all->count++] = found;
    }
}

size_t repeats_count_finite(const repeats *self) {
    bands all;
    gather(self, &all);
    return all.count;
}

/* A unit of the last digit, whether it is printed to so many decimals or to so many digits. */
static double resolution(const curve *printed, double value) {
    double by_digits = pow(10, floor(log10(fabs(value))) + 1 - printed->most_digits);
    return fmax(printed->finest_place, by_digits);
}

static double movement(const bands *all) {
    double low = INFINITY;
    double high = -INFINITY;
    for (const band *each = all->at; each < all->at + all->count; each++) {
        low = fmin(low, each->mean);
        high = fmax(high, each->mean);
    }
    return high - low;
}

/* On a curve that hardly moves, rounding gets less, or a run that learned nothing would pass. */
static void set_limits(const repeats *baseline, leeway allowed, bands *all) {
    double runs = (double)baseline->count;
    double nudge = level_nudge(allowed.precision);
    gather(baseline, all);
    double moved = movement(all);
    all->spreads =
        statistics_t_quantile(confidence, size_max(baseline->count, 2) - 1) * sqrt(1 + 1 / runs);
    for (size_t i = 0; i < all->count; i++) {
        band *own = &all->at[i];
        size_t first = i - size_min(i, NEIGHBOURS);
        size_t end = size_min(i + NEIGHBOURS + 1, all->count);
        double variance = 0;
        double size = 0;
        for (size_t n = first; n < end; n++) {
            variance += all->at[n].variance / (double)(end - first);
            size += fabs(all->at[n].mean) / (double)(end - first);
        }
        own->scale = fmax(fabs(own->mean), fmax(size / 10, DBL_MIN));
        double rounding = (least_share + fmin(roundings * nudge, most_share)) * own->scale;
        if (moved > 0)
            rounding = fmin(rounding, fmax(moved / 3, nudge * own->scale));
        own->rounding = allowed.own.set ? allowed.own.atol + allowed.own.rtol * fabs(own->mean)
                                        : rounding + resolution(baseline->runs, own->mean);
        own->noise = allowed.own.set ? 0 : all->spreads * sqrt(variance);
    }
}

/* The mean of a run's errors, as shares. Noise cancels in it, and an error that lasts does not. */
static double bias_of(const curve *run, const bands *all) {
    double sum = 0;
    for (const band *each = all->at; each < all->at + all->count; each++)
        sum += (run->values[each->step] - each->mean) / each->scale;
    return sum / (double)all->count;
}

static double bias_limit(const repeats *baseline, leeway allowed, const bands *all) {
    double rounding = 0;
    double squares = 0;
    for (const band *each = all->at; each < all->at + all->count; each++)
        rounding += each->rounding / each->scale / (double)all->count;
    for (size_t r = 0; r < baseline->count; r++)
        squares += pow(bias_of(&baseline->runs[r], all), 2);
    return allowed.own.set
               ? INFINITY
               : rounding + all->spreads * sqrt(squares / fmax(1, (double)baseline->count - 1));
}

bool curve_matches(const curve *self, const repeats *baseline, leeway allowed) {
    size_t length = repeats_length(baseline);
    bands all;
    set_limits(baseline, allowed, &all);
    if (all.count == 0)
        return true;
    if (self->count < length || (self->count > length && are_of_one_length(baseline)))
        return FAIL(false, "it printed %zu values, and the baseline %zu%s", self->count, length,
                    self->count < length ? "; the pattern may have missed a nan" : "");
    for (const band *each = all.at; each < all.at + all.count; each++) {
        double value = self->values[each->step];
        if (!(fabs(value - each->mean) <= each->rounding + each->noise))
            return FAIL(false, "value %zu is %.7g, and the baseline's %.7g; the limit is %.2g",
                        each->step + 1 < KEPT_VALUES ? each->step + 1 : length, value, each->mean,
                        each->rounding + each->noise);
    }
    double bias = bias_of(self, &all);
    double limit = bias_limit(baseline, allowed, &all);
    return fabs(bias) <= limit ||
           FAIL(false, "its values are %.2g%% %s the baseline's, on average; the limit is %.2g%%",
                100 * fabs(bias), bias > 0 ? "above" : "below", 100 * limit);
}

sharpness repeats_sharpness(const repeats *self, leeway allowed) {
    bands all;
    set_limits(self, allowed, &all);
    if (all.count == 0)
        return (sharpness){INFINITY, INFINITY};
    sharpness found = {bias_limit(self, allowed, &all)};
    for (const band *each = all.at; each < all.at + all.count; each++) {
        double share = (each->rounding + each->noise) / each->scale;
        found.in_all = fmin(found.in_all, share);
        found.in_one = fmax(found.in_one, share);
        found.is_noisy |= each->noise > each->rounding;
    }
    return found;
}
