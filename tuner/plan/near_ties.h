/* near_ties.h - a gain of a few percent takes dozens of pairs, which would cost more to rehearse
 * than it saves. So in a live run such a candidate is checked first, and its pairs are two steps
 * that are both kept. docs/live.md explains. */
#ifndef TUNER_PLAN_NEAR_TIES_H
#define TUNER_PLAN_NEAR_TIES_H

#include "tuner/plan/account.h"
#include "tuner/plan/plan.h"

/* Whether a candidate can be settled so cheaply that those which are dear to try should wait. */
bool near_ties_come_first(const plan *planned, const account *books);

/* For such a trial, makes an order to time it into a check that it lacks, or else into a pair,
 * and returns true. */
bool near_ties_amend(plan *planned, const account *books, order *next);

#endif
