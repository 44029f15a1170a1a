#include "tuner/check/calibration.h"

#include <math.h>
#include <stdlib.h>

double norm_change(const difference *seen) {
    double larger = fmax(seen->norm, seen->expected_norm);
    double smaller = fmin(seen->norm, seen->expected_norm) + seen->rounding;
    if (smaller >= larger)
        return 0;
    return smaller > 0 ? log(larger / smaller) : INFINITY;
}

double decay_evidence(const difference *seen) {
    static const double least_share = 0.05; /* rounding noise is itself a very slight decay */
    double strayed = seen->strayed[0] + seen->strayed[1];
    /* What is all of one sign, as a variance is, moves away from zero whenever it grows. */
    if (seen->outward[0] * seen->outward[1] <= 0 || seen->strayed_below_zero < 0.1 * strayed ||
        seen->strayed_below_zero > 0.9 * strayed)
        return 0;
    double evidence = INFINITY;
    for (size_t i = 0; i < 2; i++) {
        double excess = fabs(seen->outward[i]);
        evidence =
            fmin(evidence,
                 excess < least_share * seen->strayed[i] ? 0 : excess / sqrt(seen->strayed[i]));
    }
    return evidence;
}

void add_to_update(difference *whole, const expectation *expected, const difference *part) {
    if (!expected->is_state || expected->tolerance.set)
        return;
    whole->norm = hypot(whole->norm, part->norm);
    whole->expected_norm = hypot(whole->expected_norm, part->expected_norm);
    whole->rounding = hypot(whole->rounding, part->rounding);
}

static void widen(spread *self, const difference *seen) {
    self->scrambled = fmax(self->scrambled, seen->scrambled);
    self->error = fmax(self->error, seen->error);
    self->element = fmax(self->element, seen->worst[0].error);
    self->norm_change = fmax(self->norm_change, norm_change(seen));
    self->decay = fmax(self->decay, decay_evidence(seen));
    self->zero_run |= seen->zero_run.found;
    self->is_noise |= seen->expected_norm > 0 && seen->error > seen->expected_norm / 2;
    for (size_t i = 0; i < MOST_OUTLIERS && seen->worst[i].found; i++)
        self->restless[self->restless_count++] = seen->worst[i].index;
}

autotune_status calibration_add(calibration *self, size_t width, const expectation *expected,
                                const difference *differences) {
    for (size_t i = 0; i < width; i++)
        if (differences[i].not_finite.found)
            return AUTOTUNE_OK;
    if (!self->spreads)
        self->spreads = calloc(width + 1, sizeof *self->spreads);
    if (!self->spreads)
        return OUT_OF_MEMORY("the check's calibration");
    difference whole = {0};
    for (size_t i = 0; i < width; i++) {
        widen(&self->spreads[i], &differences[i]);
        add_to_update(&whole, &expected[i], &differences[i]);
        if (expected[i].is_state)
            self->state_element = fmax(self->state_element, self->spreads[i].element);
        if (expected[i].is_state || self->spreads[i].is_noise || differences[i].expected_norm == 0)
            continue;
        self->output_error =
            fmax(self->output_error, differences[i].error / differences[i].expected_norm);
        self->output_element = fmax(self->output_element, self->spreads[i].element);
    }
    self->update_change = fmax(self->update_change, norm_change(&whole));
    return AUTOTUNE_OK;
}
