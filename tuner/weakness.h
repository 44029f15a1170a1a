/* weakness.h - when passing the check proves little, and why. */
#ifndef TUNER_WEAKNESS_H
#define TUNER_WEAKNESS_H

#include "tuner/check.h"
#include "tuner/rules.h"

/* To call after the fp32 probes. If they strayed far, runs the baseline again as it is, to tell a
 * sensitive step from one that does not repeat. */
autotune_status weakness_test_repeatability(checker *self);

/* Sets `result->weak`, if there is cause. */
void weakness_describe(const checker *self, const hearing *h, verdict *result);

#endif
