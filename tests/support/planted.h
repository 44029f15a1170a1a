/* planted.h - a job of three switches, in which one configuration is faster than the other seven,
 * on a machine with known noise. */
#ifndef TESTS_PLANTED_H
#define TESTS_PLANTED_H

#include "base/random.h"

#include <autotune.h>
#include <stdbool.h>

enum { PLANTED_CONFIGS = 8, ALL_ON = PLANTED_CONFIGS - 1 };

/* Times are in steps of the baseline on a quiet machine. */
typedef struct planted {
    int fast; /* its switches, as bits */
    double speedup;
    double jitter;        /* of each step */
    double interruptions; /* the share of steps that take four steps longer */
    double swell;     /* by which the machine's speed varies either way, a radian in 600 steps */
    double placement; /* jitter that is drawn anew at each apply */
    double spells;    /* the mean length of a neighbour's, and of the calm between; 0 for none */
    double cold, warm_up; /* extra, as a share: for a configuration's first step ever, and after
                             each apply */
    double near_miss; /* if not 0, all with the first switch on are fast, less this share for each
                         other switch that differs */
    random_stream random;

    double spell_ends, slowness, placed;
    uint64_t has_run; /* a bit for each configuration */
} planted;

autotune_space *planted_space(void);
int planted_switches(const autotune_config *config);

/* What the next step takes, which is number `position` since `apply`, from 0. */
double planted_step(planted *self, int switches, int position, double now);

#endif
