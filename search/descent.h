/* descent.h - tries each value of one knob at a time, moves to whatever is better, and goes round
 * until no single change helps. */
#ifndef SEARCH_DESCENT_H
#define SEARCH_DESCENT_H

#include "search/strategy.h"

typedef struct descent {
    size_t *knobs; /* those whose op takes longest alone come first */
    size_t knob_count;
    size_t since;  /* it starts from the best point in the history from here on */
    size_t centre; /* in the history */
    size_t turn, choice;
} descent;

/* Turns the knobs that are `wanted`, or all for NULL. Close it in any case. */
autotune_status descent_open(descent *self, const autotune_space *space, const bool *wanted);
void descent_close(descent *self);

/* Forgets the points tried so far, and starts from the next. */
void descent_restart(descent *self, const history *past);

/* Not `found`: it is at the bottom. */
autotune_status descent_propose(descent *self, strategy *owner, int *point, bool *found);

#endif
