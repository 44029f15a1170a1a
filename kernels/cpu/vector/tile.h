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

/* What a float's room in a packed operand holds: one step of the depth, or two. */
typedef enum packing { ONE_FP32, TWO_BF16, TWO_INT16 } packing;

/* c (+)= a * b, where b is a panel: TILE_COLUMNS floats for each step of the depth. */
typedef struct tile_product {
    float *c;
    size_t c_pitch;
    bool adds;
    const float *a;
    size_t row_pitch, depth_pitch;
    const float *b;
    size_t depth;
    packing form;
    lookahead *ahead;                      /* or NULL */
    const float *row_units, *column_units; /* that integers count in */
} tile_product;

typedef int32_t integers __attribute__((vector_size(sizeof(floats))));

#if defined(__AVX512F__)
enum { MULTIPLIES_PAIRS = true };
#else
enum { MULTIPLIES_PAIRS = false };
#endif

INLINE floats multiply_add(packing form, floats sum, floats a, floats b) {
    if (form == ONE_FP32)
        return sum + a * b;
#if defined(__AVX512F__)
    if (form == TWO_BF16)
        return (floats)_mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
    return (floats)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    /* From intrinsics, the compiler reorders the additions and runs out of registers. */
    __m256i products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sum), "=&x"(products)
            : "x"(a), "x"(b));
    return sum;
#else
    integers lows = ((integers)((words)a << 16) >> 16) * ((integers)((words)b << 16) >> 16);
    integers highs = ((integers)a >> 16) * ((integers)b >> 16);
    return (floats)((words)sum + (words)lows + (words)highs);
#endif
}

INLINE void multiply_step(size_t height, const tile_product *t, floats (*sums)[2], size_t k) {
    floats left = load_floats(t->b + k * TILE_COLUMNS);
    floats right = load_floats(t->b + k * TILE_COLUMNS + LANES);
#pragma GCC unroll 12
    for (size_t i = 0; i < height; i++) {
        floats value = splat_bits(t->a + i * t->row_pitch + k * t->depth_pitch);
        sums[i][0] = multiply_add(t->form, sums[i][0], value, left);
        sums[i][1] = multiply_add(t->form, sums[i][1], value, right);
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
        floats sum = sums[i / 2][i % 2];
        if (t.form == TWO_INT16)
            sum = __builtin_convertvector((integers)sum, floats) *
                  load_floats(t.column_units + i % 2 * LANES) * t.row_units[i / 2];
        store_floats(to, t.adds ? sum + load_floats(to) : sum);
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
