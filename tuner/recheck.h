/* recheck.h - puts a cached answer's claims to the test again: that its winner is right and no
 * slower than the baseline, and that its losers lose. */
#ifndef TUNER_RECHECK_H
#define TUNER_RECHECK_H

#include "tuner/deaths.h"
#include "tuner/driver.h"
#include "tuner/lookup.h"

typedef enum recheck_finding {
    ANSWER_HOLDS,
    ANSWER_FAILS,     /* the last error says why */
    ANSWER_IS_PARTIAL /* a candidate that failed now runs, so its search should go on */
} recheck_finding;

/* `with` has no journal and no `narrow`. */
autotune_status recheck_answer(driver with, lookup *cached, const vigil *watch,
                               recheck_finding *found);

#endif
