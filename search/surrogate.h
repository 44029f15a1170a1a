/* surrogate.h - chooses the point from which a model of the trials so far expects most. */
#ifndef SEARCH_SURROGATE_H
#define SEARCH_SURROGATE_H

#include "search/strategy.h"

typedef struct surrogate surrogate;

/* It turns the knobs that are `wanted`, or all for NULL. The others follow the best point. Close
 * it in any case. */
autotune_status surrogate_open(const strategy *owner, const bool *wanted, surrogate **made);
void surrogate_close(surrogate *self);

/* Call before each proposal. `idle` is how many settings of its knobs have come since a gain. */
autotune_status surrogate_observe(surrogate *self, const history *past, size_t *idle);

/* Not `found`: it met no new setting of its knobs. */
autotune_status surrogate_propose(surrogate *self, strategy *owner, int *point, bool *found);

#endif
