/* lookahead.h - prefetches what a product will need next, a few lines at a time from inside its
 * inner loop. There the wait is hidden, and the hardware would not foresee rows far apart. */
#ifndef KERNELS_CPU_VECTOR_LOOKAHEAD_H
#define KERNELS_CPU_VECTOR_LOOKAHEAD_H

#include "kernels/cpu/vector/simd.h"

enum { LINE_BYTES = 64, MOST_AREAS = 7 };

/* Rows of memory. Both sizes are in bytes. */
typedef struct area {
    const char *first;
    size_t width, stride, rows;
} area;

/* Start from {0}. Later areas are more urgent, and go first. */
typedef struct lookahead {
    area areas[MOST_AREAS];
    size_t count;
    const char *at, *end; /* of the row that is under way */
} lookahead;

/* What is left of the areas in later places is dropped. */
INLINE void lookahead_put(lookahead *self, size_t place, area next) {
    for (; self->count < place; self->count++)
        self->areas[self->count].rows = 0;
    self->areas[place] = next;
    self->count = place + 1;
}

/* False if nothing is left. */
INLINE bool lookahead_step(lookahead *self) {
    if (self->at >= self->end) {
        if (!self->count)
            return false;
        area *top = &self->areas[self->count - 1];
        if (!top->rows) {
            self->count--;
            return true;
        }
        self->at = top->first - (uintptr_t)top->first % LINE_BYTES;
        self->end = top->first + top->width;
        top->first += top->stride;
        top->rows--;
    }
    for (int i = 0; i < 2 && self->at < self->end; i++, self->at += (size_t)2 * LINE_BYTES) {
        __builtin_prefetch(self->at, 0, 2);
        __builtin_prefetch(self->at + LINE_BYTES, 0, 2);
    }
    return true;
}

#endif
