/* warm_start.h - what earlier searches, ours or another tuner's, lend to this one. */
#ifndef TUNER_WARM_START_H
#define TUNER_WARM_START_H

#include "base/log.h"
#include "tuner/cache/journal.h"
#include "tuner/plan/proposals.h"

typedef struct lender {
    journal *cache;
    const json_t *entry; /* of this search */
    proposals *to;
    log_level voice;
} lender;

/* Takes over the ledger of entry `id`, if that is not 0. */
autotune_status warm_start_resume(const lender *self, ledger *book, int64_t id,
                                  const char *identity);

/* Gives the strategy hints, and the trials of the most alike entries but the one resumed. */
autotune_status warm_start_add_priors(const lender *self, int64_t resumed);

#endif
