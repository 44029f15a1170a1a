/* curve.h - the values that one pattern read in one run, and their check against the baseline's.
 * docs/command.md gives the limits. */
#ifndef COMMAND_CURVE_H
#define COMMAND_CURVE_H

#include "command/number.h"
#include "tuner/check/buffers.h"
#include "tuner/check/precision.h"

enum { KEPT_VALUES = 1024, MOST_REPEATS = 24 };

/* Start from {0}. Of more values than it keeps, it has the first ones and the last. */
typedef struct curve {
    double values[KEPT_VALUES];
    size_t count;
    double finest_place; /* that a digit was printed in */
    int most_digits;
} curve;

void curve_add(curve *self, number value);
bool curve_ends_with(const curve *self, double value);

/* The baseline's curves. Start from {0}. */
typedef struct repeats {
    curve runs[MOST_REPEATS];
    size_t count;
} repeats;

void repeats_add(repeats *self, const curve *run);

/* How many values all of them have, and how many of those are finite. */
size_t repeats_length(const repeats *self);
size_t repeats_count_finite(const repeats *self);

typedef struct leeway {
    level precision;
    tolerance own; /* if set, in place of all else */
} leeway;

/* If not, the last error says where it strays. */
bool curve_matches(const curve *self, const repeats *baseline, leeway allowed);

/* The errors that would just be caught, as shares of a value. */
typedef struct sharpness {
    double in_all, in_one;
    bool is_noisy; /* so more repeats would make it sharper */
} sharpness;

sharpness repeats_sharpness(const repeats *self, leeway allowed);

#endif
