/* near_ties.h - a gain of a few percent takes dozens of pairs, which would cost more to rehearse
 * than it saves. So in a live run such a candidate is checked first, and its pairs are two steps
 * that are both kept. docs/live.md explains. */
#ifndef TUNER_PLAN_NEAR_TIES_H
#define TUNER_PLAN_NEAR_TIES_H

#include "tuner/plan/account.h"
#include "tuner/plan/plan.h"

/* Whether any trial is, or may become, one whose pairs are kept. */
bool near_ties_are_open(const plan *planned, const account *books);

/* For such a trial, makes an order to time it into a check that it lacks, or else into a pair.
 * True for the pair. */
bool near_ties_amend(plan *planned, const account *books, order *next);

#endif
