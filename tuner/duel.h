/* duel.h - a trial's cost, by timing it in turns with the pacer. A shared machine can slow by half
 * from one second to the next, so only the ratio of the two counts. */
#ifndef TUNER_DUEL_H
#define TUNER_DUEL_H

#include "tuner/search.h"

typedef struct duel {
    size_t index;
    const char *phase;
    series samples;
    double paces[MOST_BLOCKS]; /* around each block: the pacer's times over its cost */
} duel;

/* Makes a trial the pacer. `samples` are its latest blocks, or NULL. */
void duel_set_pacer(search *self, size_t index, size_t length, const series *samples);

/* The standard deviation of the logarithm of one block's cost. */
double duel_block_noise(const search *self);

void duel_start(const search *self, duel *d, size_t index, const char *phase, size_t length);

/* One more block between two of the pacer's. A trial that fails is concluded, and is no error. */
autotune_status duel_bout(search *self, duel *d);

/* Gives the trial the cost and the doubt that its bouts add up to. */
void duel_score(search *self, const duel *d);

/* Times a checked candidate for as long as it deserves, and concludes it. */
autotune_status duel_screen(search *self, size_t index);

#endif
