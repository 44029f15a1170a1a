/* priors.h - what the points of a space cost somewhere else: on another device, in an older build,
 * at another size. Only their order within one source counts. */
#ifndef SEARCH_PRIORS_H
#define SEARCH_PRIORS_H

#include "search/history.h"
#include "search/point.h"

enum { MOST_PRIORS = 16 };

typedef struct prior {
    history seen;
    double *places;  /* of each point seen: 0 is the best, and 1 the worst */
    double *effects; /* of each value of each knob on the place */
    ranked *order;
    size_t order_count;
} prior;

typedef struct priors {
    const autotune_space *space;
    prior sources[MOST_PRIORS];
    size_t count;
    point_set favourites; /* the sources' best points, those that all agree on first */
    point_set opening;    /* the few to try before anything else */
} priors;

void priors_open(priors *self, const autotune_space *space);
void priors_close(priors *self);

/* Knobs that are absent in `point` take their first choice, in place. A point that is not valid
 * here is ignored. Sources are numbered from 0 to MOST_PRIORS - 1. */
autotune_status priors_add(priors *self, size_t source, int *point, double cost);

/* Call once, after the last priors_add(). Drops the sources that have nothing to say. */
autotune_status priors_digest(priors *self);

/* Where a source places a point, or would by the look of its values. */
double priors_place(const priors *self, size_t source, const int *point);

#endif
