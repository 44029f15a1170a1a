/* forecast.h - how long the next blocks should be, and what it will take to prove a leader. */
#ifndef TUNER_PLAN_FORECAST_H
#define TUNER_PLAN_FORECAST_H

#include "tuner/plan/effort.h"
#include "tuner/plan/ledger.h"

/* What the forecasts rest on. */
typedef struct outlook {
    const ledger *book;
    const effort *how;
    unsigned checkpoints; /* a bit for each that this search makes */
    double idle_seconds;  /* of a check, for each time that it runs the step */
    double budget_seconds;
} outlook;

/* The steps of a block that gives `length` steady ones. */
size_t forecast_steps(const outlook *from, size_t index, size_t length);

/* Blocks start short, which settles a large gain, and grow while a close one stays open. */
size_t forecast_length(const outlook *from, size_t rounds_so_far);

double forecast_pair_seconds(const outlook *from, size_t index, size_t length);
double forecast_check_seconds(const outlook *from, size_t index, size_t place, int probes);

/* For the checkpoints in a mask, and the pairs that a verdict is likely to need beyond theirs. */
double forecast_proof_seconds(const outlook *from, size_t index, unsigned wanted,
                              size_t pairs_so_far, int probes);

#endif
