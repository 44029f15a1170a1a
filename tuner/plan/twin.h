/* twin.h - a trial's twin has the same knobs in the baseline's precision, where the check's limits
 * are narrow enough to show an error that the trial's own rounding hides. */
#ifndef TUNER_PLAN_TWIN_H
#define TUNER_PLAN_TWIN_H

#include "tuner/plan/ledger.h"

bool twin_matches(const json_t *finer, const json_t *config, const json_t *baseline);

/* NONE if the ledger has none but the baseline. */
size_t twin_find(const ledger *book, size_t index);

#endif
