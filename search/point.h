/* point.h - one configuration of a resolved space: for each knob, the index of its value. */
#ifndef SEARCH_POINT_H
#define SEARCH_POINT_H

#include "search/space.h"

enum { POINT_ABSENT = -1 }; /* a conditional knob whose condition is false */

/* Why a point is not valid. */
typedef struct breach {
    bool found;
    const expression *rule; /* the constraint that it breaks, if that is why */
    const filter *filter;   /* the filter that forbids it, if that is why */
} breach;

/* Every knob absent; or NULL, with the error set. Free it with free(). */
int *point_new(const autotune_space *space);
void point_clear(const autotune_space *space, int *point);
void point_copy(const autotune_space *space, int *to, const int *from);

/* For building a point knob by knob. Both read no knob after the one named. */
autotune_status point_has_knob(const autotune_space *space, const int *point, size_t knob_index,
                               bool *present);
autotune_status point_judge_knob(const autotune_space *space, const int *point, size_t knob_index,
                                 breach *broken);

/* Makes the conditional knobs agree with their conditions, and judges the point. A knob that
 * should exist and is absent takes its first choice. */
autotune_status point_settle(const autotune_space *space, int *point, breach *broken);

/* Puts the breach in front of the current error. */
autotune_status point_blame(const autotune_space *space, const int *point, breach broken,
                            autotune_status status);

/* False if pins and bans leave no way for a conditional knob to exist. */
autotune_status point_can_hold(const autotune_space *space, size_t knob_index, bool *possible);

/* An object of knob to value, or NULL without memory. */
json_t *point_to_json(const autotune_space *space, const int *point);

/* The values in `config` that are among this space's choices. The other knobs are absent. */
void point_borrow(const autotune_space *space, const json_t *config, int *point);

/* False unless `config` is exactly one valid point of this space. */
bool point_from_json(const autotune_space *space, const json_t *config, int *point);

#endif
