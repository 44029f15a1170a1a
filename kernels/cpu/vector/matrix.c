#include "kernels/cpu/vector/matrix.h"

#include "kernels/cpu/vector/transpose.h"

enum { ROWS_AT_ONCE = 8 };

static area locate_plain(const matrix *self, span rows, span columns) {
    size_t size = width_of(self->type);
    return (area){(const char *)self->data + (rows.begin * self->stride + columns.begin) * size,
                  length(columns) * size, self->stride * size, length(rows)};
}

static void fetch_plain(const matrix *self, autotune_type as, float *to, size_t pitch, span rows,
                        span columns) {
    area from = locate_plain(self, rows, columns);
    for (size_t i = 0; i < from.rows; i++)
        copy_values(to + i * pitch, as, from.first + i * from.stride, self->type, length(columns));
}

matrix NAMED(plain_matrix)(const void *data, autotune_type type, size_t stride, bool transposed) {
    return (matrix){fetch_plain, locate_plain, data, type, stride, transposed};
}

/* A rectangle where it lies, if it can be read there, or else in `spare`. */
static area view_of(const matrix *from, autotune_type as, float *spare, span rows, span columns) {
    if (from->fetch == fetch_plain && from->type == as)
        return locate_plain(from, rows, columns);
    from->fetch(from, as, spare, FETCH_PITCH, rows, columns);
    return (area){(const char *)spare, length(columns) * width_of(as), FETCH_PITCH * sizeof(float),
                  length(rows)};
}

INLINE floats step_of(bool paired, area rows, size_t i, size_t j, size_t left) {
    const char *row = rows.first + i * rows.stride;
    floats value = load(row, packed_type(paired), j, left);
    if (!paired)
        return value;
    floats next = i + 1 < rows.rows ? load(row + rows.stride, AUTOTUNE_BF16, j, left) : splat(0);
    return (floats)((words)value >> 16 | (words)next);
}

INLINE void pack_steps(bool paired, area rows, panels to, size_t count) {
    for (size_t first = 0; first < count; first += to.width, to.first += to.pitch) {
        for (size_t j = first; j < first + to.width; j += LANES) {
            float *step = to.first + j - first;
            if (j + LANES <= count && rows.rows == ROWS_AT_ONCE) {
                area whole = {rows.first, rows.width, rows.stride, ROWS_AT_ONCE};
#pragma GCC unroll 8
                for (size_t i = 0; i < ROWS_AT_ONCE; i += 1 + paired, step += to.width)
                    store_floats(step, step_of(paired, whole, i, j, LANES));
                continue;
            }
            for (size_t i = 0; i < rows.rows; i += 1 + paired, step += to.width)
                store_floats(step, j < count ? step_of(paired, rows, i, j, count - j) : splat(0));
        }
    }
}

void NAMED(pack_straight)(const matrix *from, panels to, span depth, span columns) {
    _Alignas(64) float spare[ROWS_AT_ONCE * FETCH_PITCH];
    for (size_t k = depth.begin; k < depth.end; k += ROWS_AT_ONCE) {
        area rows = view_of(from, packed_type(to.paired), spare, up_to(k, ROWS_AT_ONCE, depth.end),
                            columns);
        if (MULTIPLIES_PAIRS && to.paired)
            pack_steps(true, rows, to, length(columns));
        else
            pack_steps(false, rows, to, length(columns));
        to.first += (ROWS_AT_ONCE >> to.paired) * to.width;
    }
}

/* LANES rows, of which some may be missing, by `left` bytes at most. */
INLINE void turn_square(area rows, size_t left, float *to, size_t pitch) {
    floats square[LANES];
#pragma GCC unroll 16
    for (size_t i = 0; i < LANES; i++)
        square[i] = i < rows.rows ? load_bytes(rows.first + i * rows.stride, left) : splat(0);
    transpose(square);
#pragma GCC unroll 16
    for (size_t i = 0; i < LANES; i++)
        if (i * sizeof(float) < left)
            store_floats(to + i * pitch, square[i]);
}

void NAMED(pack_transposed)(const matrix *from, panels to, span depth, span columns) {
    _Alignas(64) float spare[LANES * FETCH_PITCH];
    for (size_t j = 0; j < round_up(length(columns), to.width); j += LANES) {
        span some = up_to(size_min(columns.begin + j, columns.end), LANES, columns.end);
        area rows = view_of(from, packed_type(to.paired), spare, some, depth);
        float *steps = to.first + j / to.width * to.pitch + j % to.width;
        for (size_t done = 0; done < rows.width;
             done += sizeof(floats), steps += LANES * to.width) {
            if (rows.rows == LANES && done + sizeof(floats) <= rows.width)
                turn_square((area){rows.first + done, 0, rows.stride, LANES}, sizeof(floats), steps,
                            to.width);
            else
                turn_square((area){rows.first + done, 0, rows.stride, rows.rows}, rows.width - done,
                            steps, to.width);
        }
    }
}

void NAMED(pack_panels)(const matrix *from, panels to, span depth, span columns) {
    size_t deepest = (size_t)LONGEST_FETCH << to.paired;
    for (size_t j = 0; j < length(columns); j += LONGEST_FETCH) {
        for (size_t k = 0; k < length(depth); k += deepest) {
            panels part = to;
            part.first += j / to.width * to.pitch + (k >> to.paired) * to.width;
            (from->transposed ? NAMED(pack_transposed) : NAMED(pack_straight))(
                from, part, up_to(depth.begin + k, deepest, depth.end),
                up_to(columns.begin + j, LONGEST_FETCH, columns.end));
        }
    }
}

void NAMED(pack_rows)(const matrix *from, bool paired, float *to, size_t pitch, span rows,
                      span depth) {
    size_t steps = (length(depth) + paired) >> paired;
    from->fetch(from, packed_type(paired), to, pitch, rows, depth);
    for (size_t i = 0; paired && length(depth) % 2 && i < length(rows); i++)
        memset((uint16_t *)(to + i * pitch) + length(depth), 0, sizeof(uint16_t));
    for (size_t i = length(rows); i < round_up(length(rows), ROW_UNIT); i++)
        memset(to + i * pitch, 0, steps * sizeof(float));
}
