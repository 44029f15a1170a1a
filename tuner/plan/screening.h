/* screening.h - a trial's first block grows a step at a time, until its cost is plain. */
#ifndef TUNER_PLAN_SCREENING_H
#define TUNER_PLAN_SCREENING_H

#include "tuner/plan/plan.h"

/* Its steps that count; and all that it is likely to take, with the warm-up. */
size_t screening_length(const plan *self);
size_t screening_steps(const plan *self);

/* Orders the next step of the one that is under way; or else concludes it. */
bool screening_go_on(plan *self, order *next);

#endif
