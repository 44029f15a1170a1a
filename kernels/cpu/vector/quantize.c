#include "kernels/cpu/vector/quantize.h"

#include "kernels/cpu/vector/transpose.h"

#define NORM 32760.0F

/* Every sum of squares starts here, so that zeros have a scale. One that overflows, or holds a NaN,
 * makes a unit that is not finite, and so results that are not. */
#define LEAST_SQUARES 0x1p-120F

/* Adding 1.5 * 2^23 rounds to the nearest integer, and leaves that in the lowest bits. */
INLINE floats round_pair(floats low, floats high) {
    return (floats)(((words)(low + 0x1.8p23F) & 0xFFFF) | (words)(high + 0x1.8p23F) << 16);
}

INLINE floats round_dithered(floats low, floats high, floats scale, const float *dither) {
    return round_pair(low * scale + load_floats(dither), high * scale - load_floats(dither));
}

/* Multiples of the golden ratio spread evenly, in any stretch. Under a half, so zeros stay. */
static void make_dither(float *to, size_t count) {
    for (size_t k = 0; k < count; k += LANES) {
        floats turns = (lane_numbers() + (float)(int)k) * 0.618034F;
        store_floats(to + k, (turns - (turns + 0x1.8p23F - 0x1.8p23F)) * 0.9999F);
    }
}

/* The sum of each of LANES vectors. */
INLINE floats lane_sums(floats *vectors) {
    transpose(vectors);
    floats sums = vectors[0];
#pragma GCC unroll 16
    for (size_t i = 1; i < LANES; i++)
        sums += vectors[i];
    return sums;
}

/* LANES columns of a panel. */
typedef struct band {
    const float *first;
    size_t width, depth;
    const float *factors; /* that each step's values count by, or NULL */
} band;

INLINE floats value_at(band of, size_t k) {
    floats value = load_floats(of.first + k * of.width);
    return of.factors ? value * of.factors[k] : value;
}

INLINE floats norms_of(band of) {
    enum { CHAINS = 8 };
    floats squares[CHAINS] = {0};
    size_t k = 0;
    for (; k + CHAINS <= of.depth; k += CHAINS) {
#pragma GCC unroll 8
        for (size_t i = 0; i < CHAINS; i++)
            squares[i] += value_at(of, k + i) * value_at(of, k + i);
    }
    floats sum = splat(LEAST_SQUARES);
    for (; k < of.depth; k++)
        sum += value_at(of, k) * value_at(of, k);
#pragma GCC unroll 8
    for (size_t i = 0; i < CHAINS; i++)
        sum += squares[i];
    return square_root(sum);
}

INLINE floats step_from(floats low, floats high, floats scale, const float *dither, size_t k) {
    return dither ? round_dithered(low, high, scale, dither + k)
                  : round_pair(low * scale, high * scale);
}

/* Returns the units. */
INLINE floats quantize_band(band of, const float *dither, float *to) {
    floats norms = norms_of(of);
    floats scale = NORM / norms;
    size_t half = divide_up(of.depth, 2);
    size_t k = 0;
#pragma GCC unroll 4
    for (; k < of.depth / 2; k++)
        store_floats(to + k * of.width,
                     step_from(value_at(of, k), value_at(of, k + half), scale, dither, k));
    if (k < half)
        store_floats(to + k * of.width, step_from(value_at(of, k), splat(0), scale, dither, k));
    return norms * (1 / NORM);
}

INLINE float *band_at(panels b, size_t column) {
    return b.first + column / TILE_COLUMNS * b.pitch + column % TILE_COLUMNS;
}

/* The norms of b's rows, once its columns have one size: a large column must not speak for all. */
static void weigh_rows(panels b, size_t depth, size_t columns, float *weights) {
    _Alignas(64) float evening[LONGEST_FETCH];
    for (size_t j = 0; j < columns; j += LANES) {
        store_floats(evening + j, 1 / norms_of((band){band_at(b, j), TILE_COLUMNS, depth}));
        for (size_t k = depth; k % LANES; k++)
            store_floats(band_at(b, j) + k * TILE_COLUMNS, splat(0));
    }
    for (size_t k = 0; k < depth; k += LANES) {
        floats squares[LANES] = {0};
        for (size_t j = 0; j < columns; j += LANES) {
            const float *first = band_at(b, j) + k * TILE_COLUMNS;
#pragma GCC unroll 16
            for (size_t i = 0; i < LANES; i++) {
                floats value = load_floats(first + i * TILE_COLUMNS) * load_floats(evening + j);
                squares[i] += value * value;
            }
        }
        store_floats(weights + k, square_root(lane_sums(squares) + LEAST_SQUARES));
    }
}

void NAMED(quantize_b)(panels b, size_t depth, size_t columns, scales *to) {
    _Alignas(64) float lightening[LONGEST_FETCH];
    panels halved = {b.first, b.width, b.pitch / 2};
    columns = round_up(columns, TILE_COLUMNS);
    weigh_rows(b, depth, columns, to->weights);
    for (size_t k = 0; k < depth; k += LANES)
        store_floats(lightening + k, 1 / load_floats(to->weights + k));
    for (size_t j = 0; j < columns; j += LANES)
        store_floats(to->column_units + j,
                     quantize_band((band){band_at(b, j), TILE_COLUMNS, depth, lightening}, NULL,
                                   band_at(halved, j)));
    make_dither(to->dither, divide_up(depth, 2) + STRIP_GROUP);
}

void NAMED(quantize_group)(float *a, size_t rows, size_t depth, scales *by) {
    for (size_t i = 0; i < round_up(rows, ROW_UNIT); i += LANES)
        store_floats(
            by->row_units + i,
            quantize_band((band){a + i, STRIP_GROUP, depth, by->weights}, by->dither + i, a + i));
}

void NAMED(quantize_rows)(float *a, size_t rows, size_t depth, scales *by) {
    floats squares[2 * LANES] = {0};
    for (size_t i = rows; i < TILE_ROWS; i++)
        memset(a + i * FETCH_PITCH, 0, depth * sizeof *a);
    for (size_t k = 0; k < depth; k += LANES) {
        floats weights = load_floats(by->weights + k);
#pragma GCC unroll 12
        for (size_t i = 0; i < TILE_ROWS; i++) {
            floats value = load(a + i * FETCH_PITCH, AUTOTUNE_F32, k, depth - k) * weights;
            store_floats(a + i * FETCH_PITCH + k, value);
            squares[i] += value * value;
        }
    }
    _Alignas(64) float factors[2 * LANES];
    for (size_t i = 0; i < TILE_ROWS; i += LANES) {
        floats norms = square_root(lane_sums(squares + i) + LEAST_SQUARES);
        store_floats(by->row_units + i, norms * (1 / NORM));
        store_floats(factors + i, NORM / norms);
    }
    size_t half = divide_up(depth, 2);
    for (size_t i = 0; i < TILE_ROWS; i++, a += FETCH_PITCH) {
#pragma GCC unroll 4
        for (size_t k = 0; k < half; k += LANES)
            store_floats(a + k, round_dithered(load_floats(a + k), load_floats(a + k + half),
                                               splat(factors[i]), by->dither + k + i));
    }
}
