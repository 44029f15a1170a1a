#include "tuner/rules.h"

#include "base/array.h"

enum { SMALLEST_CROWD = 64 }; /* among fewer elements, none can be said to stand out */
enum { NOISY_STRETCH = 8 };   /* scrambled elements, so close together that it is not chance */

static const double stands_out_by = 8;
static const double expected_flips = 8; /* in a tensor too small for the probes to show any */

typedef struct limits {
    double error, element, norm_change;
} limits;

static size_t checkpoint_of(const hearing *h, size_t index) {
    return index / h->truth->width;
}

/* A first step's outputs follow their own type. All else has been through every buffer. */
level rules_level(const hearing *h, size_t index) {
    level coarsest = level_coarser(h->knob, level_of_type(h->differences[index].type));
    if (index >= h->truth->width || h->truth->expected[index].before)
        coarsest = level_coarser(coarsest, h->coarsest_type);
    return (level)((int)coarsest + h->lenient);
}

static double element_floor(level precision) {
    return fmax(0x1p-10, 8 * level_nudge(precision));
}

static double root_count(const expectation *expected) {
    return sqrt((double)expected->after->count);
}

/* A tensor whose true value is zero holds rounding noise, which grows with a coarser precision by
 * more than any probe shows. The finest probes give it away: they change it beyond recognition. */
static bool is_noise(const hearing *h, size_t index) {
    size_t first = index % h->truth->width;
    double norm = h->differences[first].expected_norm;
    return norm > 0 && h->calibrations[LEVEL_FP32].spreads[first].error > norm / 2;
}

/* State that a noise gradient may feed, such as a bias before a norm. All that links the two, from
 * outside, is their size. */
static bool may_follow_noise(const hearing *h, size_t index) {
    const expectation *expected = h->truth->expected;
    for (size_t i = 0; expected[index].before && !expected[i].before; i++)
        if (expected[i].after->count == expected[index].after->count && is_noise(h, i))
            return true;
    return false;
}

/* A part of a tensor may follow noise, as the keys' third of an attention's bias does. The baseline
 * leaves that part nearly still, but Adam makes full steps of a coarser precision's noise. */
static const spot *worst_element(const hearing *h, size_t index) {
    const spread *finest = &h->calibrations[LEVEL_FP32].spreads[index % h->truth->width];
    const difference *seen = &h->differences[index];
    bool partly_noise = rules_level(h, index) > LEVEL_FP32 && finest->scrambled >= NOISY_STRETCH;
    return partly_noise ? &seen->worst_counted : seen->worst;
}

/* Noise scatters in every direction, but a skipped, scaled or reversed update errs along the
 * reference's own. So only that part of the error counts, less the share that scatter leaves. */
static double directed_error(const hearing *h, size_t index) {
    const difference *seen = &h->differences[index];
    double count = (double)h->truth->expected[index].after->count;
    /* Where nearly all of a move is lost to rounding, what is left has no direction of its own. */
    if (seen->expected_norm <= seen->rounding || (seen->counted < 4 && 3 * seen->counted < count))
        return 0;
    double along = fabs(pow(seen->norm, 2) - pow(seen->expected_norm, 2) - pow(seen->error, 2)) /
                   (2 * seen->expected_norm);
    along = fmin(along, seen->error);
    double across = sqrt(pow(seen->error, 2) - pow(along, 2));
    return along - 8 * across / root_count(&h->truth->expected[index]);
}

static difference whole_update(const hearing *h, size_t checkpoint) {
    difference whole = {0};
    for (size_t i = checkpoint * h->truth->width; i < (checkpoint + 1) * h->truth->width; i++)
        if (!may_follow_noise(h, i))
            add_to_update(&whole, &h->truth->expected[i], &h->differences[i]);
    return whole;
}

/* The size of the outputs at a checkpoint; scalars such as the loss have a scale of their own. */
static double typical_output(const hearing *h, size_t checkpoint) {
    const expectation *row = h->truth->expected + checkpoint * h->truth->width;
    double squares = 0;
    double count = 0;
    for (size_t i = 0; i < h->truth->width && !row[i].before; i++) {
        if (row[i].after->count > 1 && row[i].after->type != AUTOTUNE_BYTES) {
            squares += row[i].rms * row[i].rms * (double)row[i].after->count;
            count += (double)row[i].after->count;
        }
    }
    return count > 0 ? sqrt(squares / count) : 0;
}

/* State may be far off in a few elements where the optimizer amplifies rounding: under Adam, a
 * gradient near zero that changes sign reverses a full-sized step. */
static void allow_for_state(const hearing *h, size_t index, const spread *probes, limits *allowed) {
    level precision = rules_level(h, index);
    const expectation *expected = &h->truth->expected[index];
    double flips = 0;
    if (precision > LEVEL_FP32) {
        double amplified = h->calibrations[precision].state_element[checkpoint_of(h, index)];
        flips = sqrt(expected_flips) * amplified * 2 * expected->rms;
        allowed->element = 4 * amplified + element_floor(precision);
        allowed->error = hypot(allowed->error, flips);
    }
    double norm = h->differences[index].expected_norm;
    double steady = 0.01 + 10 * probes->norm_change + (norm > 0 ? pow(flips / norm, 2) : 0);
    allowed->norm_change = fmin(allowed->norm_change, steady);
}

static limits limits_for(const hearing *h, size_t index) {
    level precision = rules_level(h, index);
    const expectation *expected = &h->truth->expected[index];
    const spread *probes = &h->calibrations[precision].spreads[index];
    if (is_noise(h, index) || expected->rms == 0) {
        limits quiet = {3 * probes->error, INFINITY, INFINITY};
        if (is_noise(h, index) && precision > LEVEL_FP32)
            quiet.error *= level_nudge(precision) / 0x1p-24; /* noise grows with the roundoff */
        if (!expected->before)
            quiet.error += element_floor(precision) * root_count(expected) *
                           typical_output(h, checkpoint_of(h, index));
        else if (is_noise(h, index))
            quiet.error = INFINITY;
        return quiet;
    }
    double relative_floor = fmax(0.01, 2 * level_nudge(precision));
    limits allowed = {
        .error = 3 * probes->error + relative_floor * h->differences[index].expected_norm,
        .element = 4 * probes->element + element_floor(precision),
        .norm_change = fmax(log(1.5), 3 * probes->norm_change),
    };
    if (expected->before)
        allow_for_state(h, index, probes, &allowed);
    if (expected->after->count == 1)
        allowed.element = INFINITY; /* a long sum; its distance is all there is to judge */
    return allowed;
}

static double update_limit(const hearing *h, size_t index) {
    return 0.01 + 3 * h->calibrations[rules_level(h, index)].update_change[checkpoint_of(h, index)];
}

/* An error far above the run's own background, at an element that no probe found sensitive. */
static bool is_outlier(const hearing *h, size_t index, size_t rank) {
    level precision = rules_level(h, index);
    const spot *worst = h->differences[index].worst;
    const spread *probes = &h->calibrations[precision].spreads[index];
    if (h->truth->expected[index].after->count < SMALLEST_CROWD ||
        worst[rank].error <= element_floor(precision) ||
        worst[rank].error <= stands_out_by * worst[MOST_OUTLIERS].error)
        return false;
    /* A second look redraws fp32's accidents entirely, but coarser ones only in part. */
    if (precision > LEVEL_FP32 && worst[rank].error <= probes->element)
        return false;
    /* What the probes did to most state tensors, they spared this one by luck. */
    if (precision > LEVEL_FP32 && h->truth->expected[index].before &&
        worst[rank].error <= 2 * h->calibrations[precision].usual_element[checkpoint_of(h, index)])
        return false;
    for (size_t i = 0; i < probes->restless_count; i++)
        if (probes->restless[i] == worst[rank].index)
            return false;
    return true;
}

static const spot *first_outlier(const hearing *h, size_t index) {
    for (size_t rank = 0; rank < MOST_OUTLIERS; rank++)
        if (is_outlier(h, index, rank))
            return &h->differences[index].worst[rank];
    return NULL;
}

static unsigned broken_by_buffer(const hearing *h, size_t index) {
    const difference *seen = &h->differences[index];
    const spread *probes = &h->calibrations[rules_level(h, index)].spreads[index];
    limits allowed = limits_for(h, index);
    unsigned broken = 0;
    bool scattered = may_follow_noise(h, index);
    if ((scattered ? directed_error(h, index) : seen->error) > allowed.error)
        broken |= RULE_BIT(RULE_DISTANCE);
    if (is_noise(h, index))
        return broken;
    if (scattered && seen->norm > seen->expected_norm)
        return broken; /* noise only ever adds to the norm */
    /* Rounding itself makes zeros of what is small, as behind a saturated tanh. */
    if (seen->zero_run_size > element_floor(rules_level(h, index)) && !probes->zero_run)
        broken |= RULE_BIT(RULE_ZERO_RUN);
    if (norm_change(seen->norm, seen->expected_norm, seen->rounding) > allowed.norm_change)
        broken |= RULE_BIT(RULE_NORM);
    if (worst_element(h, index)->error > allowed.element)
        broken |= RULE_BIT(RULE_ELEMENT);
    if (first_outlier(h, index))
        broken |= RULE_BIT(RULE_OUTLIER);
    return broken;
}

unsigned rules_broken(const hearing *h, size_t index, unsigned wanted) {
    const difference *seen = &h->differences[index];
    const buffer *item = h->truth->expected[index].after;
    size_t checkpoint = checkpoint_of(h, index);
    unsigned broken = seen->not_finite.found ? RULE_BIT(RULE_FINITE) : 0;
    /* A fixed tolerance cannot follow the drift of a long run. */
    if (seen->beyond_tolerance.found && h->truth->plan.steps[checkpoint] <= CHECKPOINTS)
        broken |= RULE_BIT(RULE_TOLERANCE);
    if (!(wanted & ~STRICT_RULES))
        return broken & wanted;
    if (!item->tolerance.set && item->type != AUTOTUNE_BYTES)
        broken |= broken_by_buffer(h, index);
    if ((index + 1) % h->truth->width == 0) {
        difference whole = whole_update(h, checkpoint);
        if (norm_change(whole.norm, whole.expected_norm, whole.rounding) > update_limit(h, index))
            broken |= RULE_BIT(RULE_UPDATE);
    }
    return broken & wanted;
}

bool rules_same_place(const hearing *first, const hearing *second, size_t index, rule which) {
    const difference *a = &first->differences[index];
    const difference *b = &second->differences[index];
    if (which == RULE_ZERO_RUN)
        return size_max(a->zero_run.index, b->zero_run.index) <
               size_min(a->zero_run.index, b->zero_run.index) + ZERO_RUN;
    if (which != RULE_OUTLIER)
        return true;
    for (size_t i = 0; i < MOST_OUTLIERS; i++)
        for (size_t j = 0; j < MOST_OUTLIERS; j++)
            if (a->worst[i].index == b->worst[j].index && is_outlier(first, index, i) &&
                is_outlier(second, index, j))
                return true;
    return false;
}

static void explain_spot(const spot *at, bool is_state, const char *remark) {
    autotune_set_error("element %zu %s %.6g, not %.6g%s", at->index, is_state ? "moved by" : "is",
                       at->got, at->expected, remark);
}

static void explain_norm(const difference *seen, const char *what, double limit) {
    autotune_set_error("%s is %.3g times the baseline's; the limit is %.3g either way", what,
                       seen->norm / seen->expected_norm, exp(limit));
}

static void explain_buffer(const hearing *h, size_t index, rule which) {
    const difference *seen = &h->differences[index];
    bool is_state = h->truth->expected[index].before != NULL;
    switch (which) {
    case RULE_FINITE:
        autotune_set_error("element %zu is %s%s", seen->not_finite.index,
                           isnan(seen->not_finite.got) ? "NaN" : "infinite",
                           is_state ? "" : ": left unwritten, or computed as such");
        break;
    case RULE_TOLERANCE:
        explain_spot(&seen->beyond_tolerance, is_state, ", beyond its tolerance");
        break;
    case RULE_ZERO_RUN:
        autotune_set_error("%d or more elements from %zu %s, unlike the baseline's", ZERO_RUN,
                           seen->zero_run.index, is_state ? "were not updated" : "are zero");
        break;
    case RULE_NORM:
        explain_norm(seen, is_state ? "its update" : "its norm", limits_for(h, index).norm_change);
        break;
    case RULE_DISTANCE:
        autotune_set_error("%s is %.3g away from the baseline's, of norm %.3g; the limit is %.3g",
                           is_state ? "its update" : "it", seen->error, seen->expected_norm,
                           limits_for(h, index).error);
        break;
    default:
        explain_spot(which == RULE_OUTLIER ? first_outlier(h, index) : worst_element(h, index),
                     is_state, "");
    }
}

void rules_explain(const hearing *h, size_t index, rule which) {
    const expectation *expected = &h->truth->expected[index];
    size_t checkpoint = checkpoint_of(h, index);
    if (which == RULE_UPDATE) {
        difference whole = whole_update(h, checkpoint);
        explain_norm(&whole, "the whole update", update_limit(h, index));
    } else {
        explain_buffer(h, index, which);
        autotune_set_error("%s '%s': %s", expected->before ? "state" : "output",
                           expected->after->name, autotune_last_error());
    }
    autotune_set_error("step %d: %s", h->truth->plan.steps[checkpoint], autotune_last_error());
}

const char *rules_weakest(const hearing *h, double *relative_limit) {
    const char *weakest = NULL;
    size_t outputs = 0;
    size_t noisy = 0;
    *relative_limit = 0.5;
    for (size_t i = 0; i < h->truth->width; i++) {
        const expectation *expected = &h->truth->expected[i];
        if (expected->before || expected->after->tolerance.set || expected->rms == 0)
            continue;
        outputs += expected->after->count;
        noisy += is_noise(h, i) ? expected->after->count : 0;
    }
    for (size_t i = 0; i < h->truth->width; i++) {
        const expectation *expected = &h->truth->expected[i];
        /* A little noise among the outputs is held to their scale, and is no weakness. */
        if (expected->before || expected->after->tolerance.set || expected->rms == 0 ||
            (is_noise(h, i) && 2 * noisy < outputs))
            continue;
        double limit = limits_for(h, i).error / h->differences[i].expected_norm;
        if (limit >= *relative_limit) {
            *relative_limit = limit;
            weakest = expected->after->name;
        }
    }
    return weakest;
}
