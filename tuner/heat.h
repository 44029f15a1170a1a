/* heat.h - tells apart the candidates that one look could not. */
#ifndef TUNER_HEAT_H
#define TUNER_HEAT_H

#include "tuner/search.h"

/* Races those within noise of the best for up to `seconds`, and improves their costs. */
autotune_status heat_run(search *self, double seconds);

#endif
