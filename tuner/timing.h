/* timing.h - timing one trial. A pass restores the state, applies the trial's configuration, warms
 * up, and times consecutive steps. */
#ifndef TUNER_TIMING_H
#define TUNER_TIMING_H

#include "tuner/search.h"

/* An empty series for a trial's blocks. */
void timing_start_series(const search *self, size_t index, size_t length, series *samples);

/* One pass, which adds a block to `samples` and keeps it with the trial under `phase`. */
autotune_status timing_pass(search *self, size_t index, const char *phase, series *samples);

/* The same, but if its steps settle above `hopeless_ms` it stops there, adds no block, and sets
 * `glimpse_ms`, which is otherwise 0. */
autotune_status timing_wary_pass(search *self, size_t index, double hopeless_ms, series *samples,
                                 double *glimpse_ms);

/* The faster of two warm steps. */
autotune_status timing_glance(search *self, size_t index, double *ms);

/* A long look, to find where its warm-up ends and what recurs after that. */
autotune_status timing_study(search *self, size_t index);

/* Chooses the sampling, and gives the baseline its cost. */
autotune_status timing_baseline(search *self, series *samples);

#endif
