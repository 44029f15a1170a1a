/* evidence.h - whether a candidate is faster than the baseline, from pairs of neighbouring blocks
 * that ran after it was chosen. The test stays valid however often it is looked at. */
#ifndef TUNER_PLAN_EVIDENCE_H
#define TUNER_PLAN_EVIDENCE_H

#include "profiler/statistics.h"
#include "tuner/plan/ledger.h"

enum { MOST_PAIRS = 512 };

typedef struct pair_list {
    double baseline_ms[MOST_PAIRS], own_ms[MOST_PAIRS]; /* the oldest first */
    size_t count;
} pair_list;

/* Those of earlier runs of the search too. */
void evidence_list_pairs(const ledger *book, size_t index, pair_list *pairs);

typedef struct evidence {
    size_t pairs;
    comparison outcome; /* whole from two pairs on; before that, just its speedup */
    /* Against a tie, in the outcome's direction. A tie ever reaches N in at most 1 search of N. */
    double odds;
    double variance; /* of one pair's log ratio, as the whole ledger has it */
} evidence;

evidence evidence_weigh(const ledger *book, size_t index);

#endif
