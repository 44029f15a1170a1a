/* estimate.h - every trial's cost, from all blocks at once. The machine's speed drifts, so a block
 * is only ever set against those that ran just before and after it. */
#ifndef TUNER_PLAN_ESTIMATE_H
#define TUNER_PLAN_ESTIMATE_H

#include "tuner/plan/effort.h"
#include "tuner/plan/ledger.h"

/* Takes in the blocks from `first_new` on. */
void estimate_update(ledger *book, size_t first_new, const effort *how);

/* What a trial's step takes at the machine's latest speed; the baseline's, if its own is unknown.
 */
double estimate_step_ms(const ledger *book, size_t index);

/* The same for a whole block, from the restoring of the state to its last step. */
double estimate_block_seconds(const ledger *book, size_t index, size_t steps);

#endif
