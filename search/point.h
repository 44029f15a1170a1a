/* point.h - one configuration of a resolved space: for each knob, the index of its value. */
#ifndef SEARCH_POINT_H
#define SEARCH_POINT_H

#include "search/space.h"

enum { POINT_ABSENT = -1 }; /* a conditional knob whose condition is false */

/* Every knob absent; or NULL, with the error set. Free it with free(). */
int *point_new(const autotune_space *space);
void point_copy(const autotune_space *space, int *to, const int *from);
bool point_equal(const autotune_space *space, const int *a, const int *b);

/* Makes the conditional knobs agree with their conditions: a knob that appears takes its first
 * choice. `broken` is then the first constraint that fails, or NULL. */
autotune_status point_settle(const autotune_space *space, int *point, const constraint **broken);

/* The first value of each knob. Under pins that this would break, the first valid point. */
autotune_status point_baseline(const autotune_space *space, int *point);

/* False if pins and bans leave no way for a conditional knob to exist. */
autotune_status point_can_hold(const autotune_space *space, size_t knob_index, bool *possible);

/* An object of knob to value, or NULL without memory. */
json_t *point_to_json(const autotune_space *space, const int *point);

/* False unless `config` is exactly one valid point of this space. */
bool point_from_json(const autotune_space *space, const json_t *config, int *point);

/* Visits the valid points in order, the last knob turning fastest, without listing them. */
typedef struct point_walk {
    const autotune_space *space;
    int *point, *positions;
    size_t effort_left; /* in values placed */
    bool started, finished;
} point_walk;

autotune_status point_walk_start(point_walk *walk, const autotune_space *space, size_t effort);
/* Not `found` and not `finished`: the effort ran out. */
autotune_status point_walk_next(point_walk *walk, bool *found);
void point_walk_free(point_walk *walk);

/* How many valid points there are, or SIZE_MAX if there are too many to count at once. */
autotune_status point_count(const autotune_space *space, size_t *count);

#endif
