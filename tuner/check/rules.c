#include "tuner/check/rules.h"

#include "base/array.h"

#include <math.h>

enum { SMALLEST_CROWD = 64 }; /* among fewer elements, none can be said to stand out */
enum { NOISY_STRETCH = 8 };   /* scrambled elements, so close together that it is not chance */

static const double stands_out_by = 8;
static const double expected_flips = 8; /* in a tensor too small for the probes to show any */
static const double least_share = 0.01; /* of a norm: what drift or a long sum may always be off */

typedef struct limits {
    double error, element, norm_change;
} limits;

void rules_prepare(judgement *of) {
    double squares = 0;
    double count = 0;
    for (size_t i = 0; i < of->width; i++) {
        const expectation *each = &of->expected[i];
        of->coarsest_type =
            level_coarser(of->coarsest_type, level_of_type(of->differences[i].type));
        if (!each->is_state && each->count > 1 && each->type != AUTOTUNE_BYTES) {
            squares += each->rms * each->rms * (double)each->count;
            count += (double)each->count;
        }
    }
    of->typical_output = count > 0 ? sqrt(squares / count) : 0;
}

/* Over many steps, outputs and single elements drift apart by themselves. */
static bool has_drifted(const judgement *of) {
    return of->steps > 2;
}

/* One step's outputs follow their own type. All else has been through every buffer. */
level rules_level(const judgement *of, size_t row) {
    level coarsest = level_coarser(of->declared, level_of_type(of->differences[row].type));
    if (of->steps > 1 || of->expected[row].is_state)
        coarsest = level_coarser(coarsest, of->coarsest_type);
    return (level)((int)coarsest + of->lenient);
}

static const calibration *calibration_at(const judgement *of, level precision) {
    while (precision > LEVEL_FP32 && !of->calibrations[precision].spreads)
        precision--;
    return &of->calibrations[precision];
}

static const spread *probes_at(const judgement *of, level precision, size_t row) {
    static const spread none;
    const spread *spreads = calibration_at(of, precision)->spreads;
    return spreads ? &spreads[row] : &none;
}

static const spread *finest_probes(const judgement *of, size_t row) {
    return of->first_probes ? &of->first_probes[row] : probes_at(of, LEVEL_FP32, row);
}

static double element_floor(level precision) {
    return fmax(0x1p-10, 8 * level_nudge(precision));
}

double rules_distance_floor(level precision) {
    return fmin(element_floor(precision), fmax(0.01, 2 * level_nudge(precision)));
}

/* What accidents may do to an element. Coarser precisions have floors that cover them. */
static double accidents_floor(const judgement *of, level precision) {
    double seen = precision == LEVEL_FP32 ? of->calibrations[LEVEL_FP32].output_element : 0;
    return fmax(element_floor(precision), 2 * seen);
}

static double root_count(const expectation *expected) {
    return sqrt((double)expected->count);
}

/* What rounding among the outputs could leave in one of them. */
static double outputs_rounding(const judgement *of, size_t row, level precision) {
    return element_floor(precision) * root_count(&of->expected[row]) * of->typical_output;
}

/* A tensor whose true value is zero holds noise, which grows with a coarser precision by more than
 * any probe shows. The finest probes give it away. Its size cannot: beside logits, a true gradient
 * is as small. */
static bool holds_noise(const judgement *of, size_t row) {
    return finest_probes(of, row)->is_noise || probes_at(of, LEVEL_FP32, row)->is_noise;
}

/* The share of the outputs of a state's size that hold noise, as the gradient of a bias before a
 * norm does. All that links state to its gradient, from outside, is their size. */
static double noise_among_like_outputs(const judgement *of, size_t row) {
    const expectation *expected = of->expected;
    double alike = 0;
    double noisy = 0;
    for (size_t i = 0; expected[row].is_state && !expected[i].is_state; i++) {
        alike += expected[i].count == expected[row].count;
        noisy += expected[i].count == expected[row].count && holds_noise(of, i);
    }
    return noisy / fmax(alike, 1);
}

static bool may_follow_noise(const judgement *of, size_t row) {
    return noise_among_like_outputs(of, row) > 0;
}

static bool is_noise(const judgement *of, size_t row) {
    return holds_noise(of, row) ||
           (of->expected[row].count > 1 && noise_among_like_outputs(of, row) == 1);
}

/* A part of some state may follow noise, as the keys' third of an attention's bias does. The
 * baseline leaves that part nearly still, but Adam makes full steps of a coarser one's noise. */
static bool is_partly_noise(const judgement *of, size_t row) {
    const expectation *expected = of->expected;
    if (!expected[row].is_state || rules_level(of, row) == LEVEL_FP32)
        return false;
    for (size_t i = 0; !expected[i].is_state; i++)
        if (expected[i].count == expected[row].count &&
            finest_probes(of, i)->scrambled >= NOISY_STRETCH)
            return true;
    return finest_probes(of, row)->scrambled >= NOISY_STRETCH;
}

/* Once the candidate has run by itself, its moments hold that noise, and the baseline's step from
 * there moves that part too. */
static bool is_scattered(const judgement *of, size_t row) {
    return may_follow_noise(of, row) || (of->lead > 0 && is_partly_noise(of, row));
}

/* The part of the error that lies across the reference's direction. */
static double scatter(const difference *seen) {
    double along = (pow(seen->norm, 2) - pow(seen->expected_norm, 2) - pow(seen->error, 2)) /
                   (2 * seen->expected_norm);
    return sqrt(fmax(0, pow(seen->error, 2) - pow(along, 2)));
}

/* Noise scatters in every direction, but a skipped, scaled or reversed update errs along the
 * reference's own. So only that part of the error counts, less the share that scatter leaves. */
static double directed_error(const judgement *of, size_t row) {
    const difference *seen = &of->differences[row];
    double count = (double)of->expected[row].count;
    /* Where nearly all of a move is lost to rounding, what is left has no direction of its own. */
    if (seen->expected_norm <= seen->rounding || (seen->counted < 4 && 3 * seen->counted < count))
        return 0;
    double across = scatter(seen);
    return sqrt(fmax(0, pow(seen->error, 2) - pow(across, 2))) - 8 * across / sqrt(count);
}

static difference whole_update(const judgement *of) {
    difference whole = {0};
    for (size_t i = 0; i < of->width; i++)
        if (!may_follow_noise(of, i))
            add_to_update(&whole, &of->expected[i], &of->differences[i]);
    return whole;
}

bool rules_is_negligible(const judgement *of, size_t row) {
    level precision = is_noise(of, row) ? rules_level(of, row) : LEVEL_FP32;
    return !of->expected[row].is_state &&
           of->differences[row].expected_norm <= outputs_rounding(of, row, precision);
}

/* State may be far off in a few elements where the optimizer amplifies rounding: under Adam, a
 * gradient near zero that changes sign reverses a full-sized step. */
static void allow_for_state(const judgement *of, size_t row, const spread *probes,
                            limits *allowed) {
    level precision = rules_level(of, row);
    double flips = 0;
    if (precision > LEVEL_FP32) {
        double amplified = calibration_at(of, precision)->state_element;
        flips = sqrt(expected_flips) * amplified * 2 * of->expected[row].rms;
        allowed->element = 4 * amplified + element_floor(precision);
        allowed->error = hypot(allowed->error, flips);
    }
    double norm = of->differences[row].expected_norm;
    double scattered = is_scattered(of, row) ? scatter(&of->differences[row]) : 0;
    double steady = least_share + 10 * probes->norm_change +
                    (norm > 0 ? pow(flips / norm, 2) + scattered / norm : 0);
    allowed->norm_change = fmin(allowed->norm_change, steady);
}

static limits limits_for(const judgement *of, size_t row) {
    level precision = rules_level(of, row);
    const expectation *expected = &of->expected[row];
    const spread *probes = probes_at(of, precision, row);
    bool noisy = is_noise(of, row);
    if (noisy || expected->rms == 0) {
        limits quiet = {3 * probes->error, INFINITY, INFINITY};
        if (noisy && precision > LEVEL_FP32)
            quiet.error *= level_nudge(precision) / 0x1p-24; /* noise grows with the roundoff */
        if (!expected->is_state)
            quiet.error += outputs_rounding(of, row, precision);
        else if (noisy)
            quiet.error = INFINITY;
        return quiet;
    }
    double floor = fmax(rules_distance_floor(precision), has_drifted(of) ? least_share : 0);
    floor = fmax(floor, fmin(least_share, 3 * of->calibrations[LEVEL_FP32].output_error));
    limits allowed = {
        .error = 3 * probes->error + floor * of->differences[row].expected_norm,
        .element = 4 * probes->element + accidents_floor(of, precision),
        .norm_change = fmax(log(1.5), 3 * probes->norm_change),
    };
    if (expected->is_state)
        allow_for_state(of, row, probes, &allowed);
    if (expected->count == 1) { /* a long sum, which one probe may leave unmoved by chance */
        allowed.element = INFINITY;
        allowed.error += least_share * of->differences[row].expected_norm;
    }
    return allowed;
}

static double update_limit(const judgement *of, size_t row) {
    return least_share + 3 * calibration_at(of, rules_level(of, row))->update_change;
}

/* An error far above the result's own background, at an element that no probe found sensitive. */
static bool is_outlier(const judgement *of, size_t row, size_t rank) {
    level precision = rules_level(of, row);
    const spot *worst = of->differences[row].worst;
    const spread *probes = probes_at(of, precision, row);
    if (of->expected[row].count < SMALLEST_CROWD ||
        worst[rank].error <= accidents_floor(of, precision) ||
        worst[rank].error <= stands_out_by * worst[MOST_OUTLIERS].error)
        return false;
    /* A second look redraws fp32's accidents entirely, but coarser ones only in part. In state
     * these are the rule, since Adam reverses a step wherever a gradient changes its sign. */
    if (precision > LEVEL_FP32 &&
        (of->expected[row].is_state || worst[rank].error <= probes->element))
        return false;
    for (size_t i = 0; i < probes->restless_count; i++)
        if (probes->restless[i] == worst[rank].index)
            return false;
    return true;
}

static const spot *first_outlier(const judgement *of, size_t row) {
    for (size_t rank = 0; rank < MOST_OUTLIERS; rank++)
        if (is_outlier(of, row, rank))
            return &of->differences[row].worst[rank];
    return NULL;
}

/* A rate that warms up hides the decay at first. Later, a coarse precision's errors follow what the
 * weights have learnt. */
static bool shows_decay(const judgement *of, size_t row) {
    return of->lead + of->steps <= 3 || (!has_drifted(of) && rules_level(of, row) == LEVEL_FP32);
}

static unsigned broken_by_row(const judgement *of, size_t row) {
    const difference *seen = &of->differences[row];
    const spread *probes = probes_at(of, rules_level(of, row), row);
    limits allowed = limits_for(of, row);
    unsigned broken = 0;
    bool scattered = is_scattered(of, row);
    if ((scattered ? directed_error(of, row) : seen->error) > allowed.error)
        broken |= RULE_BIT(RULE_DISTANCE);
    if (is_noise(of, row))
        return broken;
    if (shows_decay(of, row) && decay_evidence(seen) > 4 + 3 * probes->decay)
        broken |= RULE_BIT(RULE_DECAY);
    if (scattered && seen->norm > seen->expected_norm)
        return broken; /* noise only ever adds to the norm */
    /* Rounding itself makes zeros of what is small, as behind a saturated tanh. */
    if (seen->zero_run_size > element_floor(rules_level(of, row)) && !probes->zero_run)
        broken |= RULE_BIT(RULE_ZERO_RUN);
    if (norm_change(seen) > allowed.norm_change)
        broken |= RULE_BIT(RULE_NORM);
    if (has_drifted(of) || is_partly_noise(of, row))
        return broken;
    if (seen->worst->error > allowed.element)
        broken |= RULE_BIT(RULE_ELEMENT);
    if (first_outlier(of, row))
        broken |= RULE_BIT(RULE_OUTLIER);
    return broken;
}

unsigned rules_broken(const judgement *of, size_t row, unsigned wanted) {
    const difference *seen = &of->differences[row];
    const expectation *expected = &of->expected[row];
    unsigned broken = seen->not_finite.found ? RULE_BIT(RULE_FINITE) : 0;
    if (seen->beyond_tolerance.found && !has_drifted(of))
        broken |= RULE_BIT(RULE_TOLERANCE);
    if (!(wanted & ~STRICT_RULES))
        return broken & wanted;
    if (!seen->is_exact && !expected->tolerance.set && expected->type != AUTOTUNE_BYTES &&
        (!has_drifted(of) || expected->is_state))
        broken |= broken_by_row(of, row);
    if (row + 1 == of->width) {
        difference whole = whole_update(of);
        if (norm_change(&whole) > update_limit(of, row))
            broken |= RULE_BIT(RULE_UPDATE);
    }
    return broken & wanted;
}

bool rules_same_place(const judgement *first, const judgement *second, size_t row, rule which) {
    const difference *a = &first->differences[row];
    const difference *b = &second->differences[row];
    if (which == RULE_ZERO_RUN)
        return size_max(a->zero_run.index, b->zero_run.index) <
               size_min(a->zero_run.index, b->zero_run.index) + ZERO_RUN;
    if (which == RULE_DECAY)
        return a->outward[0] * b->outward[0] > 0;
    if (which != RULE_OUTLIER)
        return true;
    for (size_t i = 0; i < MOST_OUTLIERS; i++)
        for (size_t j = 0; j < MOST_OUTLIERS; j++)
            if (a->worst[i].index == b->worst[j].index && is_outlier(first, row, i) &&
                is_outlier(second, row, j))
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

static void explain_row(const judgement *of, size_t row, rule which) {
    const difference *seen = &of->differences[row];
    bool is_state = of->expected[row].is_state;
    if (which == RULE_DISTANCE &&
        fabs(seen->worst->got - seen->worst->expected) > 0.9 * seen->error)
        which = RULE_ELEMENT;
    switch (which) {
    case RULE_FINITE:
        if (isnan(seen->not_finite.got))
            autotune_set_error("element %zu is NaN%s", seen->not_finite.index,
                               is_state ? "" : ": left unwritten, or computed as such");
        else
            explain_spot(&seen->not_finite, is_state, "");
        break;
    case RULE_TOLERANCE:
        explain_spot(&seen->beyond_tolerance, is_state, ", beyond its tolerance");
        break;
    case RULE_ZERO_RUN:
        autotune_set_error("%zu or more elements from %zu %s, unlike the baseline's",
                           size_min(ZERO_RUN, of->expected[row].count - seen->zero_run.index),
                           seen->zero_run.index, is_state ? "were not updated" : "are zero");
        break;
    case RULE_NORM:
        explain_norm(seen, is_state ? "its update" : "its norm", limits_for(of, row).norm_change);
        break;
    case RULE_DISTANCE:
        autotune_set_error("%s is %.3g away from the baseline's, of norm %.3g; the limit is %.3g",
                           is_state ? "its update" : "it", seen->error, seen->expected_norm,
                           limits_for(of, row).error);
        break;
    case RULE_DECAY:
        autotune_set_error("it ends %s zero than the baseline's, as if its weight decay were %s",
                           seen->outward[0] > 0 ? "further from" : "nearer to",
                           seen->outward[0] > 0 ? "dropped or too weak" : "too strong");
        break;
    default:
        explain_spot(which == RULE_OUTLIER ? first_outlier(of, row) : seen->worst, is_state, "");
    }
}

void rules_explain(const judgement *of, size_t row, rule which) {
    const expectation *expected = &of->expected[row];
    if (which == RULE_UPDATE) {
        difference whole = whole_update(of);
        explain_norm(&whole, "the whole update", update_limit(of, row));
        return;
    }
    explain_row(of, row, which);
    autotune_set_error("%s '%s': %s", expected->is_state ? "state" : "output", expected->name,
                       autotune_last_error());
}
