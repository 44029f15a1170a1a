/* difference.h - how far one buffer is from its reference: measurements, without a verdict. */
#ifndef TUNER_DIFFERENCE_H
#define TUNER_DIFFERENCE_H

#include "device/device.h"
#include "tuner/buffers.h"

enum { ZERO_RUN = 16, MOST_OUTLIERS = 16 };

/* What a buffer should hold after some steps. State is compared by its change from `before`. */
typedef struct expectation {
    const buffer *after;
    const void *before; /* NULL for an output */
    int steps;          /* between the two */
    double rms;         /* of the output, or of the change */
} expectation;

typedef struct spot {
    bool found;
    size_t index;
    double got, expected;
    double error; /* relative to |expected| + the buffer's rms */
} spot;

typedef struct difference {
    autotune_type type; /* the coarser of the two buffers' types */
    /* L2 norms. For state they cover the elements that the reference moves by at least half its
     * rms: Adam blows up the rounding noise in the others to full-sized steps. */
    double error, norm, expected_norm;
    double counted;  /* how many elements that is */
    double rounding; /* how much of a difference in norm the state's own type explains */
    spot worst[MOST_OUTLIERS + 1]; /* largest error first */
    spot worst_counted;            /* among the elements that the norms cover */
    double scrambled; /* the most elements in one short stretch that are off by a good part of
                         their own size */
    spot not_finite;
    spot beyond_tolerance; /* the user's, or any difference in bytes */
    spot zero_run;         /* the first of ZERO_RUN zeros where the reference has none */
    double zero_run_size;  /* the most that such a run lacks, relative to the buffer's rms */
} difference;

/* Sets `rms`. Fails, naming the element, if the reference is not finite or did not get written. */
autotune_status expectation_prepare(expectation *self);

/* Reads `live` from the device in chunks. `before` is a host copy of it, for state. */
autotune_status difference_measure(const expectation *expected, const buffer *live,
                                   const void *before, device *on, difference *result);

#endif
