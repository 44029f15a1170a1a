/* output_file.h - a file that the user named for a result. It replaces only an earlier result of
 * its own kind, and only whole. Errors name the file. */
#ifndef CLI_OUTPUT_FILE_H
#define CLI_OUTPUT_FILE_H

#include "cli/command.h"

/* Fails for the cache and the files kept beside it, whether or not they exist yet. */
autotune_status output_spare_cache(const arguments *given, const char *path);

/* Whether a file could be written there now. */
autotune_status output_try(const char *path);

typedef struct output_kind {
    const char *name;    /* such as "a report" */
    const char *opening; /* how each starts, as a pattern of fnmatch() with FNM_EXTMATCH */
} output_kind;

/* Both programs write these. */
#define HEADER_OPENING "/\\* Written by autotune*"

/* Finds what is wrong with a path before any work is spent on it. */
autotune_status output_vet(const arguments *given, const char *path, output_kind kind);
/* Vets it again, since the work may have taken long. */
autotune_status output_write(const arguments *given, const char *path, output_kind kind,
                             const char *text, size_t size);

#endif
