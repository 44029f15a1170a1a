/* winograd.h - the transforms of Winograd's F(4x4, 3x3), which makes 4x4 outputs of a 3x3
 * convolution from 36 products in place of 144.
 *
 * It evaluates polynomials at 0, +-near, +-far and infinity. These points round several times less
 * than the textbook's 1 and 2. */
#ifndef KERNELS_CPU_VECTOR_WINOGRAD_H
#define KERNELS_CPU_VECTOR_WINOGRAD_H

#include "kernels/cpu/vector/simd.h"

enum { WINDOW = 3, OUTPUTS = 4, POINTS = 6, PRODUCTS = POINTS * POINTS };

#define NEAR 0.625F
#define FAR 1.5F
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
#define AT_ZERO (1 / (NEAR2 * FAR2))
#define AT_NEAR (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define AT_FAR (1 / (2 * FAR2 * (FAR2 - NEAR2)))

typedef enum transform {
    SPREAD_INPUT,    /* 6 to 6 */
    SPREAD_FILTER,   /* 3 to 6 */
    SPREAD_GRADIENT, /* 4 to 6 */
    GATHER_OUTPUT,   /* 6 to 4 */
    GATHER_FILTER    /* 6 to 3 */
} transform;

INLINE void put_pair(floats *out, floats even, float factor, floats odd) {
    out[0] = even + factor * odd;
    out[1] = even - factor * odd;
}

INLINE void transform_line(transform which, const floats *in, floats *out) {
    switch (which) {
    case SPREAD_INPUT:
        out[0] = NEAR2 * FAR2 * in[0] + (in[4] - (NEAR2 + FAR2) * in[2]);
        put_pair(out + 1, in[4] - FAR2 * in[2], NEAR, in[3] - FAR2 * in[1]);
        put_pair(out + 3, in[4] - NEAR2 * in[2], FAR, in[3] - NEAR2 * in[1]);
        out[5] = NEAR2 * FAR2 * in[1] + (in[5] - (NEAR2 + FAR2) * in[3]);
        break;
    case SPREAD_FILTER:
        out[0] = AT_ZERO * in[0];
        put_pair(out + 1, AT_NEAR * (in[0] + NEAR2 * in[2]), AT_NEAR * NEAR, in[1]);
        put_pair(out + 3, AT_FAR * (in[0] + FAR2 * in[2]), AT_FAR * FAR, in[1]);
        out[5] = in[2];
        break;
    case SPREAD_GRADIENT:
        out[0] = in[0];
        put_pair(out + 1, in[0] + NEAR2 * in[2], NEAR, in[1] + NEAR2 * in[3]);
        put_pair(out + 3, in[0] + FAR2 * in[2], FAR, in[1] + FAR2 * in[3]);
        out[5] = in[3];
        break;
    case GATHER_OUTPUT:
        out[0] = in[0] + (in[1] + in[2]) + (in[3] + in[4]);
        out[1] = NEAR * (in[1] - in[2]) + FAR * (in[3] - in[4]);
        out[2] = NEAR2 * (in[1] + in[2]) + FAR2 * (in[3] + in[4]);
        out[3] = in[5] + NEAR2 * NEAR * (in[1] - in[2]) + FAR2 * FAR * (in[3] - in[4]);
        break;
    default:
        out[0] = AT_ZERO * in[0] + AT_NEAR * (in[1] + in[2]) + AT_FAR * (in[3] + in[4]);
        out[1] = AT_NEAR * NEAR * (in[1] - in[2]) + AT_FAR * FAR * (in[3] - in[4]);
        out[2] = in[5] + AT_NEAR * NEAR2 * (in[1] + in[2]) + AT_FAR * FAR2 * (in[3] + in[4]);
    }
}

/* A square of vectors in memory. */
typedef struct square {
    void *first;
    ptrdiff_t down, across; /* in elements */
    autotune_type type;
} square;

INLINE void *element_at(void *first, autotune_type type, ptrdiff_t index) {
    return (char *)first + index * (ptrdiff_t)width_of(type);
}

INLINE void *vector_at(square of, int row, int column) {
    return element_at(of.first, of.type, row * of.down + column * of.across);
}

/* Along the rows, and then along the columns. */
INLINE void transform_square(transform which, square from, square to) {
    int ins = which == SPREAD_FILTER ? WINDOW : which == SPREAD_GRADIENT ? OUTPUTS : POINTS;
    int outs = which == GATHER_FILTER ? WINDOW : which == GATHER_OUTPUT ? OUTPUTS : POINTS;
    floats half[POINTS][POINTS];
    floats in[POINTS];
    floats out[POINTS];
    for (int i = 0; i < ins; i++) {
#pragma GCC unroll 6
        for (int j = 0; j < ins; j++)
            in[j] = load_whole(vector_at(from, i, j), from.type, 0);
        transform_line(which, in, half[i]);
    }
    for (int j = 0; j < outs; j++) {
#pragma GCC unroll 6
        for (int i = 0; i < ins; i++)
            in[i] = half[i][j];
        transform_line(which, in, out);
#pragma GCC unroll 6
        for (int i = 0; i < outs; i++)
            store_whole(vector_at(to, i, j), to.type, 0, out[i]);
    }
}

#endif
