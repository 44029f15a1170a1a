/* intake.h - what import and merge share. All files are gathered in a scratch cache first, so a bad
 * one leaves the real cache untouched, and the order of the files cannot reach even its ids. */
#ifndef CLI_INTAKE_H
#define CLI_INTAKE_H

#include "cli/cache.h"

/* Makes an archive of a file. It may add members to `summary`, which has the file's `path`. */
typedef autotune_status archive_reader(const char *path, json_t *summary, json_t **archive);

/* Joins each operand to the cache, and prints what changed. */
autotune_status take_in(const arguments *given, archive_reader *read);

#endif
