/* product.c - each thread packs a block of b that stays in its L2 cache, and runs strips of a,
 * which stay in L1, across it. */
#include "kernels/cpu/vector/product.h"

#include "kernels/cpu/vector/transpose.h"

enum {
    BLOCK_ROWS = 22 * STRIP_GROUP,
    BLOCK_COLUMNS = 256,
    BLOCK_DEPTH = 256,
    PITCH = 256 + LINE, /* of a row of either */
    PANEL_PITCH = (BLOCK_DEPTH + 1) * TILE_COLUMNS,
    ROWS_AHEAD = 6 /* the hardware does not prefetch across rows a page apart */
};

typedef struct room {
    float a[BLOCK_DEPTH * STRIP_GROUP + LINE];
    float b[BLOCK_COLUMNS / TILE_COLUMNS * PANEL_PITCH];
    float sums[BLOCK_ROWS * BLOCK_COLUMNS]; /* between passes over the depth, tile after tile */
} room;

INLINE void fetch_as(autotune_type type, const matrix *self, float *to, size_t pitch, span rows,
                     span columns) {
    size_t width = length(columns);
    size_t stride = self->stride * width_of(type);
    const char *from =
        (const char *)self->data + rows.begin * stride + columns.begin * width_of(type);
    for (size_t i = rows.begin; i < rows.end; i++, to += pitch, from += stride) {
        size_t j = 0;
        for (; j + LINE <= width; j += LINE) {
            __builtin_prefetch(from + ROWS_AHEAD * stride + j * width_of(type));
            for (size_t lane = 0; lane < LINE; lane += LANES)
                store_floats(to + j + lane, load_whole(from, type, j + lane));
        }
        for (; j < width; j += LANES)
            store_floats(to + j, load(from, type, j, width - j));
    }
}

static void fetch_plain(const matrix *self, float *to, size_t pitch, span rows, span columns) {
    if (self->type == AUTOTUNE_F32)
        fetch_as(AUTOTUNE_F32, self, to, pitch, rows, columns);
    else
        fetch_as(AUTOTUNE_BF16, self, to, pitch, rows, columns);
}

matrix NAMED(plain_matrix)(const void *data, autotune_type type, size_t stride, bool transposed) {
    return (matrix){fetch_plain, data, type, stride, transposed};
}

void NAMED(finish_plain)(const product *self, const float *sums, span rows, span columns) {
    const product p = *self;
    for (size_t j = columns.begin; j < columns.end; j += LANES, sums += LANES) {
        floats bias = p.bias ? load(p.bias, AUTOTUNE_F32, j, columns.end - j) : splat(0);
        for (size_t i = rows.begin; i < rows.end; i++) {
            floats value = load_floats(sums + (i - rows.begin) * TILE_COLUMNS) + bias;
            store(p.c, p.out_type, i * p.columns + j, columns.end - j,
                  p.relu ? relu(value) : value);
        }
    }
}

/* Where a vector of columns starts among the panels. */
static size_t in_panels(size_t column, size_t pitch) {
    return column / TILE_COLUMNS * pitch + column % TILE_COLUMNS;
}

/* With `paired`, these two pack half as many steps. An odd depth ends with a zero. */
INLINE void pack_straight(bool paired, const matrix *b, float *to, size_t pitch, span depth,
                          span columns) {
    _Alignas(64) float rows[8][PITCH];
    size_t width = length(columns);
    for (size_t k = depth.begin; k < depth.end;
         k += 8, to += (size_t)(8 >> paired) * TILE_COLUMNS) {
        span some = up_to(k, 8, depth.end);
        b->fetch(b, rows[0], PITCH, some, columns);
        if (paired && length(some) % 2)
            memset(rows[length(some)], 0, sizeof rows[0]);
        for (size_t j = 0; j < round_up(width, TILE_COLUMNS); j += LANES) {
            for (size_t i = 0; i < length(some); i += 1 + paired) {
                floats value = j < width ? load(rows[i], AUTOTUNE_F32, j, width - j) : splat(0);
                if (paired && j < width)
                    value = pair_across(value, load(rows[i + 1], AUTOTUNE_F32, j, width - j));
                store_floats(to + in_panels(j, pitch) + (i >> paired) * TILE_COLUMNS, value);
            }
        }
    }
}

/* In place. */
static void pair_rows(float *rows, size_t count, size_t depth) {
    for (float *row = rows; row < rows + count * PITCH; row += PITCH)
        for (size_t k = 0; k < depth; k += (size_t)2 * LANES)
            store_floats(row + k / 2,
                         pair_along(load(row, AUTOTUNE_F32, k, depth - k),
                                    k + LANES < depth
                                        ? load(row, AUTOTUNE_F32, k + LANES, depth - k - LANES)
                                        : splat(0)));
}

static void pack_transposed(bool paired, const matrix *b, float *to, size_t pitch, span depth,
                            span columns) {
    size_t steps = (length(depth) + paired) >> paired;
    _Alignas(64) float rows[LANES][PITCH];
    for (size_t j = 0; j < round_up(length(columns), TILE_COLUMNS); j += LANES) {
        span some = up_to(size_min(columns.begin + j, columns.end), LANES, columns.end);
        float *panel = to + in_panels(j, pitch);
        b->fetch(b, rows[0], PITCH, some, depth);
        if (paired)
            pair_rows(rows[0], length(some), length(depth));
        memset(rows + length(some), 0, (LANES - length(some)) * sizeof rows[0]);
        for (size_t k = 0; k < steps; k += LANES) {
            floats square[LANES];
#pragma GCC unroll 16
            for (size_t i = 0; i < LANES; i++)
                square[i] = load_floats(rows[i] + k);
            transpose(square);
#pragma GCC unroll 16
            for (size_t i = 0; i < LANES; i++)
                if (k + i < steps)
                    store_floats(panel + (k + i) * TILE_COLUMNS, square[i]);
        }
    }
}

static void pack_block(bool paired, const matrix *b, float *to, size_t pitch, span depth,
                       span columns) {
    if (b->transposed)
        pack_transposed(paired, b, to, pitch, depth, columns);
    else if (paired)
        pack_straight(true, b, to, pitch, depth, columns);
    else
        pack_straight(false, b, to, pitch, depth, columns);
}

void NAMED(pack_panels)(const matrix *b, float *to, size_t pitch, span depth, span columns) {
    for (size_t j = 0; j < length(columns); j += BLOCK_COLUMNS)
        for (size_t k = 0; k < length(depth); k += BLOCK_DEPTH)
            pack_block(false, b, to + in_panels(j, pitch) + k * TILE_COLUMNS, pitch,
                       up_to(depth.begin + k, BLOCK_DEPTH, depth.end),
                       up_to(columns.begin + j, BLOCK_COLUMNS, columns.end));
}

typedef struct block {
    span rows, columns, depth;
} block;

/* Rows past the end of a are zeros, since leftovers could be slow subnormals. */
static void fetch_a(bool paired, const matrix *a, float *to, span rows, span depth) {
    size_t spare = round_up(length(rows), ROW_UNIT) - length(rows);
    if (!a->transposed) {
        a->fetch(a, to, PITCH, rows, depth);
        if (paired)
            pair_rows(to, length(rows), length(depth));
        memset(to + length(rows) * PITCH, 0, spare * PITCH * sizeof(float));
        return;
    }
    a->fetch(a, to, STRIP_GROUP, depth, rows);
    for (size_t k = 0; spare && k < length(depth); k++)
        memset(to + k * STRIP_GROUP + length(rows), 0, spare * sizeof(float));
    for (size_t k = 0; paired && k < length(depth); k += 2) {
        const float *from = to + k * STRIP_GROUP;
        for (size_t i = 0; i < STRIP_GROUP; i += LANES)
            store_floats(to + k / 2 * STRIP_GROUP + i,
                         pair_across(load_floats(from + i),
                                     k + 1 < length(depth) ? load_floats(from + STRIP_GROUP + i)
                                                           : splat(0)));
    }
}

INLINE void multiply_block(bool transposed, bool paired, const product *p, room *work, block part) {
    size_t group = transposed ? STRIP_GROUP : TILE_ROWS;
    size_t depth = length(part.depth);
    float *sums = work->sums;
    for (size_t top = part.rows.begin; top < part.rows.end; top += group) {
        span fetched = up_to(top, group, part.rows.end);
        fetch_a(paired, &p->a, work->a, fetched, part.depth);
        for (size_t i = top; i < fetched.end; i += TILE_ROWS) {
            const float *b = work->b;
            for (size_t j = part.columns.begin; j < part.columns.end; j += TILE_COLUMNS) {
                for (size_t line = 0; depth < p->depth && line < TILE_SIZE; line += LINE)
                    __builtin_prefetch(sums + line, 1);
                multiply_tile(fetched.end - i,
                              (tile_product){sums, TILE_COLUMNS, part.depth.begin > 0,
                                             work->a + (i - top), transposed ? 1 : PITCH,
                                             transposed ? STRIP_GROUP : 1, b,
                                             (depth + paired) >> paired, paired});
                if (part.depth.end == p->depth)
                    p->finish(p, sums, up_to(i, TILE_ROWS, fetched.end),
                              up_to(j, TILE_COLUMNS, part.columns.end));
                b += PANEL_PITCH;
                sums +=
                    depth < p->depth ? TILE_SIZE : 0; /* with one pass, one tile serves them all */
            }
        }
    }
}

static void run_block(const product *p, room *work, block part, bool b_is_packed) {
    int passes = (int)size_max(1, divide_up(p->depth, BLOCK_DEPTH));
    bool paired = MULTIPLIES_PAIRS && p->type == AUTOTUNE_BF16;
    for (int pass = 0; pass < passes; pass++) {
        part.depth = span_of(p->depth, LINE, pass, passes);
        if (passes > 1 || !b_is_packed)
            pack_block(paired, &p->b, work->b, PANEL_PITCH, part.depth, part.columns);
        if (p->a.transposed && paired)
            multiply_block(true, true, p, work, part);
        else if (p->a.transposed)
            multiply_block(true, false, p, work, part);
        else if (paired)
            multiply_block(false, true, p, work, part);
        else
            multiply_block(false, false, p, work, part);
    }
}

void NAMED(multiply)(const product *self, const job *at) {
    span rows = {0, self->rows};
    span columns = {0, self->columns};
    if (self->rows >= self->columns)
        rows = span_of(self->rows, ROW_UNIT, at->part, at->parts);
    else
        columns = span_of(self->columns, TILE_COLUMNS, at->part, at->parts);
    int across = (int)divide_up(length(columns), BLOCK_COLUMNS);
    int down = (int)divide_up(length(rows), BLOCK_ROWS);
    for (int j = 0; j < across; j++)
        for (int i = 0; i < down; i++)
            run_block(self, (room *)workspace_of(at->kernel) + at->part,
                      (block){.rows = span_within(rows, STRIP_GROUP, i, down),
                              .columns = span_within(columns, TILE_COLUMNS, j, across)},
                      i > 0);
}

int NAMED(product_parts)(const kernel *self) {
    return parts_for(self, (size_t)(problem_flops(&self->problem) / 32));
}

size_t NAMED(product_workspace)(const kernel *self) {
    return (size_t)NAMED(product_parts)(self) * sizeof(room);
}
