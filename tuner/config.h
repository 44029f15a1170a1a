/* config.h - a configuration as `apply` sees it. */
#ifndef TUNER_CONFIG_H
#define TUNER_CONFIG_H

#include "base/json.h"

#include <autotune.h>

struct autotune_config {
    const json_t *values; /* knob to string */
};

#endif
