/* blocks.h - the cost of a step in a long run, as one block has it. Warm-up and interruptions do
 * not count, and a slow step that recurs does. docs/measurement.md explains. */
#ifndef TUNER_PLAN_BLOCKS_H
#define TUNER_PLAN_BLOCKS_H

#include "tuner/plan/effort.h"
#include "tuner/plan/ledger.h"

/* Brings the jitter, and one trial's warm-up, period and blocks, up to date. */
void blocks_study(ledger *book, size_t index, const effort *how);

/* The logarithm of the cost of a block's last steps: up to `most` of them, or whole periods. Slow
 * steps count only `in_full`. Sets how many it rests on, which may be 0. */
double blocks_cost(const ledger *book, const block *of, size_t most, bool in_full, size_t *steady);

/* By what factor a step must be slower than another for that not to be jitter. */
double blocks_margin(const ledger *book);

#endif
