/* config.h - a configuration as callers see it. */
#ifndef SEARCH_CONFIG_H
#define SEARCH_CONFIG_H

#include "base/json.h"

#include <autotune.h>

struct autotune_config {
    const json_t *values;        /* knob to string; or NULL, for a point of a space */
    const autotune_space *space; /* resolved; it keeps the error of asking for an unknown knob */
    const int *point;
};

#endif
