/* playback.h - runs a strategy on a recorded space. It learns a row's time only by asking for it.
 */
#ifndef CLI_PLAYBACK_H
#define CLI_PLAYBACK_H

#include "formats/csv_recording.h"
#include "search/strategy.h"

typedef struct playback {
    recording file;
    autotune_space *space;
    point_set rows;
    double optimum_ms; /* INFINITY if every row failed */
} playback;

/* Close it in any case. It must not move while it is open. */
autotune_status playback_open(playback *self, const char *path);
void playback_close(playback *self);

/* Gives a strategy on this space another recording's times. Knobs are matched by name, and rows
 * with a value that this space lacks are left out. */
autotune_status playback_add_prior(const playback *self, const recording *other, size_t source,
                                   strategy *chooser);

/* The next row to try, with `trials` in all to spend; or NO_POINT when they or the rows run out. */
autotune_status playback_ask(const playback *self, strategy *chooser, size_t trials, size_t *row);
autotune_status playback_tell(const playback *self, strategy *chooser, size_t row, double ms);

#endif
