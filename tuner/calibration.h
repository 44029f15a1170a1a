/* calibration.h - how far rounding alone takes this workload from its reference, found by probes:
 * runs of the baseline from state that is nudged by about one rounding error. */
#ifndef TUNER_CALIBRATION_H
#define TUNER_CALIBRATION_H

#include "tuner/reference.h"

enum { FEWEST_PROBES = 2, MOST_PROBES = 8 };
enum { MANY_TENSORS = 32 }; /* of state: the mark of a deep network */

/* Coarser and coarser precisions. The last only ever bounds the one before it. */
typedef enum level { LEVEL_FP32, LEVEL_FP16, LEVEL_BF16, LEVEL_FP8, LEVEL_BEYOND, LEVELS } level;

level level_of_type(autotune_type type);
level level_of_config(const json_t *config); /* by its knob named `precision` */
level level_coarser(level a, level b);
double level_nudge(level precision);

/* The worst that any probe showed, for one buffer at one checkpoint. */
typedef struct spread {
    double error, element;
    double norm_change; /* |log| of the ratio of the norms */
    double scrambled;
    bool zero_run;
    size_t restless[MOST_PROBES * MOST_OUTLIERS]; /* the elements that moved most */
    size_t restless_count;
} spread;

typedef struct calibration {
    spread *spreads;                   /* one for each expectation; NULL until calibrated */
    int probes;                        /* that ran to the end and stayed finite */
    double state_element[CHECKPOINTS]; /* the worst element of any state */
    double usual_element[CHECKPOINTS]; /* the median of their worst, where there are many; or 0 */
    double update_change[CHECKPOINTS]; /* in the norm of the whole update */
} calibration;

/* Makes room for the probes. Free `spreads` with free(). */
autotune_status calibration_start(calibration *self, const reference *truth);

/* Takes in one probe's differences, unless they are not finite. */
void calibration_add(calibration *self, const reference *truth, const difference *differences);

/* |log| of the ratio of two norms, less what rounding explains. */
double norm_change(double norm, double expected_norm, double rounding);

/* Adds one buffer's norms to those of the whole update, if it is state with calibrated limits. */
void add_to_update(difference *whole, const expectation *expected, const difference *part);

#endif
