/* proof.h - what a leader still needs before it can win: pairs with the baseline, and checks. */
#ifndef TUNER_PLAN_PROOF_H
#define TUNER_PLAN_PROOF_H

#include "tuner/plan/forecast.h"
#include "tuner/plan/order.h"

typedef struct claimant {
    size_t trial;
    bool stands_on_a_tie; /* as an earlier winner does */
    double seconds;       /* that there are for it */
    double steps;         /* that its own timing may still take */
} claimant;

typedef enum proof_state {
    PROOF_GOES_ON, /* with the order */
    PROOF_LACKS_TIME,
    PROOF_TIED,
    PROOF_DONE
} proof_state;

proof_state proof_next(const outlook *from, claimant who, order *next, size_t *pair_length);

/* The first block of a pair, and the steady steps that both are to have. */
order proof_open_pair(const outlook *from, size_t index, size_t *length);

/* The time to keep for proving a trial from the start; and the least in which it could be ended. */
double proof_reserve(const outlook *from, size_t index);
double proof_least_seconds(const outlook *from, size_t index);

/* A required check that a trial lacks, if the time has room for one. */
bool proof_spare_check(const outlook *from, size_t index, double seconds, order *next);

#endif
