/* export.h - the formats of `export` that have a file of their own. */
#ifndef CLI_EXPORT_H
#define CLI_EXPORT_H

#include "base/json.h"

#include <autotune.h>

/* export_csv.c */

void write_entries_csv(FILE *out, const json_t *entries);
void write_trials_csv(FILE *out, const json_t *entry, const json_t *trials);

/* export_header.c */

bool is_identifier(const char *text);
autotune_status write_header(FILE *out, const json_t *entry, const char *prefix);

#endif
