/* allowance.h - how much one process may search in all, so that a trainer with a thousand shapes
 * does not spend its life tuning. Nested searches are part of the one that encloses them. */
#ifndef TUNER_ALLOWANCE_H
#define TUNER_ALLOWANCE_H

#include "tuner/request.h"

/* Whether there is time for a search, which may shorten its budget. */
bool allowance_grant(request *asked);
void allowance_charge(const request *asked, double seconds, double budget_seconds);

#endif
