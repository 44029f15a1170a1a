/* refinement.h - when a leader's parts are searched, and for how long. What that finds becomes a
 * trial of its own, the leader's heir, which is timed and checked as a whole like any other. */
#ifndef TUNER_PLAN_REFINEMENT_H
#define TUNER_PLAN_REFINEMENT_H

#include "tuner/plan/order.h"
#include "tuner/plan/part_search.h"
#include "tuner/plan/proposals.h"

/* Start from {0}. */
typedef struct refinement {
    /* Set by the caller after a death: a value that ends a process cannot be told from the others
     * of its round, and would be met again. */
    bool is_barred;
    json_t *found; /* the best value of each part that has had its turn */
    bool is_open, has_failed;
    bool was_hurried; /* any, or skipped, for want of time; or failed */
    /* Of the one that is open. */
    part_search search;
    size_t trial;
    json_t *config; /* of the round that was ordered */
    double explores_until, ends_at;
    size_t most_rounds;
} refinement;

void refinement_close(refinement *self);

/* Whether a trial has parts that have not had their turn, or lacks what that found. */
bool refinement_is_due(const refinement *self, const proposals *source, const ledger *book,
                       size_t index);

/* Where no trial is promising, one that nearly ties may still win by its parts. The best such, if
 * no part has had its turn yet; or NONE. */
size_t refinement_find_near_tie(const refinement *self, const proposals *source, const ledger *book,
                                size_t leader);

typedef struct refining_terms {
    double now, seconds; /* on the search's clock */
    bool is_live;
} refining_terms;

/* Gives a trial's parts their turn, which opens nothing if they have had it, or there is too little
 * time. */
autotune_status refinement_begin(refinement *self, proposals *source, ledger *book, size_t index,
                                 refining_terms given);

/* Orders a round; or else ends the open one, and adds the heir to the ledger. */
autotune_status refinement_go_on(refinement *self, proposals *source, ledger *book,
                                 refining_terms given, order *next, bool *found);
void refinement_tell(refinement *self, const order_outcome *result);

#endif
