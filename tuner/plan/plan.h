/* plan.h - what to run next, and when to stop. It reads no clock and calls no trainer: it is asked
 * for an order, and told the outcome. docs/measurement.md explains its rules. */
#ifndef TUNER_PLAN_PLAN_H
#define TUNER_PLAN_PLAN_H

#include "tuner/plan/forecast.h"
#include "tuner/plan/refinement.h"

typedef struct terms {
    double least_seconds, most_seconds; /* the budget: USUAL_STEPS steps, within these */
    bool checks, has_state, prepares;
    bool is_a_recheck;
    /* The job trains meanwhile. Its own steps set the pace, and audits stand in for the optional
     * checkpoints. */
    bool is_live;
    uint64_t memory_limit_bytes; /* 0 for none, as are the next two */
    uint64_t candidate_steps;
    double candidate_seconds;
    const effort *how; /* or NULL, to go by the steps that the budget holds */
} terms;

enum { USUAL_STEPS = 60 };

typedef struct plan {
    terms terms;
    ledger book;
    proposals source;
    refinement refining;
    outlook outlook;
    /* The caller may set these when it is told to narrow. */
    bool proposes;
    size_t defended; /* an earlier winner, which stands unless it is wrong or slower; or NONE */
    /* And these at any time. */
    double compiling_seconds; /* the most that one candidate may need */
    bool proves_early;        /* a clear leader, before all has been tried */

    bool has_narrowed, is_exhausted, is_proving, is_over;
    double left;     /* seconds, less what it takes to apply the winner */
    double late_at;  /* from when candidates that must be compiled have their turn */
    size_t studied;  /* blocks that the estimates have seen whole */
    size_t screened; /* the trial whose first block is under way, or NONE */
    size_t paired;   /* the candidate of the latest pair */
    size_t pair_length;
    size_t pacer;     /* the latest leader that has had a second block */
    level unprovable; /* the finest precision that the check could not vouch for; or LEVELS */
    json_t *doubt;    /* why, or NULL */
    bool cut_short;   /* the budget ended the search */

    size_t at_hand; /* a waiting trial to run next; a runner may set it to the cheapest */
} plan;

/* Takes over the baseline's configuration. The plan must not move. Close it in any case. */
autotune_status plan_open(plan *self, terms given, json_t *baseline, bool is_traced);
void plan_close(plan *self);

autotune_status plan_next(plan *self, double spent_seconds, order *next);
/* The same, but only for an order that ends a first block or a pair, and so cannot wait. */
bool plan_go_on(plan *self, double spent_seconds, order *next);
void plan_tell(plan *self, const order *given, const order_outcome *result);

#endif
