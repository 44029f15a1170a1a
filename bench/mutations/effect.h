/* effect.h - how much a way of computing changes training, measured without the tuner. */
#ifndef BENCH_MUTATIONS_EFFECT_H
#define BENCH_MUTATIONS_EFFECT_H

#include "bench/mutations/arithmetic.h"

/* How far its weights end from plain fp32's after 16 steps, as a share of how far those moved. */
double effect_of(arithmetic path, uint64_t seed);

#endif
