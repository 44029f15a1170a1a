/* optimizer.h - clipping, AdamW with a warm-up, and the cast of the weights that products read. */
#ifndef BENCH_MUTATIONS_OPTIMIZER_H
#define BENCH_MUTATIONS_OPTIMIZER_H

#include "bench/mutations/transformer.h"

/* Leaves the gradients unclipped, as fused optimizers do. `updates` counts those made so far.
 * The first has a rate of zero in many warm-ups. */
void optimizer_update(arithmetic by, parameter *all, uint64_t *updates, bool starts_at_zero);

void optimizer_cast(arithmetic by, parameter *of);

#endif
