#include "tuner/difference.h"

#include "base/array.h"
#include "base/element.h"
#include "base/vectors.h"

#include <math.h>
#include <stdlib.h>

/* Elements converted at once, and elements fetched from the device at once. */
enum { CHUNK = 512, TRANSFER = 128 * CHUNK };

typedef struct chunk {
    size_t first, count;
    double value[CHUNK];    /* state as the reference stores it; zeros for an output */
    double expected[CHUNK]; /* the same, or its change */
    double got[CHUNK];
} chunk;

/* Leaves the change in `values`. An infinity that stays as it is has not changed. */
ALSO_FOR_AVX2
static void subtract_before(autotune_type type, const void *before, const chunk *at,
                            const double *after, double *values) {
    double old[CHUNK];
    elements_load(type, before, at->first, at->count, old);
    for (size_t i = 0; i < at->count; i++)
        values[i] = after[i] == old[i] ? 0 : after[i] - old[i];
}

static void load_expected(const expectation *self, size_t first, chunk *at) {
    const buffer *after = self->after;
    at->first = first;
    at->count = size_min(CHUNK, after->count - first);
    elements_load(after->type, after->data, first, at->count,
                  self->before ? at->value : at->expected);
    if (self->before)
        subtract_before(after->type, self->before, at, at->value, at->expected);
}

autotune_status expectation_prepare(expectation *self) {
    const buffer *after = self->after;
    double squares = 0;
    chunk at;
    for (size_t first = 0; first < after->count; first += CHUNK) {
        load_expected(self, first, &at);
#pragma omp simd reduction(+ : squares)
        for (size_t i = 0; i < at.count; i++)
            squares += at.expected[i] * at.expected[i];
        for (size_t i = 0; !isfinite(squares) && i < at.count; i++) {
            if (!isfinite(at.expected[i]))
                return FAIL(AUTOTUNE_ERROR_WORKLOAD, "%s '%s' is not finite at element %zu%s",
                            self->before ? "state" : "output", after->name, first + i,
                            self->before ? ""
                                         : " (each step must write its outputs whole, and read no "
                                           "output or scratch before writing it)");
        }
    }
    self->rms = after->count ? sqrt(squares / (double)after->count) : 0;
    return AUTOTUNE_OK;
}

typedef struct tally {
    const expectation *reference;
    difference *result;
    tolerance user;
    double ulps;        /* how far state may be off, in units of its value's last place */
    double significant; /* the smallest change that counts in the norms */
    bool coarse_state;
    size_t zeros;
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

static void note_first(spot *place, const chunk *at, size_t i) {
    if (!place->found)
        *place = spot_at(at, i, 0);
}

static void tally_faults(tally *t, const chunk *at, size_t i, double error, double slack) {
    difference *result = t->result;
    double size = fabs(at->expected[i]);
    if (!isfinite(at->got[i]))
        note_first(&result->not_finite, at, i);
    if (t->user.set && error > t->user.atol + (size > 0 ? t->user.rtol * size : 0))
        note_first(&result->beyond_tolerance, at, i);
    double scale = size + t->reference->rms;
    if (scale > 0 && error - slack > result->worst[MOST_OUTLIERS].error * scale)
        rank_error(result->worst, spot_at(at, i, (error - slack) / scale));
    if (scale > 0 && size >= t->significant && error - slack > result->worst_counted.error * scale)
        result->worst_counted = spot_at(at, i, (error - slack) / scale);
    t->zeros = at->got[i] == 0 && size > slack ? t->zeros + 1 : 0;
    t->lacking = t->zeros > 1 ? fmax(t->lacking, size) : size;
    if (t->zeros < ZERO_RUN)
        return;
    result->zero_run_size = fmax(result->zero_run_size, t->lacking / t->reference->rms);
    if (!result->zero_run.found)
        result->zero_run = (spot){.found = true, .index = at->first + i + 1 - ZERO_RUN};
}

static double slack_at(const chunk *at, size_t i, double epsilon) {
    double magnitude = fabs(at->value[i]);
    return epsilon * (magnitude < INFINITY ? magnitude : 0);
}

static void find_faults(tally *t, const chunk *at, double epsilon) {
    for (size_t i = 0; i < at->count; i++)
        tally_faults(t, at, i, fabs(at->got[i] - at->expected[i]), slack_at(at, i, epsilon));
}

/* Until the end, the norms in the result are sums of squares. A large model has billions of
 * elements compared, so this loop is vectorised, and only tells whether a closer look is due. */
ALSO_FOR_AVX2
static void tally_chunk(tally *t, const chunk *at) {
    double errors = 0;
    double gots = 0;
    double expecteds = 0;
    double slacks = 0;
    double counted = 0;
    double largest_slack = 0;
    double suspects = 0;
    double scrambled = 0;
    double epsilon = t->ulps * element_epsilon(t->reference->after->type);
    double significant = t->significant;
    double rms = t->reference->rms;
    double ranked = t->result->worst[MOST_OUTLIERS].error;
    double ranked_counted = fmin(ranked, t->result->worst_counted.error);
#pragma omp simd reduction(+ : errors, gots, expecteds, slacks, counted, suspects, scrambled) reduction(max : largest_slack)
    for (size_t i = 0; i < at->count; i++) {
        double size = fabs(at->expected[i]);
        double slack = slack_at(at, i, epsilon);
        double beyond = fabs(at->got[i] - at->expected[i]) - slack;
        double excess = (beyond + fabs(beyond)) / 2;
        double counts = size >= significant ? 1 : 0;
        double bar = size >= significant ? ranked_counted : ranked;
        suspects += beyond <= bar * (size + rms) ? 0 : 1;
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
        find_faults(t, at, epsilon);
    else
        t->zeros = 0;
    difference *result = t->result;
    result->counted += counted;
    result->scrambled = fmax(result->scrambled, scrambled);
    result->error += errors;
    result->norm += gots;
    result->expected_norm += expecteds;
    /* Stochastic rounding of 16-bit state changes which elements move, but hardly the norm. */
    result->rounding = t->coarse_state ? fmax(result->rounding, 16 * largest_slack * largest_slack)
                                       : result->rounding + slacks;
}

static tally start_tally(const expectation *expected, const buffer *live, difference *result) {
    autotune_type type = expected->after->type;
    bool coarser = element_epsilon(live->type) > element_epsilon(type);
    *result = (difference){.type = coarser ? live->type : type};
    tally t = {.reference = expected, .result = result, .user = expected->after->tolerance};
    if (type == AUTOTUNE_BYTES && !t.user.set)
        t.user = (tolerance){.set = true};
    if (expected->before) {
        t.coarse_state = element_size(type) == 2;
        t.ulps = (t.coarse_state ? 1 : 2) * expected->steps;
        t.significant = t.coarse_state ? 0 : expected->rms / 2;
    }
    return t;
}

autotune_status difference_measure(const expectation *expected, const buffer *live,
                                   const void *before, device *on, difference *result) {
    tally t = start_tally(expected, live, result);
    size_t size = element_size(live->type);
    void *fetched = malloc(size_min(live->count + 1, TRANSFER) * size);
    autotune_status status = fetched ? AUTOTUNE_OK : OUT_OF_MEMORY("comparing buffers");
    chunk at = {0};
    for (size_t first = 0; first < live->count && status == AUTOTUNE_OK; first += CHUNK) {
        if (first % TRANSFER == 0)
            status = on->kind->read(on, fetched, (const char *)live->data + first * size,
                                    size_min(TRANSFER, live->count - first) * size);
        if (status != AUTOTUNE_OK)
            break;
        load_expected(expected, first, &at);
        elements_load(live->type, fetched, first % TRANSFER, at.count, at.got);
        if (before)
            subtract_before(live->type, before, &at, at.got, at.got);
        tally_chunk(&t, &at);
    }
    free(fetched);
    result->error = sqrt(result->error);
    result->norm = sqrt(result->norm);
    result->expected_norm = sqrt(result->expected_norm);
    result->rounding = sqrt(result->rounding);
    return status;
}
