/* strength.h - whether passing the rules proves anything. Their limits widen with the probes, so a
 * row counts as checked only if it is also nearer to the baseline's than it could be had it been
 * zeroed, flipped, doubled or halved. */
#ifndef TUNER_CHECK_STRENGTH_H
#define TUNER_CHECK_STRENGTH_H

#include "tuner/check/rules.h"

/* Marks the outputs that one step's result vouches for, and in `vouched[width]`, the update. */
void strength_vouch(const judgement *of, bool *vouched);

/* Whether all are marked by now. If not, the last error says which is not. */
bool strength_suffices(const judgement *of, const bool *vouched);

/* The same for most of this result by itself, which a late step needs. */
bool strength_covers_most(const judgement *of);

/* For a second run of the baseline itself: the row that shows state which is not listed, or NULL.
 */
const char *strength_find_unrepeatable(const judgement *of);

#endif
