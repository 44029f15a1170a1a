/* random.h - a small seeded generator (SplitMix64), the same on every machine. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

typedef struct random_stream {
    uint64_t state;
} random_stream;

static inline uint64_t random_bits(random_stream *stream) {
    uint64_t bits = stream->state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

static inline size_t random_below(random_stream *stream, size_t limit) {
    return (size_t)(random_bits(stream) % limit);
}

/* Uniform in [0, 1). */
static inline double random_unit(random_stream *stream) {
    return (double)(int64_t)(random_bits(stream) >> 11) * 0x1p-53;
}

/* Uniform in [-1, 1). */
static inline double random_signed(random_stream *stream) {
    return 2 * random_unit(stream) - 1;
}

static inline double random_normal(random_stream *stream) {
    double radius = sqrt(-2 * log(1 - random_unit(stream)));
    return radius * cos(2 * M_PI * random_unit(stream));
}

#endif
