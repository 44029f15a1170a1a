/* rehearsal.h - carries out the planner's orders on a workload whose steps are all undone. */
#ifndef TUNER_RUN_REHEARSAL_H
#define TUNER_RUN_REHEARSAL_H

#include "tuner/run/checker.h"

/* For any order but those to stop and to narrow. An error ends the search; a candidate's failure,
 * or the end of the time, is an outcome, whose reason lasts until the next error. */
autotune_status rehearsal_carry_out(runner *run, checker *check, const order *given,
                                    order_outcome *result);

#endif
