/* reference.h - the baseline's own run, kept on the host, and other runs measured against it. */
#ifndef TUNER_REFERENCE_H
#define TUNER_REFERENCE_H

#include "base/random.h"
#include "tuner/difference.h"
#include "tuner/runner.h"

enum { CHECKPOINTS = 3 };

/* After how many steps in all each comparison is made. The first is always after one. */
typedef struct schedule {
    int steps[CHECKPOINTS];
    size_t length; /* the checkpoints that are reached */
} schedule;

typedef struct reference {
    schedule plan;
    const buffer_set *start;
    buffer_set state[CHECKPOINTS], outputs[CHECKPOINTS];
    /* `width` for each checkpoint: the outputs, then the state that is compared. */
    expectation *expected;
    size_t width;
} reference;

/* Runs the baseline from `start`, which must outlive the reference. Free it in any case. */
autotune_status reference_record(reference *self, runner *run, const buffer_set *start,
                                 schedule plan);
void reference_free(reference *self);

/* A probe is the baseline, with its state nudged on the way to each checkpoint. */
typedef struct nudge {
    double size;
    random_stream *random;
} nudge;

/* Runs a configuration, or a probe, and fills in one difference for each expectation. `before` is
 * a snapshot to work in. Fails with AUTOTUNE_ERROR_WORKLOAD if a callback does; sets `unlike`,
 * with the last error saying why, if the run cannot even be compared. */
autotune_status reference_compare(const reference *self, runner *run, const json_t *config,
                                  const nudge *probe, buffer_set *before, difference *differences,
                                  bool *unlike);

#endif
