/* tile.h - the register tile that every product of ours runs on. */
#ifndef KERNELS_CPU_VECTOR_TILE_H
#define KERNELS_CPU_VECTOR_TILE_H

#include "kernels/cpu/vector/lookahead.h"

enum {
    TILE_ROWS = LANES == 16 ? 12 : 6, /* with two vectors a row, what the registers hold */
    ROW_UNIT = TILE_ROWS / 3,         /* a lower tile is a multiple of this */
    TILE_COLUMNS = 2 * LANES,
    TILE_SIZE = TILE_ROWS * TILE_COLUMNS,
    STRIP_GROUP = 48, /* whole tiles either way, whole vectors, and an odd number of cache lines */
    LINE = 16 /* floats in a cache line: as padding, it keeps rows out of each other's cache sets */
};

/* c (+)= a * b, where b is a panel: TILE_COLUMNS floats for each step of the depth. */
typedef struct tile_product {
    float *c;
    size_t c_pitch;
    bool adds;
    const float *a;
    size_t row_pitch, depth_pitch;
    const float *b;
    size_t depth;
    bool paired;      /* each float of a and b holds two steps of the depth, as bf16 */
    lookahead *ahead; /* or NULL */
} tile_product;

#if defined(__AVX512F__)
enum { MULTIPLIES_PAIRS = true };

INLINE floats multiply_add(bool paired, floats sum, floats a, floats b) {
    return paired ? (floats)_mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b) : sum + a * b;
}
#else
enum { MULTIPLIES_PAIRS = false };

INLINE floats multiply_add(bool paired, floats sum, floats a, floats b) {
    (void)paired;
    return sum + a * b;
}
#endif

INLINE void multiply_step(size_t height, const tile_product *t, floats (*sums)[2], size_t k) {
    floats left = load_floats(t->b + k * TILE_COLUMNS);
    floats right = load_floats(t->b + k * TILE_COLUMNS + LANES);
#pragma GCC unroll 12
    for (size_t i = 0; i < height; i++) {
        floats value = splat_bits(t->a + i * t->row_pitch + k * t->depth_pitch);
        sums[i][0] = multiply_add(t->paired, sums[i][0], value, left);
        sums[i][1] = multiply_add(t->paired, sums[i][1], value, right);
    }
}

INLINE void multiply_rows(size_t height, tile_product t) {
    enum { STEPS = 32 / LANES }; /* between prefetches, so that any tile has about as long */
    floats sums[TILE_ROWS][2] = {0};
    size_t k = 0;
    for (; t.ahead && k + STEPS <= t.depth && lookahead_step(t.ahead); k += STEPS) {
#pragma GCC unroll 8
        for (size_t step = 0; step < STEPS; step++)
            multiply_step(height, &t, sums, k + step);
    }
#pragma GCC unroll 4
    for (; k < t.depth; k++)
        multiply_step(height, &t, sums, k);
        /* Adding at the end hides the wait for c, and keeps each chain of roundings short. */
#pragma GCC unroll 24
    for (size_t i = 0; i < 2 * height; i++) {
        float *to = t.c + i / 2 * t.c_pitch + i % 2 * LANES;
        store_floats(to, t.adds ? sums[i / 2][i % 2] + load_floats(to) : sums[i / 2][i % 2]);
    }
}

/* Works on `rows` rounded up to a ROW_UNIT, and at most TILE_ROWS. */
INLINE void multiply_tile(size_t rows, tile_product t) {
    if (rows > (size_t)2 * ROW_UNIT)
        multiply_rows(TILE_ROWS, t);
    else if (rows > ROW_UNIT)
        multiply_rows((size_t)2 * ROW_UNIT, t);
    else
        multiply_rows(ROW_UNIT, t);
}

#endif
