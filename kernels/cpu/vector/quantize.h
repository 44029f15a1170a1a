/* quantize.h - packed fp32 operands as scaled 16-bit integers, of which one instruction multiplies
 * twice as many.
 *
 * Each row of a, and each column of b, is scaled to a norm just under 2^15. So no sum of products
 * can overflow, and values of like size are rounded about as finely as by TF32.
 *
 * But that rounding is of the norm, not of each value, which is hard on small ones in two ways.
 * They may meet large ones: so b's rows are first given one size, and a's columns take up the
 * difference. And many may add up, as a softmax's do: so a is dithered, which keeps their sum.
 *
 * Values k and k + half the depth make step k, which needs no shuffle and works in place. */
#ifndef KERNELS_CPU_VECTOR_QUANTIZE_H
#define KERNELS_CPU_VECTOR_QUANTIZE_H

#include "kernels/cpu/vector/matrix.h"

/* Of a block, whose depth and columns are at most LONGEST_FETCH. A unit is what 1 stands for. */
typedef struct scales {
    _Alignas(64) float weights[LONGEST_FETCH]; /* of a's columns */
    float dither[LONGEST_FETCH];
    float column_units[LONGEST_FETCH];
    float row_units[STRIP_GROUP];
} scales;

/* This comes first. The panels end up at half their pitch. */
void NAMED(quantize_b)(panels b, size_t depth, size_t columns, scales *to);

/* What pack_rows() made of at most TILE_ROWS, and what pack_straight() made of a STRIP_GROUP. */
void NAMED(quantize_rows)(float *a, size_t rows, size_t depth, scales *by);
void NAMED(quantize_group)(float *a, size_t rows, size_t depth, scales *by);

#endif
