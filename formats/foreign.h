/* foreign.h - what other tuners measured, as the records that the cache holds as hints.
 *
 * A hint has `format`, `name`, `device`, `signature`, `knobs` and `results`; docs/cache.md
 * describes them. On failure a reader's hint is NULL, and its error names the place but not the
 * file. */
#ifndef FORMATS_FOREIGN_H
#define FORMATS_FOREIGN_H

#include "base/json.h"

#include <autotune.h>

/* With no results yet; NULL without memory. `signature` may be NULL. */
json_t *hint_new(const char *format, const char *name, const char *device, const char *signature);

/* Adds a configuration, whose values may be anything but objects. `ms` is INFINITY if it
 * failed, and NAN if it was chosen and its time is not known. */
autotune_status hint_add(json_t *hint, const json_t *config, double ms);

/* A time, which other tuners replace by a word or by a huge number when a configuration fails. */
autotune_status foreign_read_time(const json_t *time, double unit_ms, double *ms);

/* t4.c */

bool t4_is(const json_t *root);
autotune_status t4_read(const json_t *root, json_t **hint);

/* kernel_tuner.c */

bool kernel_tuner_is(const json_t *root);
autotune_status kernel_tuner_read(const json_t *root, json_t **hint);
/* A cache that Kernel Tuner has not closed, because it is still running or was stopped; NULL for
 * any other text. It leaves the last error as it is. */
json_t *kernel_tuner_parse_unclosed(const char *text);

#endif
