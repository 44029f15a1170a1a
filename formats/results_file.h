/* results_file.h - any file of tuning results that we can take in, known by what it holds. */
#ifndef FORMATS_RESULTS_FILE_H
#define FORMATS_RESULTS_FILE_H

#include "base/json.h"

#include <autotune.h>

/* What our own JSON has as its `format` and `version`, beside the archive's lists. */
#define RESULTS_FORMAT "autotune"
enum { RESULTS_VERSION = 1 };

typedef struct results_file {
    const char *format; /* RESULTS_FORMAT, "tunableop", "t4" or "kernel-tuner" */
    json_t *archive;    /* ours, with its records unchecked; or NULL */
    json_t *hints;      /* from a foreign file */
    json_t *skipped;    /* lines that are of no use here, each with `line` and `reason` */
} results_file;

/* Errors name the file and the place. Free it in any case. */
autotune_status results_file_read(results_file *self, const char *path);
void results_file_free(results_file *self);

#endif
