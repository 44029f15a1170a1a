/* matmul.c - our own matrix product. It stands in where oneDNN declines, and competes with it under
 * max-autotune. Each thread takes blocks of c, copies what they need of a and b into fp32 that
 * stays in cache, and runs a register tile over it. */
#include "kernels/cpu/vector/transpose.h"
#include "kernels/cpu/vector/vector.h"

enum {
    TILE_ROWS = LANES == 16 ? 12 : 6, /* with two vectors a row, what the registers hold */
    TILE_COLUMNS = 2 * LANES,
    BLOCK_ROWS = 132,
    BLOCK_COLUMNS = 256,
    BLOCK_DEPTH = 256,
    /* A cache line of padding keeps neighbouring rows out of each other's cache sets. */
    A_ROW_PITCH = BLOCK_DEPTH + 16,
    A_DEPTH_PITCH = BLOCK_ROWS + 12,
    PANEL_DEPTH = BLOCK_DEPTH + 1,
    ROWS_AHEAD = 6 /* the hardware does not prefetch across rows a page apart */
};

typedef struct workspace {
    float a[BLOCK_DEPTH * A_DEPTH_PITCH];
    float b[BLOCK_COLUMNS * PANEL_DEPTH];   /* panels of TILE_COLUMNS, one after another */
    float sums[BLOCK_ROWS * BLOCK_COLUMNS]; /* between passes over the depth, tile after tile */
} workspace;

_Static_assert(BLOCK_ROWS *A_ROW_PITCH <= BLOCK_DEPTH * A_DEPTH_PITCH, "a fits either way round");

typedef struct block {
    span rows, columns, depth;
} block;

static size_t length(span of) {
    return of.end - of.begin;
}

/* Widens a rectangle of a row-major matrix into rows `pitch` apart. */
static void copy_rectangle(float *to, size_t pitch, const void *from, autotune_type type,
                           size_t stride, span rows, span columns) {
    for (size_t i = rows.begin; i < rows.end; i++, to += pitch)
        for (size_t j = 0; j < length(columns); j += LANES)
            store_whole(to, AUTOTUNE_F32, j,
                        load(from, type, i * stride + columns.begin + j, length(columns) - j));
}

static void pack_b(float *to, const void *b, const kernel_problem *p, const block *at) {
    size_t depth = length(at->depth);
    size_t width = length(at->columns);
    autotune_type type = p->type;
    for (size_t k = 0; k < depth; k++) {
        size_t start = (at->depth.begin + k) * p->columns + at->columns.begin;
        for (size_t j = 0; j < round_up(width, TILE_COLUMNS); j += LANES) {
            if (k + ROWS_AHEAD < depth && j < width)
                __builtin_prefetch((const char *)b +
                                   (start + ROWS_AHEAD * p->columns + j) * width_of(type));
            floats values = j < width ? load(b, type, start + j, width - j) : splat(0);
            size_t panel = j / TILE_COLUMNS * TILE_COLUMNS;
            store_whole(to, AUTOTUNE_F32, panel * PANEL_DEPTH + k * TILE_COLUMNS + j - panel,
                        values);
        }
    }
}

static void pack_b_transposed(float *to, const void *b, const kernel_problem *p, const block *at) {
    size_t depth = length(at->depth);
    size_t width = length(at->columns);
    size_t stride = p->depth;
    autotune_type type = p->type;
    for (size_t j = 0; j < round_up(width, TILE_COLUMNS); j += LANES) {
        size_t panel = j / TILE_COLUMNS * TILE_COLUMNS;
        size_t start = (at->columns.begin + j) * stride + at->depth.begin;
        for (size_t k = 0; k < depth; k += LANES) {
            floats square[LANES];
#pragma GCC unroll 16
            for (size_t i = 0; i < LANES; i++)
                square[i] =
                    j + i < width ? load(b, type, start + i * stride + k, depth - k) : splat(0);
            transpose(square);
#pragma GCC unroll 16
            for (size_t i = 0; i < LANES; i++)
                if (k + i < depth)
                    store_whole(to, AUTOTUNE_F32,
                                panel * PANEL_DEPTH + (k + i) * TILE_COLUMNS + j - panel,
                                square[i]);
        }
    }
}

typedef struct tile {
    floats rows[TILE_ROWS][2];
} tile;

/* Rows past the end of a hold leftovers. Their sums are never stored. */
INLINE void multiply_tile(tile *sums, bool first, const float *a, size_t row_pitch,
                          size_t depth_pitch, const float *b, size_t depth) {
    tile t = {0};
    if (!first)
        t = *sums;
#pragma GCC unroll 4
    for (size_t k = 0; k < depth; k++) {
        floats left = load_whole(b, AUTOTUNE_F32, k * TILE_COLUMNS);
        floats right = load_whole(b, AUTOTUNE_F32, k * TILE_COLUMNS + LANES);
#pragma GCC unroll 12
        for (size_t i = 0; i < TILE_ROWS; i++) {
            float value = a[i * row_pitch + k * depth_pitch];
            t.rows[i][0] += value * left;
            t.rows[i][1] += value * right;
        }
    }
    *sums = t;
}

static void finish_tile(const job *at, const tile *sums, size_t row, size_t height, size_t column,
                        size_t width) {
    const kernel_problem p = at->kernel->problem;
    void *c = at->operands[0];
    for (size_t j = 0; j < width; j += LANES) {
        floats bias = {0};
        if (p.flags & WITH_BIAS)
            bias = load(at->operands[3], AUTOTUNE_F32, column + j, width - j);
        for (size_t i = 0; i < height; i++) {
            floats value = sums->rows[i][j / LANES] + bias;
            store(c, p.out_type, (row + i) * p.columns + column + j, width - j,
                  p.flags & WITH_RELU ? relu(value) : value);
        }
    }
}

static void multiply_block(const job *at, workspace *work, const block *part) {
    const kernel_problem *p = &at->kernel->problem;
    size_t depth = length(part->depth);
    bool first = part->depth.begin == 0;
    tile *sums = (tile *)work->sums;
    for (size_t j = 0; j < length(part->columns); j += TILE_COLUMNS) {
        const float *b = work->b + j * PANEL_DEPTH;
        for (size_t i = 0; i < length(part->rows); i += TILE_ROWS) {
            if (p->flags & WITH_A_TRANSPOSED)
                multiply_tile(sums, first, work->a + i, 1, A_DEPTH_PITCH, b, depth);
            else
                multiply_tile(sums, first, work->a + i * A_ROW_PITCH, A_ROW_PITCH, 1, b, depth);
            if (part->depth.end == p->depth)
                finish_tile(at, sums, part->rows.begin + i,
                            size_min(TILE_ROWS, length(part->rows) - i), part->columns.begin + j,
                            size_min(TILE_COLUMNS, length(part->columns) - j));
            sums += depth < p->depth; /* with one pass, one tile's room serves them all */
        }
    }
}

static void run_block(const job *at, workspace *work, block *part, bool b_is_packed) {
    const kernel_problem *p = &at->kernel->problem;
    int passes = (int)divide_up(p->depth, BLOCK_DEPTH);
    for (int pass = 0; pass < passes; pass++) {
        part->depth = span_of(p->depth, 16, pass, passes);
        if (p->flags & WITH_A_TRANSPOSED)
            copy_rectangle(work->a, A_DEPTH_PITCH, at->operands[1], p->type, p->rows, part->depth,
                           part->rows);
        else
            copy_rectangle(work->a, A_ROW_PITCH, at->operands[1], p->type, p->depth, part->rows,
                           part->depth);
        if (passes > 1 || !b_is_packed)
            (p->flags & WITH_B_TRANSPOSED ? pack_b_transposed : pack_b)(work->b, at->operands[2], p,
                                                                        part);
        multiply_block(at, work, part);
    }
}

static double matmul_part(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    span rows = {0, p->rows};
    span columns = {0, p->columns};
    if (p->rows >= p->columns)
        rows = span_of(p->rows, TILE_ROWS, at->part, at->parts);
    else
        columns = span_of(p->columns, TILE_COLUMNS, at->part, at->parts);
    for (size_t j = columns.begin; j < columns.end; j += BLOCK_COLUMNS) {
        for (size_t i = rows.begin; i < rows.end; i += BLOCK_ROWS) {
            block part = {.rows = {i, size_min(rows.end, i + BLOCK_ROWS)},
                          .columns = {j, size_min(columns.end, j + BLOCK_COLUMNS)}};
            run_block(at, (workspace *)at->kernel->plan + at->part, &part, i > rows.begin);
        }
    }
    return 0;
}

static int matmul_parts(const kernel *self) {
    const kernel_problem *p = &self->problem;
    return parts_for(self, p->rows * p->columns * p->depth / 16);
}

size_t NAMED(matmul_workspace)(const kernel *self) {
    return (size_t)matmul_parts(self) * sizeof(workspace);
}

void NAMED(matmul)(const kernel *self, void *const *operands) {
    run_parts(self, operands, matmul_parts(self), matmul_part);
}
