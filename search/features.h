/* features.h - a point as numbers that a model can compare. They come from the knobs' values and
 * the priors, never from names. */
#ifndef SEARCH_FEATURES_H
#define SEARCH_FEATURES_H

#include "search/priors.h"

typedef enum feature_kind {
    FEATURE_ORDER,        /* of a number among its knob's, from 0 to 1 */
    FEATURE_POWER_OF_TWO, /* hardware treats such sizes differently from their neighbours */
    FEATURE_IDENTITY,     /* whole numbers, so that any two values are as far apart as can be */
    FEATURE_PRIOR
} feature_kind;

typedef struct feature {
    feature_kind kind;
    size_t of;           /* a knob, or a prior */
    float *by_value;     /* of the knob */
    double usual_weight; /* how much it is expected to matter */
} feature;

typedef struct features {
    const priors *priors;
    feature *list;
    size_t count;
} features;

/* Describes the knobs that are `wanted`. Close it in any case. */
autotune_status features_open(features *self, const priors *known, const bool *wanted);
void features_close(features *self);

/* Writes `count` numbers, and returns a guess at the point's cost, made before any trial and in
 * standard deviations. */
float features_of(const features *self, const int *point, float *row);

/* Whether its choices are three or more numbers. */
bool knob_is_ordered(const knob *self);

#endif
