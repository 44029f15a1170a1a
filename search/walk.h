/* walk.h - finding valid points without listing them. A walk gives the knobs their values in order
 * and backs up as soon as a constraint fails. Its effort is counted in values placed. */
#ifndef SEARCH_WALK_H
#define SEARCH_WALK_H

#include "base/random.h"
#include "search/point.h"

enum { WALK_LONG_EFFORT = 1000000 }; /* a fraction of a second */

typedef struct walk {
    const autotune_space *space;
    int *point;
    size_t *placed; /* for each knob, how many choices it has had under the earlier knobs' values */
    size_t *first;  /* and which it had first */
    size_t depth, next_listed;
    size_t effort_left;
    bool finished;
} walk;

/* Close it in any case. */
autotune_status walk_open(walk *self, const autotune_space *space);
void walk_close(walk *self);

/* The next valid point in order, the last knob turning fastest. Not `found` and not `finished`:
 * the effort ran out, and more would go on from there. */
autotune_status walk_next(walk *self, bool *found);

/* A random valid point, if the effort lasts. Knobs that are not absent in `wanted`, which may be
 * NULL, keep their values where the constraints allow. Use another walk for walk_next(). */
autotune_status walk_draw(walk *self, random_stream *random, const int *wanted, bool *found);

/* How many valid points there are, or SIZE_MAX if there are too many to count at once. */
autotune_status walk_count(const autotune_space *space, size_t *count);

/* The first value of each knob. If that is not valid, it is an error when it is `required` and no
 * pin is to blame; otherwise another point stands in. An empty space is always an error. */
autotune_status walk_to_baseline(const autotune_space *space, bool required, int *point);

#endif
