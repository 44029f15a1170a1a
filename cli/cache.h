/* cache.h - the cache file, as the commands open it. */
#ifndef CLI_CACHE_H
#define CLI_CACHE_H

#include "cli/command.h"
#include "db/db.h"

#define CACHE_PATIENCE ((db_patience){5, 30})

typedef struct cache_view {
    char *path;
    db_patience patience;
    db *file; /* NULL: nothing has been stored there yet */
} cache_view;

/* Never creates the file. Close the view in any case. */
autotune_status cache_open(cache_view *self, const arguments *given);
/* The same, but it makes the file if need be. */
autotune_status cache_create(cache_view *self, const arguments *given);
void cache_close(cache_view *self);

/* Opens the cache, calls `show`, and closes it. */
autotune_status cache_show(const arguments *given, autotune_status (*show)(const cache_view *cache,
                                                                           const arguments *given));

/* For commands whose operands are entries' ids. */
autotune_status cache_validate_id(const arguments *given);
autotune_status cache_get_entry(const cache_view *self, const char *id, json_t **entry);

#endif
