/* winograd.c - 3x3 convolutions of stride 1 and their gradients, with channels last. Images are cut
 * into cells of 4x4 outputs. Once transformed, each of a cell's 36 points is one matrix product.
 * Transformed values stay fp32 whatever the images' type: rounding them would cost many bits. */
#include "kernels/cpu/vector/winograd.h"

#include "kernels/cpu/claims.h"
#include "kernels/cpu/settings.h"
#include "kernels/cpu/vector/image.h"
#include "kernels/cpu/vector/tile.h"
#include "kernels/cpu/vector/transpose.h"
#include "kernels/cpu/vector/vector.h"

enum {
    CELLS_AT_ONCE = 24,  /* that share a pass over the filter */
    DEPTH_AT_ONCE = 128, /* cells that a filter's gradient sums in one go */
    SUMS_PITCH = STRIP_GROUP * TILE_COLUMNS + LINE /* from one point's sums to the next's */
};

typedef struct plan {
    image in, out; /* for a filter's gradient, x and dy */
    size_t padding;
    size_t down, across, cells;
    void *filter; /* of the images' type; its gradient is fp32 */
    const float *bias;
    bool flipped; /* the data's gradient runs the filter backwards */
    /* Whichever is smaller is transformed once for all threads; the other, piece by piece. */
    bool shares_filter;
    size_t input_pitch, filter_pitch; /* from one point to the next */
    size_t shared_size, own_size;     /* in floats */
    float *shared;
    claims *units;
    size_t at_once; /* cells */
    span batch;     /* of cells */
    bool looks_ahead;
} plan;

static float *own_room(const plan *w, const job *at) {
    return w->shared + w->shared_size + (size_t)at->part * w->own_size;
}

INLINE square points_at(float *first, size_t pitch) {
    return (square){first, POINTS * (ptrdiff_t)pitch, (ptrdiff_t)pitch, AUTOTUNE_F32};
}

INLINE square packed(float *first, int side) {
    return (square){first, (ptrdiff_t)side * LANES, LANES, AUTOTUNE_F32};
}

static pixel corner_of(const plan *w, size_t cell, size_t padding) {
    pixel at = pixel_at(cell, w->down, w->across);
    return (pixel){at.sample, at.row * OUTPUTS - padding, at.column * OUTPUTS - padding};
}

static bool is_whole(const image *of, pixel corner, size_t side) {
    return is_inside(of, corner) &&
           is_inside(of, (pixel){0, corner.row + side - 1, corner.column + side - 1});
}

INLINE square pixels_at(autotune_type type, const image *of, pixel corner, size_t channel) {
    ptrdiff_t channels = of->shape.channels;
    return (square){element_at(of->data, type, (ptrdiff_t)index_of(of, corner, channel)),
                    channels * of->shape.width, channels, type};
}

/* Each `group` channels of a point lie together, and the next group is `group_pitch` on. */
INLINE void spread_cell_as(autotune_type type, transform which, const image *of, pixel corner,
                           float *to, size_t pitch, size_t group, size_t group_pitch) {
    size_t side = which == SPREAD_INPUT ? POINTS : OUTPUTS;
    bool whole = is_whole(of, corner, side);
    const void *sources[PRODUCTS];
    _Alignas(64) float edge[PRODUCTS * LANES];
    for (size_t i = 0; !whole && i < side * side; i++) {
        pixel at = {corner.sample, corner.row + i / side, corner.column + i % side};
        sources[i] = is_inside(of, at) ? pixels_at(type, of, at, 0).first : NULL;
        store_floats(edge + i * LANES, splat(0));
    }
    for (size_t c = 0; c < of->shape.channels; c += LANES) {
        for (size_t i = 0; !whole && i < side * side; i++)
            if (sources[i])
                store_floats(edge + i * LANES, load_whole(sources[i], type, c));
        square points = points_at(to + c / group * group_pitch + c % group, pitch);
        if (whole)
            transform_square(which, pixels_at(type, of, corner, c), points);
        else
            transform_square(which, packed(edge, (int)side), points);
    }
}

INLINE void spread_cell(transform which, const image *of, pixel corner, float *to, size_t pitch,
                        size_t group, size_t group_pitch) {
    if (of->type == AUTOTUNE_F32)
        spread_cell_as(AUTOTUNE_F32, which, of, corner, to, pitch, group, group_pitch);
    else
        spread_cell_as(AUTOTUNE_BF16, which, of, corner, to, pitch, group, group_pitch);
}

/* As [point][cell][channel]. */
static void spread_inputs(const plan *w, float *to, span cells) {
    size_t channels = w->in.shape.channels;
    for (size_t cell = cells.begin; cell < cells.end; cell++, to += channels + LINE)
        spread_cell(SPREAD_INPUT, &w->in, corner_of(w, cell, w->padding), to, w->input_pitch, LANES,
                    LANES);
    /* A tile works on a few rows past the last. */
    size_t spare = round_up(length(cells), ROW_UNIT) - length(cells);
    for (size_t point = 0; spare && point < PRODUCTS; point++)
        memset(to + point * w->input_pitch, 0, spare * (channels + LINE) * sizeof *to);
}

/* One panel of the output's channels, as [point][input's channel][TILE_COLUMNS]. */
INLINE void spread_filter_as(autotune_type type, const plan *w, float *to, size_t first) {
    size_t depth = w->in.shape.channels;
    ptrdiff_t width = w->flipped ? w->out.shape.channels : w->in.shape.channels;
    ptrdiff_t taps = (ptrdiff_t)WINDOW * WINDOW;
    for (size_t k = 0; w->flipped && k < depth; k++) {
        size_t last_tap = ((k + 1) * taps - 1) * width + first;
        for (size_t j = 0; j < TILE_COLUMNS; j += LANES)
            transform_square(SPREAD_FILTER,
                             (square){element_at(w->filter, type, (ptrdiff_t)(last_tap + j)),
                                      -WINDOW * width, -width, type},
                             points_at(to + k * TILE_COLUMNS + j, w->filter_pitch));
    }
    for (size_t c = 0; !w->flipped && c < depth; c += LANES) {
        floats turned[2][WINDOW * WINDOW][LANES];
        for (size_t i = 0; i < (size_t)(2 * taps); i++) {
            size_t from = ((first + i / taps * LANES) * taps + i % taps) * width + c;
            floats *vectors = turned[i / taps][i % taps];
#pragma GCC unroll 16
            for (size_t lane = 0; lane < LANES; lane++)
                vectors[lane] = load_whole(w->filter, type, from + lane * taps * width);
            transpose(vectors);
        }
        for (size_t i = 0; i < TILE_COLUMNS; i++)
            transform_square(SPREAD_FILTER,
                             (square){&turned[i % 2][0][i / 2], (ptrdiff_t)WINDOW * LANES * LANES,
                                      (ptrdiff_t)LANES * LANES, AUTOTUNE_F32},
                             points_at(to + c * TILE_COLUMNS + i * LANES, w->filter_pitch));
    }
}

static void spread_filter(const plan *w, float *to, size_t first) {
    if (w->in.type == AUTOTUNE_F32)
        spread_filter_as(AUTOTUNE_F32, w, to, first);
    else
        spread_filter_as(AUTOTUNE_BF16, w, to, first);
}

INLINE void gather_cell(autotune_type type, const plan *w, float *sums, size_t cell, size_t first) {
    pixel corner = corner_of(w, cell, 0);
    bool direct = is_whole(&w->out, corner, OUTPUTS) && !w->bias;
    _Alignas(64) float edge[OUTPUTS * OUTPUTS * LANES];
    for (size_t j = 0; j < TILE_COLUMNS; j += LANES) {
        square points = points_at(sums + j, SUMS_PITCH);
        if (direct) {
            transform_square(GATHER_OUTPUT, points, pixels_at(type, &w->out, corner, first + j));
            continue;
        }
        transform_square(GATHER_OUTPUT, points, packed(edge, OUTPUTS));
        floats bias = w->bias ? load_floats(w->bias + first + j) : splat(0);
        for (size_t i = 0; i < (size_t)OUTPUTS * OUTPUTS; i++) {
            pixel at = {corner.sample, corner.row + i / OUTPUTS, corner.column + i % OUTPUTS};
            if (is_inside(&w->out, at))
                store_whole(w->out.data, type, index_of(&w->out, at, first + j),
                            load_floats(edge + i * LANES) + bias);
        }
    }
}

static void expect_point(lookahead *ahead, const float *b, size_t b_count, const float *a,
                         size_t a_count) {
    lookahead_put(ahead, 0, (area){(const char *)a, a_count * sizeof *a, 0, 1});
    lookahead_put(ahead, 1, (area){(const char *)b, b_count * sizeof *b, 0, 1});
}

/* At most STRIP_GROUP cells, by one panel. */
static void convolve(const plan *w, float *sums, const float *inputs, const float *filter,
                     span cells, size_t first) {
    size_t depth = w->in.shape.channels;
    lookahead ahead = {0};
    for (size_t point = 0; point < PRODUCTS; point++) {
        if (w->looks_ahead && point + 1 < PRODUCTS)
            expect_point(&ahead, filter + (point + 1) * w->filter_pitch, depth * TILE_COLUMNS,
                         inputs + (point + 1) * w->input_pitch, length(cells) * (depth + LINE));
        for (size_t i = 0; i < length(cells); i += TILE_ROWS)
            multiply_tile(
                length(cells) - i,
                (tile_product){sums + point * SUMS_PITCH + i * TILE_COLUMNS, TILE_COLUMNS, false,
                               inputs + point * w->input_pitch + i * (depth + LINE), depth + LINE,
                               1, filter + point * w->filter_pitch, depth, ONE_FP32, &ahead});
    }
    for (size_t i = 0; i < length(cells); i++)
        if (w->out.type == AUTOTUNE_F32)
            gather_cell(AUTOTUNE_F32, w, sums + i * TILE_COLUMNS, cells.begin + i, first);
        else
            gather_cell(AUTOTUNE_BF16, w, sums + i * TILE_COLUMNS, cells.begin + i, first);
}

static span my_panels(const plan *w, const job *at) {
    return span_of(w->out.shape.channels / TILE_COLUMNS, 1, at->part, at->parts);
}

static double share_part(const job *at) {
    const plan *w = at->context;
    span cells = span_of(w->cells, ROW_UNIT, at->part, at->parts);
    span panels = my_panels(w, at);
    if (!w->shares_filter)
        spread_inputs(w, w->shared + cells.begin * (w->in.shape.channels + LINE), cells);
    for (size_t panel = panels.begin; w->shares_filter && panel < panels.end; panel++)
        spread_filter(w, w->shared + panel * PRODUCTS * w->filter_pitch, panel * TILE_COLUMNS);
    return 0;
}

static double by_cells_part(const job *at) {
    const plan *w = at->context;
    float *sums = own_room(w, at);
    float *inputs = sums + (size_t)PRODUCTS * SUMS_PITCH;
    span cells;
    for (int turn = 0;
         length(cells = claims_next(w->units, at, &turn, w->cells, ROW_UNIT, w->at_once));) {
        spread_inputs(w, inputs, cells);
        for (size_t panel = 0; panel < w->out.shape.channels / TILE_COLUMNS; panel++)
            convolve(w, sums, inputs, w->shared + panel * PRODUCTS * w->filter_pitch, cells,
                     panel * TILE_COLUMNS);
    }
    return 0;
}

static double by_panels_part(const job *at) {
    const plan *w = at->context;
    float *sums = own_room(w, at);
    float *filter = sums + (size_t)PRODUCTS * SUMS_PITCH;
    span one;
    for (int turn = 0; length(
             one = claims_next(w->units, at, &turn, w->out.shape.channels / TILE_COLUMNS, 1, 1));) {
        size_t panel = one.begin;
        spread_filter(w, filter, panel * TILE_COLUMNS);
        for (size_t first = 0; first < w->cells; first += STRIP_GROUP)
            convolve(w, sums, w->shared + first * (w->in.shape.channels + LINE), filter,
                     up_to(first, STRIP_GROUP, w->cells), panel * TILE_COLUMNS);
    }
    return 0;
}

/* For the filter's gradient, x is [panel][point][cell][TILE_COLUMNS], and dy, after it, is
 * [group][point][cell][STRIP_GROUP]. */
static float *spread_gradients(const plan *w) {
    return w->shared + (size_t)w->in.shape.channels / TILE_COLUMNS * PRODUCTS * w->input_pitch;
}

static double spread_batch_part(const job *at) {
    const plan *w = at->context;
    span mine = span_of(length(w->batch), 1, at->part, at->parts);
    for (size_t i = mine.begin; i < mine.end; i++) {
        spread_cell(SPREAD_INPUT, &w->in, corner_of(w, w->batch.begin + i, w->padding),
                    w->shared + i * TILE_COLUMNS, w->input_pitch, TILE_COLUMNS,
                    PRODUCTS * w->input_pitch);
        spread_cell(SPREAD_GRADIENT, &w->out, corner_of(w, w->batch.begin + i, 0),
                    spread_gradients(w) + i * STRIP_GROUP, w->filter_pitch, STRIP_GROUP,
                    PRODUCTS * w->filter_pitch);
    }
    return 0;
}

static void add_to_filter(const plan *w, float *sums, size_t group, size_t panel) {
    span rows = up_to(group * STRIP_GROUP, STRIP_GROUP, w->out.shape.channels);
    size_t channels = w->in.shape.channels;
    const float *gradients = spread_gradients(w) + group * PRODUCTS * w->filter_pitch;
    const float *inputs = w->shared + panel * PRODUCTS * w->input_pitch;
    lookahead ahead = {0};
    for (size_t point = 0; point < PRODUCTS; point++) {
        if (w->looks_ahead && point + 1 < PRODUCTS)
            expect_point(&ahead, inputs + (point + 1) * w->input_pitch,
                         length(w->batch) * TILE_COLUMNS, gradients + (point + 1) * w->filter_pitch,
                         length(w->batch) * STRIP_GROUP);
        for (size_t i = 0; i < length(rows); i += TILE_ROWS)
            multiply_tile(length(rows) - i,
                          (tile_product){sums + point * SUMS_PITCH + i * TILE_COLUMNS, TILE_COLUMNS,
                                         false, gradients + point * w->filter_pitch + i, 1,
                                         STRIP_GROUP, inputs + point * w->input_pitch,
                                         length(w->batch), ONE_FP32, &ahead});
    }
    for (size_t i = 0; i < 2 * length(rows); i++) {
        _Alignas(64) float taps[WINDOW * WINDOW * LANES];
        float *to = (float *)w->filter + (rows.begin + i / 2) * WINDOW * WINDOW * channels +
                    panel * TILE_COLUMNS + i % 2 * LANES;
        transform_square(GATHER_FILTER, points_at(sums + i * LANES, SUMS_PITCH),
                         packed(taps, WINDOW));
        for (size_t tap = 0; tap < (size_t)WINDOW * WINDOW; tap++, to += channels)
            store_floats(to, load_floats(taps + tap * LANES) +
                                 (w->batch.begin ? load_floats(to) : splat(0)));
    }
}

static double filter_part(const job *at) {
    const plan *w = at->context;
    size_t groups = divide_up(w->out.shape.channels, STRIP_GROUP);
    size_t panels = w->in.shape.channels / TILE_COLUMNS;
    span one;
    for (int turn = 0; length(one = claims_next(w->units, at, &turn, panels * groups, 1, 1));)
        add_to_filter(w, own_room(w, at), one.begin % groups, one.begin / groups);
    return 0;
}

/* An odd number of cache lines, so that a cell's 36 points fall in different sets. */
static size_t staggered(size_t count) {
    return (divide_up(count, LINE) | 1) * LINE;
}

static plan plan_of(const kernel *self) {
    const kernel_problem *p = &self->problem;
    const image_geometry *g = &p->image;
    bool flipped = p->op == KERNEL_CONVOLUTION_DATA;
    plan w = {{NULL, p->type, flipped ? g->y : g->x},
              {NULL, p->type, flipped ? g->x : g->y},
              flipped ? WINDOW - 1 - g->padding : g->padding,
              .flipped = flipped,
              .looks_ahead = !self->constants[WINOGRAD_IS_BLIND],
              .own_size = (size_t)PRODUCTS * SUMS_PITCH};
    size_t ins = w.in.shape.channels;
    size_t outs = w.out.shape.channels;
    w.down = divide_up(w.out.shape.height, OUTPUTS);
    w.across = divide_up(w.out.shape.width, OUTPUTS);
    w.cells = g->samples * w.down * w.across;
    if (p->op == KERNEL_CONVOLUTION_FILTER) {
        w.at_once = kernel_constant(self, WINOGRAD_DEPTH, DEPTH_AT_ONCE);
        w.input_pitch = staggered(size_min(w.cells, w.at_once) * TILE_COLUMNS);
        w.filter_pitch = staggered(size_min(w.cells, w.at_once) * STRIP_GROUP);
        w.shared_size = PRODUCTS * (ins / TILE_COLUMNS * w.input_pitch +
                                    divide_up(outs, STRIP_GROUP) * w.filter_pitch);
        return w;
    }
    w.at_once = kernel_constant(self, WINOGRAD_CELLS, CELLS_AT_ONCE);
    w.shares_filter = (outs <= w.cells) != self->constants[WINOGRAD_SHARES_LARGER];
    w.input_pitch =
        staggered((w.shares_filter ? w.at_once : round_up(w.cells, ROW_UNIT)) * (ins + LINE));
    w.filter_pitch = staggered(ins * TILE_COLUMNS);
    w.shared_size =
        PRODUCTS * (w.shares_filter ? outs / TILE_COLUMNS * w.filter_pitch : w.input_pitch);
    w.own_size += PRODUCTS * (w.shares_filter ? w.input_pitch : w.filter_pitch);
    return w;
}

size_t NAMED(winograd_workspace)(const kernel *self) {
    plan w = plan_of(self);
    return (w.shared_size + (size_t)self->engine->threads * w.own_size) * sizeof(float);
}

void NAMED(winograd)(const kernel *self, void *const *operands) {
    const kernel_problem *p = &self->problem;
    int parts = self->engine->threads;
    bool of_filter = p->op == KERNEL_CONVOLUTION_FILTER;
    plan w = plan_of(self);
    w.shared = workspace_of(self);
    w.in.data = operands[of_filter ? 2 : 1];
    w.out.data = operands[of_filter ? 1 : 0];
    w.filter = operands[of_filter ? 0 : 2];
    w.bias = p->flags & WITH_BIAS ? operands[3] : NULL;
    claims units;
    w.units = claims_clear(&units, parts);
    if (!of_filter) {
        run_phase(self, operands, parts, share_part, &w);
        run_phase(self, operands, parts, w.shares_filter ? by_cells_part : by_panels_part, &w);
        return;
    }
    int batches = (int)divide_up(w.cells, w.at_once);
    for (int batch = 0; batch < batches; batch++) {
        w.batch = span_of(w.cells, 1, batch, batches);
        run_phase(self, operands, parts, spread_batch_part, &w);
        claims_clear(&units, parts);
        run_phase(self, operands, parts, filter_part, &w);
    }
}
