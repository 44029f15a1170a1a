/* claims.h - each thread works through its own units, and then helps a few neighbours with theirs,
 * since cores seldom run at one speed. It is for work whose result does not depend on who does it.
 */
#ifndef KERNELS_CPU_CLAIMS_H
#define KERNELS_CPU_CLAIMS_H

#include "kernels/cpu/parallel.h"

#include <stdatomic.h>

enum { MOST_HELPED = 3 };

typedef struct claims {
    struct {
        _Alignas(64) atomic_size_t taken;
    } of[MOST_THREADS];
} claims;

static inline claims *claims_clear(claims *self, int parts) {
    for (int part = 0; part < parts; part++)
        atomic_init(&self->of[part].taken, 0);
    return self;
}

/* The part whose units a thread takes in one of its turns, or -1 after the last. */
static inline int claims_owner(const job *at, int turn) {
    return turn < at->parts && turn <= MOST_HELPED ? (at->part + turn) % at->parts : -1;
}

/* The number of the owner's next unit, which may be past its last. */
static inline size_t claims_take(claims *self, int owner) {
    return atomic_fetch_add_explicit(&self->of[owner].taken, 1, memory_order_relaxed);
}

/* The next piece of [0, count), which is shared out by `unit`. `turn` starts at 0. Empty at the
 * end. */
static inline span claims_next(claims *self, const job *at, int *turn, size_t count, size_t unit,
                               size_t most) {
    for (int owner = claims_owner(at, *turn); owner >= 0; owner = claims_owner(at, ++*turn)) {
        span theirs = span_of(count, unit, owner, at->parts);
        size_t first = theirs.begin + claims_take(self, owner) * most;
        if (first < theirs.end)
            return up_to(first, most, theirs.end);
    }
    return (span){0};
}

#endif
