/* calibration.h - how far rounding alone takes the baseline from one state, found by probes: its
 * own steps from that state, nudged by about one rounding error. */
#ifndef TUNER_CHECK_CALIBRATION_H
#define TUNER_CHECK_CALIBRATION_H

#include "tuner/check/difference.h"
#include "tuner/check/precision.h"

enum { MOST_PROBES = 8 };

/* The worst that any probe showed, for one row. */
typedef struct spread {
    double error, element;
    double norm_change; /* |log| of the ratio of the norms */
    double decay;
    double scrambled;
    bool zero_run;
    bool is_noise;                                /* a probe changed it beyond recognition */
    size_t restless[MOST_PROBES * MOST_OUTLIERS]; /* the elements that moved most */
    size_t restless_count;
} spread;

/* Of one precision. Start from {0}, and free `spreads` with free(). */
typedef struct calibration {
    spread *spreads;      /* NULL until a probe has stayed finite */
    int probes;           /* that were tried */
    double state_element; /* the worst element of any state */
    /* The worst of any output, as shares. A ReLU that tips may hit any row, so what a probe did
     * to one, the candidate may do to another. */
    double output_error, output_element;
    double update_change; /* in the norm of the whole update */
} calibration;

/* Takes in one probe's differences, unless they are not finite. */
autotune_status calibration_add(calibration *self, size_t width, const expectation *expected,
                                const difference *differences);

/* |log| of the ratio of the two norms, less what rounding explains. */
double norm_change(const difference *seen);

/* By how many standard errors state lies to one side of the baseline's, towards zero or away from
 * it, whichever way the update goes. Rounding and a mis-scaled gradient leave it near 0. */
double decay_evidence(const difference *seen);

/* Adds one row's norms to those of the whole update, if it is state with calibrated limits. */
void add_to_update(difference *whole, const expectation *expected, const difference *part);

#endif
