/* csv_recording.h - a recorded space: a column for each knob and `time_ms`, and a row for each
 * valid configuration. An empty time means that it failed. */
#ifndef FORMATS_CSV_RECORDING_H
#define FORMATS_CSV_RECORDING_H

#include "base/json.h"

#include <autotune.h>

typedef struct recording {
    const char *path;
    json_t *knobs; /* each name, to an array of its values in the order that they appear */
    size_t knob_count, row_count;
    int *rows;     /* for each row and knob, the index of its value */
    double *ms;    /* INFINITY: it failed */
    size_t *lines; /* in the file */
} recording;

/* Errors name the file and the line. Free it in any case. */
autotune_status recording_read(recording *self, const char *path);
void recording_free(recording *self);

#endif
