/* destination.h - a result that goes to stdout or to a named file, whole or not at all. */
#ifndef CLI_DESTINATION_H
#define CLI_DESTINATION_H

#include "cli/cache.h"
#include "cli/output_file.h"

typedef autotune_status result_writer(FILE *out, const cache_view *cache, const arguments *given);

/* `path` is NULL for stdout. Nothing is written or replaced unless `write` succeeds. */
autotune_status deliver(const char *path, output_kind kind, result_writer *write,
                        const cache_view *cache, const arguments *given);

#endif
