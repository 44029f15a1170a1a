/* proposals.h - the next configurations to try. They come from the strategy; those that must be
 * compiled come last, from the leader outwards. Trial N of the ledger is point N of its history. */
#ifndef TUNER_PLAN_PROPOSALS_H
#define TUNER_PLAN_PROPOSALS_H

#include "search/strategy.h"
#include "tuner/plan/ledger.h"

typedef struct proposals {
    /* Set by the caller. */
    autotune_space *space;
    size_t batch; /* how many are proposed at once */
    /* Optional. It must give every rank the same. */
    double (*compile_seconds)(void *context, const autotune_config *config);
    void *context;

    strategy chooser; /* to which the caller adds priors */
    json_t *winners;  /* and the values that knobs won with in searches like this; or NULL */
    int *point, *scratch;
    bool holds_back;       /* what needs compiling */
    size_t first_compiled; /* the first trial after that; 0 until then */
} proposals;

/* Once the space has its final choices, and the ledger holds just the baseline. Close in any case.
 */
autotune_status proposals_open(proposals *self, const strategy_kind *kind, uint64_t seed,
                               const int *baseline);
void proposals_close(proposals *self);

/* Adds a waiting trial, unless the configuration is there already or is not in the space. */
autotune_status proposals_add(proposals *self, ledger *book, const json_t *config, trial **added);

/* Every switch on is what one would set without measuring: each switch at its last value, or at the
 * baseline's where a rule forbids that. The first call puts it in the ledger, for the second. */
autotune_status proposals_name_all_on(proposals *self, ledger *book);
autotune_status proposals_add_all_on(proposals *self, ledger *book, trial **added);

typedef struct allowance {
    size_t trials;  /* that the budget still holds */
    double seconds; /* for compiling one */
    bool is_late;   /* what needs no compiling has had its share of the time */
} allowance;

/* Adds waiting trials. `is_exhausted` if more would not be worth trying in any budget. */
autotune_status proposals_make(proposals *self, ledger *book, allowance may, bool *is_exhausted);

#endif
