/* parallel.h - sharing out work in a way that depends only on the number of threads asked for, so
 * that sums come out the same however many the OpenMP runtime grants. */
#ifndef KERNELS_CPU_PARALLEL_H
#define KERNELS_CPU_PARALLEL_H

#include "base/array.h"
#include "kernels/backend.h"

typedef struct span {
    size_t begin, end;
} span;

/* One part of [0, count), cut at multiples of `unit`. It may be empty. */
static inline span span_of(size_t count, size_t unit, int part, int parts) {
    size_t units = divide_up(count, unit);
    return (span){size_min(count, units * (size_t)part / (size_t)parts * unit),
                  size_min(count, units * (size_t)(part + 1) / (size_t)parts * unit)};
}

static inline size_t length(span of) {
    return of.end - of.begin;
}

static inline span up_to(size_t begin, size_t most, size_t limit) {
    return (span){begin, size_min(limit, begin + most)};
}

static inline span span_within(span whole, size_t unit, int part, int parts) {
    span piece = span_of(length(whole), unit, part, parts);
    return (span){whole.begin + piece.begin, whole.begin + piece.end};
}

/* All the threads or one: libgomp ends the threads that a smaller team leaves out. */
static inline int parts_for(const kernel *self, size_t elements) {
    enum { WORTH_WAKING = 16384 };
    return elements >= WORTH_WAKING ? self->engine->threads : 1;
}

typedef struct job {
    const kernel *kernel;
    void *const *operands;
    int part, parts;
    const void *context;
} job;

/* Runs each part, and returns the sum of what they return, added in order. */
static inline double run_phase(const kernel *self, void *const *operands, int parts,
                               double (*work)(const job *), const void *context) {
    if (parts == 1)
        return work(&(job){self, operands, 0, 1, context});
    double results[MOST_THREADS];
#pragma omp parallel for num_threads(parts) schedule(static)
    for (int part = 0; part < parts; part++)
        results[part] = work(&(job){self, operands, part, parts, context});
    double sum = 0;
    for (int part = 0; part < parts; part++)
        sum += results[part];
    return sum;
}

static inline double run_parts(const kernel *self, void *const *operands, int parts,
                               double (*work)(const job *)) {
    return run_phase(self, operands, parts, work, NULL);
}

#endif
