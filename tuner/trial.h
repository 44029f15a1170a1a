/* trial.h - one configuration's record in a search. */
#ifndef TUNER_TRIAL_H
#define TUNER_TRIAL_H

#include "base/json.h"
#include "profiler/statistics.h"

#include <autotune.h>
#include <stdbool.h>

typedef enum trial_status {
    TRIAL_RUNNING,
    TRIAL_OK,      /* correct, and timed */
    TRIAL_DROPPED, /* correct, and so slow that its timing was cut short */
    TRIAL_WINNER,
    TRIAL_WRONG,
    TRIAL_FAILED,
    TRIAL_TIMEOUT
} trial_status;

typedef struct trial {
    json_t *config;
    trial_status status;
    json_t *reason;
    json_t *samples; /* phase to an array of step times */
    json_t *weak;    /* why passing the check proves little, or NULL */
    int checked_steps;
    double started_s;
    double cost_ms;    /* on the scale of the baseline's, whatever the drift since; 0 until timed */
    double unevenness; /* its cost over its median step */
    double speedup;    /* over the baseline, in the last race that it ran; 0 if none */
    double pass_seconds; /* to restore, apply, warm up and time one block */
    bool unsaved;
} trial;

/* Whether it passed its check and has a cost. */
bool trial_is_sound(const trial *self);

void trial_conclude(trial *self, trial_status status, const char *format, ...) AUTOTUNE_PRINTF(3);
/* Keeps the last block of a series. */
autotune_status trial_add_samples(trial *self, const char *phase, const series *samples);
const char *trial_status_name(trial_status status);

/* Its row in the cache, or NULL without memory. */
json_t *trial_to_json(const trial *self, size_t number);
void trial_free(trial *self);

#endif
