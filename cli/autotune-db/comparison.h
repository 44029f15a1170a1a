/* comparison.h - from stored measurements to the JSON of `compare`. They come oldest first. */
#ifndef CLI_COMPARISON_H
#define CLI_COMPARISON_H

#include "base/json.h"

#include <autotune.h>

enum { MOST_FURTHER_RUNS = 1000 }; /* that `runs_to_settle` looks ahead */

/* One record for each label, signature and device; NULL without memory. */
json_t *list_labels(const json_t *measurements);

/* One record for each signature and device that the first label shares with another. It is an error
 * if a label shares none, since a gate would then pass without having looked. */
autotune_status compare_labels(const json_t *measurements, const char *const *labels, size_t count,
                               json_t **workloads);

#endif
