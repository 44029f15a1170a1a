/* gaussian_process.h - regression that also says how unsure it is.
 *
 * The covariance is 1 / (1 + d), where d is a weighted sum of the features' squared differences,
 * none of which counts for more than 1. The weights and the noise are learnt by a few steps of
 * gradient ascent at each fit, from where the last fit left them, so that every fit is cheap. */
#ifndef SEARCH_GAUSSIAN_PROCESS_H
#define SEARCH_GAUSSIAN_PROCESS_H

#include <autotune.h>

enum { PROCESS_MOST_POINTS = 160 };

typedef struct gaussian_process gaussian_process;

autotune_status process_open(size_t width, gaussian_process **made);
void process_close(gaussian_process *self);

/* What a feature's weight is believed to be before any data. Set each before the first fit. */
void process_expect(gaussian_process *self, size_t feature, double weight);

/* Sets one of the points to fit. `guess` is a forecast of `outcome`, which the process trusts only
 * as far as the data bear it out. Outcomes should have a spread of about 1. */
void process_put(gaussian_process *self, size_t index, const float *row, float guess,
                 float outcome);
void process_fit(gaussian_process *self, size_t count);

/* The fitted mean at one of the points that were put. */
double process_fitted(const gaussian_process *self, size_t index);

/* How far below `target` a point's outcome is expected to be, counting a miss as 0. A point that
 * cannot exceed `to_beat` may give 0, which takes far less time. */
double process_improvement(const gaussian_process *self, const float *row, float guess,
                           double target, double to_beat);

/* One more step of learning from the last fit, which can then no longer be asked. */
void process_learn(gaussian_process *self);

#endif
