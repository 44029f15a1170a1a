#include "tuner/check/difference.h"

#include "base/array.h"
#include "base/element.h"
#include "base/vectors.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct chunk {
    size_t first, count;
    double before[CHUNK];   /* state as the baseline found it; zeros for an output */
    double expected[CHUNK]; /* the output, or the change */
    double got[CHUNK];
} chunk;

/* An infinity that stays as it is has not changed. */
ALSO_FOR_AVX2
static void subtract(double *values, const double *before, size_t count) {
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] == before[i] ? 0 : values[i] - before[i];
}

ALSO_FOR_AVX2
static double sum_of_squares(const double *values, size_t count) {
    double squares = 0;
#pragma omp simd reduction(+ : squares)
    for (size_t i = 0; i < count; i++)
        squares += values[i] * values[i];
    return squares;
}

typedef struct survey {
    const buffer_set *after, *before; /* no `before` for outputs */
    expectation *rows;
} survey;

static autotune_status survey_slice(void *context, const slice *part) {
    const survey *of = context;
    expectation *row = &of->rows[part->item];
    const void *after = NULL;
    const void *before = NULL;
    if (row->count == 0)
        return AUTOTUNE_OK;
    TRY(slice_read(part, &of->after->items[part->item], 0, &after));
    if (of->before)
        TRY(slice_read(part, &of->before->items[part->item], 1, &before));
    double squares = 0;
    bool has_infinity = false;
    chunk at;
    for (size_t first = 0; first < part->count; first += CHUNK) {
        size_t count = size_min(CHUNK, part->count - first);
        elements_load(row->type, after, first, count, at.expected);
        if (before) {
            elements_load(row->type, before, first, count, at.before);
            subtract(at.expected, at.before, count);
        }
        double more = sum_of_squares(at.expected, count);
        for (size_t i = 0; !isfinite(more) && i < count; i++) {
            if (isnan(at.expected[i]))
                return FAIL(AUTOTUNE_ERROR_WORKLOAD, "%s '%s' is NaN at element %zu%s",
                            before ? "state" : "output", row->name, part->first + first + i,
                            before ? ""
                                   : " (each step must write its outputs whole, and read no "
                                     "output or scratch before writing it)");
            squares += isinf(at.expected[i]) ? 0 : at.expected[i] * at.expected[i];
        }
        squares += isfinite(more) ? more : 0;
        has_infinity |= !isfinite(more);
    }
    pthread_mutex_lock(part->lock);
    row->rms += squares;
    row->has_infinity |= has_infinity;
    pthread_mutex_unlock(part->lock);
    return AUTOTUNE_OK;
}

static autotune_status expect_set(survey of) {
    for (size_t i = 0; i < of.after->count; i++) {
        const buffer *item = &of.after->items[i];
        bool is_compared = !of.before || item->type != AUTOTUNE_BYTES;
        of.rows[i] = (expectation){"", is_compared ? item->count : 0, item->type, item->tolerance,
                                   of.before != NULL};
        snprintf(of.rows[i].name, sizeof of.rows[i].name, "%s", item->name);
    }
    TRY(slices_visit(of.after, survey_slice, &of));
    for (expectation *row = of.rows; row < of.rows + of.after->count; row++)
        row->rms = row->count ? sqrt(row->rms / (double)row->count) : 0;
    return AUTOTUNE_OK;
}

autotune_status difference_expect(step_result baseline, const buffer_set *before,
                                  expectation *rows) {
    TRY(expect_set((survey){baseline.outputs, NULL, rows}));
    return expect_set((survey){baseline.state, before, rows + baseline.outputs->count});
}

/* One slice's share of a difference. Until the end, its norms are sums of squares. */
typedef struct tally {
    difference seen;
    double rms;
    tolerance user;
    double epsilon;     /* how far state may be off, as a share of its value */
    double significant; /* the smallest change that counts in the norms */
    double unranked;    /* an error that other slices have already pushed out of the worst */
    bool coarse_state;
    size_t count, zeros;
    double lacking; /* the reference's largest value along them */
} tally;

static spot spot_at(const chunk *at, size_t i, double error) {
    return (spot){true, at->first + i, at->got[i], at->expected[i], error};
}

static void rank_error(spot *worst, spot next) {
    size_t place = MOST_OUTLIERS;
    for (; place > 0 && worst[place - 1].error < next.error; place--)
        worst[place] = worst[place - 1];
    worst[place] = next;
}

static void keep_first(spot *place, spot next) {
    if (next.found && (!place->found || next.index < place->index))
        *place = next;
}

static inline double slack_at(const chunk *at, size_t i, double epsilon) {
    double magnitude = fabs(at->before[i] + at->expected[i]);
    return epsilon * (magnitude < INFINITY ? magnitude : 0);
}

static void find_faults(tally *t, const chunk *at) {
    difference *seen = &t->seen;
    for (size_t i = 0; i < at->count; i++) {
        double size = fabs(at->expected[i]);
        double error = fabs(at->got[i] - at->expected[i]);
        double slack = slack_at(at, i, t->epsilon);
        double scale = size + t->rms;
        if (t->user.set && error > t->user.atol + (size > 0 ? t->user.rtol * size : 0))
            keep_first(&seen->beyond_tolerance, spot_at(at, i, 0));
        if (scale > 0 && error - slack > seen->worst[MOST_OUTLIERS].error * scale)
            rank_error(seen->worst, spot_at(at, i, (error - slack) / scale));
        t->zeros = at->got[i] == 0 && size > slack ? t->zeros + 1 : 0;
        t->lacking = t->zeros > 1 ? fmax(t->lacking, size) : size;
        bool is_a_tail = t->zeros > 0 && at->first + i + 1 == t->count;
        if (t->zeros < ZERO_RUN && !is_a_tail)
            continue;
        seen->zero_run_size = fmax(seen->zero_run_size, t->lacking / t->rms);
        keep_first(&seen->zero_run, (spot){true, at->first + i + 1 - t->zeros});
    }
}

/* An infinity that the baseline has too is right. Any other is a fault, as a NaN is. Neither goes
 * into the sums. */
static void set_aside_infinities(tally *t, chunk *at) {
    if (isfinite(sum_of_squares(at->got, at->count) + sum_of_squares(at->expected, at->count)))
        return;
    for (size_t i = 0; i < at->count; i++) {
        if (isfinite(at->got[i]) && isfinite(at->expected[i]))
            continue;
        if (at->got[i] != at->expected[i])
            keep_first(&t->seen.not_finite, spot_at(at, i, 0));
        at->got[i] = at->expected[i] = 0;
    }
}

/* A large model has billions of elements compared, so this loop is vectorised, and only tells
 * whether a closer look is due. */
ALSO_FOR_AVX2
static void tally_chunk(tally *t, const chunk *at) {
    difference *seen = &t->seen;
    double errors = 0;
    double gots = 0;
    double expecteds = 0;
    double slacks = 0;
    double counted = 0;
    double largest_slack = 0;
    double suspects = 0;
    double scrambled = 0;
    double epsilon = t->epsilon;
    double significant = t->significant;
    double rms = t->rms;
    double ranked = fmax(t->unranked, seen->worst[MOST_OUTLIERS].error);
#pragma omp simd reduction(+ : errors, gots, expecteds, slacks, counted, suspects, scrambled) reduction(max : largest_slack)
    for (size_t i = 0; i < at->count; i++) {
        double size = fabs(at->expected[i]);
        double slack = slack_at(at, i, epsilon);
        double beyond = fabs(at->got[i] - at->expected[i]) - slack;
        double excess = (beyond + fabs(beyond)) / 2;
        double counts = size >= significant ? 1 : 0;
        suspects += beyond <= ranked * (size + rms) ? 0 : 1;
        scrambled += 4 * beyond > size ? 1 : 0;
        suspects += at->got[i] == 0 ? excess : 0;
        counted += counts;
        errors += counts * excess * excess;
        gots += counts * at->got[i] * at->got[i];
        expecteds += counts * size * size;
        slacks += counts * slack * slack;
        largest_slack = slack > largest_slack ? slack : largest_slack;
    }
    if (suspects != 0 || t->user.set)
        find_faults(t, at);
    else
        t->zeros = 0;
    seen->counted += counted;
    seen->scrambled = fmax(seen->scrambled, scrambled);
    seen->error += errors;
    seen->norm += gots;
    seen->expected_norm += expecteds;
    /* Stochastic rounding of 16-bit state changes which elements move, but hardly the norm. */
    seen->rounding = t->coarse_state ? fmax(seen->rounding, 16 * largest_slack * largest_slack)
                                     : seen->rounding + slacks;
}

ALSO_FOR_AVX2
static void tally_directions(tally *t, const chunk *at) {
    double strayed = 0;
    double outward = 0;
    double strayed_growing = 0;
    double outward_growing = 0;
    double below_zero = 0;
    double epsilon = t->epsilon;
#pragma omp simd reduction(+ : strayed, outward, strayed_growing, outward_growing, below_zero)
    for (size_t i = 0; i < at->count; i++) {
        double error = at->got[i] - at->expected[i];
        double off = fabs(error) > slack_at(at, i, epsilon) && at->before[i] != 0 ? 1 : 0;
        double side = error * at->before[i] > 0 ? off : -off;
        double grows = at->expected[i] * at->before[i] > 0 ? 1 : 0;
        strayed += off;
        outward += side;
        strayed_growing += grows * off;
        outward_growing += grows * side;
        below_zero += at->before[i] < 0 ? off : 0;
    }
    t->seen.strayed[0] += strayed - strayed_growing;
    t->seen.outward[0] += outward - outward_growing;
    t->seen.strayed[1] += strayed_growing;
    t->seen.outward[1] += outward_growing;
    t->seen.strayed_below_zero += below_zero;
}

static void add_tally(difference *whole, const tally *t) {
    const difference *part = &t->seen;
    whole->is_exact &= part->is_exact;
    whole->error += part->error;
    whole->norm += part->norm;
    whole->expected_norm += part->expected_norm;
    whole->counted += part->counted;
    whole->rounding =
        t->coarse_state ? fmax(whole->rounding, part->rounding) : whole->rounding + part->rounding;
    for (size_t i = 0; i <= MOST_OUTLIERS; i++)
        if (part->worst[i].error > whole->worst[MOST_OUTLIERS].error)
            rank_error(whole->worst, part->worst[i]);
    whole->scrambled = fmax(whole->scrambled, part->scrambled);
    keep_first(&whole->not_finite, part->not_finite);
    keep_first(&whole->beyond_tolerance, part->beyond_tolerance);
    keep_first(&whole->zero_run, part->zero_run);
    whole->zero_run_size = fmax(whole->zero_run_size, part->zero_run_size);
    for (size_t i = 0; i < 2; i++) {
        whole->strayed[i] += part->strayed[i];
        whole->outward[i] += part->outward[i];
    }
    whole->strayed_below_zero += part->strayed_below_zero;
}

typedef struct measuring {
    const contrast *of;
    const buffer_set *expected, *got;
    const expectation *rows;
    difference *results;
} measuring;

static tally start_tally(const measuring *self, const slice *part) {
    const expectation *row = &self->rows[part->item];
    tally t = {.rms = row->rms, .user = row->tolerance, .count = row->count};
    t.user.set |= row->type == AUTOTUNE_BYTES;
    if (row->is_state) {
        t.coarse_state = element_size(row->type) == 2;
        t.epsilon = (t.coarse_state ? 1 : 2) * self->of->steps * element_epsilon(row->type);
        t.significant = t.coarse_state ? 0 : row->rms / 2;
    }
    pthread_mutex_lock(part->lock);
    t.unranked = self->results[part->item].worst[MOST_OUTLIERS].error;
    pthread_mutex_unlock(part->lock);
    return t;
}

static autotune_status measure_slice(void *context, const slice *part) {
    const measuring *self = context;
    const expectation *row = &self->rows[part->item];
    const buffer *live = &self->got->items[part->item];
    const void *expected = NULL;
    const void *got = NULL;
    const void *before = NULL;
    const void *nudged = NULL;
    if (row->count == 0)
        return AUTOTUNE_OK;
    TRY(slice_read(part, &self->expected->items[part->item], 0, &expected));
    TRY(slice_read(part, live, 1, &got));
    if (row->is_state) {
        const buffer *start = &self->of->before->items[part->item];
        TRY(slice_read(part, start, 2, &before));
        if (self->of->got_nudge.size > 0)
            TRY(nudge_read(self->of->got_nudge, part, start, 3, &nudged));
    }
    tally t = start_tally(self, part);
    t.seen.is_exact = live->type == row->type &&
                      memcmp(expected, got, part->count * element_size(row->type)) == 0;
    chunk at = {0};
    for (size_t first = 0; first < part->count; first += CHUNK) {
        at.first = part->first + first;
        at.count = size_min(CHUNK, part->count - first);
        elements_load(row->type, expected, first, at.count, at.expected);
        elements_load(live->type, got, first, at.count, at.got);
        if (before) {
            elements_load(row->type, nudged ? nudged : before, first, at.count, at.before);
            subtract(at.got, at.before, at.count);
            if (nudged)
                elements_load(row->type, before, first, at.count, at.before);
            subtract(at.expected, at.before, at.count);
        }
        set_aside_infinities(&t, &at);
        tally_chunk(&t, &at);
        if (before && !t.seen.is_exact)
            tally_directions(&t, &at);
    }
    pthread_mutex_lock(part->lock);
    add_tally(&self->results[part->item], &t);
    pthread_mutex_unlock(part->lock);
    return AUTOTUNE_OK;
}

static autotune_status measure_set(measuring self) {
    for (size_t i = 0; i < self.got->count; i++) {
        autotune_type type = self.got->items[i].type;
        bool coarser = element_epsilon(type) > element_epsilon(self.rows[i].type);
        self.results[i] = (difference){coarser ? type : self.rows[i].type, .is_exact = true};
    }
    TRY(slices_visit(self.got, measure_slice, &self));
    for (difference *row = self.results; row < self.results + self.got->count; row++) {
        row->error = sqrt(row->error);
        row->norm = sqrt(row->norm);
        row->expected_norm = sqrt(row->expected_norm);
        row->rounding = sqrt(row->rounding);
    }
    return AUTOTUNE_OK;
}

autotune_status difference_measure(const contrast *of, difference *rows) {
    size_t outputs = of->got.outputs->count;
    TRY(measure_set((measuring){of, of->expected.outputs, of->got.outputs, of->rows, rows}));
    return measure_set(
        (measuring){of, of->expected.state, of->got.state, of->rows + outputs, rows + outputs});
}
