/* staleness.h - which entries a search would no longer serve. */
#ifndef CLI_STALENESS_H
#define CLI_STALENESS_H

#include "cli/cache.h"

/* Gives each entry `stale`: an object from each validator that differs to its current version. */
autotune_status mark_stale(const cache_view *cache, json_t *entries);
bool is_stale(const json_t *entry);

/* Such as "device, workload"; "" for an entry that is not stale. */
const char *stale_names(const json_t *entry, char *text, size_t size);

#endif
