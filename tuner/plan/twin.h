/* twin.h - a trial's twin has the same knobs in a finer precision, where the check's limits are
 * narrow enough to show an error that the trial's own rounding hides. */
#ifndef TUNER_PLAN_TWIN_H
#define TUNER_PLAN_TWIN_H

#include "tuner/plan/ledger.h"

/* One that is wrong, or else the finest that is sound; NONE if the ledger has neither. */
size_t twin_find(const ledger *book, size_t index);

#endif
