/* precision.h - how coarsely a configuration rounds, which is what the check allows it. */
#ifndef TUNER_CHECK_PRECISION_H
#define TUNER_CHECK_PRECISION_H

#include "base/json.h"

#include <autotune.h>

/* Coarser and coarser precisions. The last only ever bounds the one before it. */
typedef enum level { LEVEL_FP32, LEVEL_FP16, LEVEL_BF16, LEVEL_FP8, LEVEL_BEYOND, LEVELS } level;

level level_of_type(autotune_type type);
/* What a knob's value names, or the name of a knob that is switched on; and the coarsest of those.
 */
level level_of_knob(const char *knob, const char *value);
level level_of_config(const json_t *config);

/* The size of one rounding error, as a share of the value. */
double level_nudge(level precision);

static inline level level_coarser(level a, level b) {
    return a > b ? a : b;
}

#endif
