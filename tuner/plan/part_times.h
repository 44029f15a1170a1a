/* part_times.h - every sample of a search of parts. Each is taken to be its value's cost plus how
 * slow the machine was in its round, and medians of both are fitted in turns. */
#ifndef TUNER_PLAN_PART_TIMES_H
#define TUNER_PLAN_PART_TIMES_H

#include "tuner/plan/part_model.h"

enum { MOST_ROUNDS = 256 };

typedef struct part_sample {
    size_t value;  /* among its part's */
    double log_ms; /* NAN for none */
} part_sample;

typedef struct part_times {
    part_sample (*of)[MOST_ROUNDS]; /* for each part */
    size_t rounds;
    double slowness[MOST_ROUNDS];
    double *scratch;
} part_times;

/* Close it in any case. */
autotune_status part_times_open(part_times *self, size_t part_count);
void part_times_close(part_times *self);

/* Adds a round of each part's `now`, from a workload's `time_parts`. Sets the values' costs, and
 * the model's noise. */
void part_times_add(part_times *self, part_model *model, const double *ms);

#endif
