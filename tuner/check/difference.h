/* difference.h - how far a step's buffers are from the baseline's: measurements, without a verdict.
 */
#ifndef TUNER_CHECK_DIFFERENCE_H
#define TUNER_CHECK_DIFFERENCE_H

#include "tuner/check/nudge.h"

enum { ZERO_RUN = 16, MOST_OUTLIERS = 16 };

/* What some steps left, live or in snapshots. Its rows are the outputs, and then the state. */
typedef struct step_result {
    const buffer_set *outputs, *state;
} step_result;

/* One row of the baseline's result. State is judged by its change. */
typedef struct expectation {
    char name[128];
    size_t count; /* 0 for state that is not compared */
    autotune_type type;
    tolerance tolerance;
    bool is_state;
    double rms; /* of the output, or of the change, without its infinities */
    bool has_infinity;
} expectation;

typedef struct spot {
    bool found;
    size_t index;
    double got, expected;
    double error; /* relative to |expected| + the buffer's rms */
} spot;

typedef struct difference {
    autotune_type type; /* the coarser of the two buffers' types */
    bool is_exact;
    /* L2 norms. For state they cover the elements that the reference moves by at least half its
     * rms: Adam blows up the rounding noise in the others to full-sized steps. */
    double error, norm, expected_norm;
    double counted;  /* how many elements that is */
    double rounding; /* how much of a difference in norm the state's own type explains */
    spot worst[MOST_OUTLIERS + 1]; /* largest error first */
    double scrambled; /* the most elements in one short stretch that are off by a good part of
                         their own size */
    spot not_finite;
    spot beyond_tolerance; /* the user's, or any difference in bytes */
    spot zero_run;         /* the first of ZERO_RUN zeros, or the last few, unlike the reference */
    double zero_run_size;  /* the most that such a run lacks, relative to the buffer's rms */
    /* Of the state that is off, among those elements that the baseline shrinks and those that it
     * grows: how many there are, and how many more lie further from zero than nearer to it. */
    double strayed[2], outward[2];
    double strayed_below_zero;
} difference;

/* Describes the baseline's result. AUTOTUNE_ERROR_WORKLOAD, naming the element, if it has a NaN. */
autotune_status difference_expect(step_result baseline, const buffer_set *before,
                                  expectation *rows);

/* Both results are `steps` on from `before`, which was nudged for the one that was `got`. */
typedef struct contrast {
    const expectation *rows;
    step_result expected, got;
    const buffer_set *before;
    nudge got_nudge;
    int steps;
} contrast;

autotune_status difference_measure(const contrast *of, difference *rows);

#endif
