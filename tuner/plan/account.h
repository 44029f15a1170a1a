/* account.h - what tuning has cost a job that trains meanwhile, and so what it may still spend.
 * All amounts are seconds. docs/live.md explains. */
#ifndef TUNER_PLAN_ACCOUNT_H
#define TUNER_PLAN_ACCOUNT_H

#include <stdbool.h>
#include <stdint.h>

/* Start from the first two members. */
typedef struct account {
    uint64_t training_steps; /* or 0 */
    bool has_looked;         /* an earlier run has had the first look, and found a winner */

    double dearness; /* of a look, by what its restarts add to its steps; or 0 */
    int64_t steps;   /* that were kept */
    double step;     /* of the baseline; 0 until one has been kept */
    double speedup;  /* of the latest step that a winner made, or 0 */
    double untuned;  /* what those steps would have taken */
    double saved;    /* by a winner's steps */
    double spent;    /* on all but the steps that were kept */
    double lent;     /* of that, on proving clear gains */
    double overhead; /* of that, on the tuner's own work: all but steps */

    double last_timed, jumps; /* a step; the mean square of the logarithm's change to the next */
    int64_t timed;
} account;

/* A step has been kept, of a configuration that is `speedup` times as fast as the baseline. */
void account_add_step(account *self, double seconds, double speedup);

/* Of steps that were kept and timed, each on its own batch: the standard deviation of one's
 * logarithm. It is infinite until there have been a few. */
void account_add_time(account *self, double seconds);
double account_spread(const account *self);

/* Infinite if the run's length is unknown, or if it has gone past it. */
double account_steps_left(const account *self);

void account_spend(account *self, double seconds, double overhead);

/* What an expense would take from the credit. A little overhead is free, or else short steps could
 * buy no look. */
double account_price(const account *self, double seconds);

typedef enum expense {
    TO_EXPLORE,    /* which may find nothing, and so gets little of what was saved */
    TO_COMPILE,    /* which a short run's first look is not stretched for */
    TO_SECURE,     /* a gain: by a proof or an audit */
    TO_BREAK_A_TIE /* whose checks are dear, and are wasted unless its pairs follow */
} expense;

/* What may be spent now. A likely `gain`, as a share of the step, can be borrowed against. */
double account_credit(const account *self, expense why, double gain);

/* The same for what only adds certainty, and so must not eat a short run's gain. */
bool account_can_spare(const account *self, double seconds, double gain);

#endif
