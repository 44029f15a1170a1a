/* check.h - does a configuration compute what the baseline computes? docs/check.md explains. */
#ifndef TUNER_CHECK_H
#define TUNER_CHECK_H

#include "tuner/calibration.h"

extern const schedule short_schedule; /* for every candidate */
extern const schedule long_schedule;  /* for finalists, when steps are cheap */

typedef struct checker {
    runner *run;
    double probing_seconds; /* for each level, beyond the fewest probes */
    random_stream random;
    reference truth;
    calibration calibrations[LEVELS];
    buffer_set other_start; /* for a second look; taken on first need */
    reference other_truth;
    buffer_set before;
    difference *first_run, *second_run, *probe_run;
    unsigned *charges; /* for each case, the rules that the candidate has broken in every run */
    const char *unrepeatable; /* a buffer that the baseline itself does not repeat, or NULL */
} checker;

typedef struct verdict {
    bool wrong;     /* the last error says why */
    char weak[256]; /* why a pass proves little, or "" */
} verdict;

/* Records the reference; AUTOTUNE_ERROR_WORKLOAD if the baseline cannot be one. Close in any case.
 */
autotune_status checker_open(checker *self, runner *run, schedule plan, double probing_seconds);
void checker_close(checker *self);

/* AUTOTUNE_ERROR_WORKLOAD if the configuration fails to run. */
autotune_status checker_judge(checker *self, const json_t *config, verdict *result);

#endif
