/* standing.h - who leads, and who may yet. Functions of the ledger alone. */
#ifndef TUNER_PLAN_STANDING_H
#define TUNER_PLAN_STANDING_H

#include "tuner/plan/ledger.h"

#define SMALLEST_GAIN 0.01 /* below it, a lucky alignment explains as much */
#define HOPELESS 1.3       /* times the leader's cost */

/* The trial that looks best with its doubt counted against it; or the best that is confirmed.
 * NONE if there is none, which takes a baseline that is over the memory limit. */
size_t standing_leader(const ledger *book);
size_t standing_winner(const ledger *book);

/* The least gain that is worth more of a trial's steps: one that would win back those that it has
 * had within twenty thousand steps of training. */
double standing_worthwhile_gain(const trial *of);

/* Whether a leader is likely to beat the baseline; and whether it is all but sure to. */
bool standing_is_promising(const trial *of);
bool standing_is_clear(const trial *of);

/* Of the trials that may run, the one that could be furthest ahead of the leader by a worthwhile
 * gain, were it `doubts` standard errors better than it seems; or NONE. */
size_t standing_challenger(const ledger *book, size_t leader, double doubts,
                           bool (*may_run)(const void *context, size_t index), const void *context);

#endif
