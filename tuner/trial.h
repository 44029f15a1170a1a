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
    TRIAL_TIMEOUT,
    TRIAL_TOO_LARGE,  /* over the memory limit */
    TRIAL_UNFINISHED, /* the budget ran out while it ran */
    TRIAL_CRASHED,    /* it ended an earlier process */
    TRIAL_POSTPONED,  /* an earlier process died in it, perhaps by no fault of its own */
    TRIAL_SKIPPED,    /* that has happened too often */
    TRIAL_STATUSES
} trial_status;

typedef struct trial {
    json_t *config;
    json_t *reason;
    json_t *samples; /* phase to an array of step times */
    json_t *weak;    /* why passing the check proves little, or NULL */
    json_t *profile; /* of one warm step, from a timer that traces; or NULL */
    trial_status status;
    int checked_steps;
    size_t peak_bytes; /* 0 until measured */
    double started_s;
    double cost_ms; /* on the scale of the baseline's, whatever the drift since; 0 until timed */
    double doubt;   /* the standard error of that cost's logarithm */
    double margin;  /* of its final's 95% interval, as a logarithm; 0 without a final */
    bool inherited; /* from an earlier search that was cut short */
    bool raced;     /* in the heat or the final */
    bool unsaved;

    /* How to time it. */
    size_t spent_steps;  /* on its own account, and not as the pacer */
    bool recurs;         /* a long look saw slow steps come back */
    size_t whole_length; /* of a block that holds whole periods; 0 until a long look has found it */
    size_t passes;       /* so far */
    size_t warm_up;      /* in steps, after each `apply` */
    double unevenness;   /* its cost over its median step */
    double checked_ms;   /* the faster of its later checked steps; 0 if unknown */
    double start_seconds, step_seconds; /* to restore and apply, and for each step after that */
} trial;

/* Whether it passed its check and has a cost. */
bool trial_is_sound(const trial *self);
/* Whether it was wrong, could not run, or went over a limit. */
bool trial_is_rejected(const trial *self);

void trial_conclude(trial *self, trial_status status, const char *format, ...) AUTOTUNE_PRINTF(3);
/* Keeps as many for each phase as the longest final has. */
autotune_status trial_add_samples(trial *self, const char *phase, const double *ms, size_t count);

/* Ended by NULL. */
extern const char *const trial_status_names[TRIAL_STATUSES + 1];

/* Its row in the cache, or NULL without memory. */
json_t *trial_to_json(const trial *self, size_t number);
json_t *trial_peak_to_json(const trial *self);
void trial_free(trial *self);

#endif
