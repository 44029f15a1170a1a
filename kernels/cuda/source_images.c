/* source_images.c - the sources of the ops over images. */
#include "kernels/cuda/source_writer.h"

#include "base/array.h"

#include <limits.h>

/* With one pixel, every block gives the same order in memory. */
static size_t block_of(const image_shape *shape) {
    return image_pixels(shape) == 1 ? shape->channels : shape->block;
}

static bool is_nchw_or_nhwc(const image_shape *shape) {
    return block_of(shape) == 1 || block_of(shape) == shape->channels;
}

bool takes_layouts(const kernel_problem *problem) {
    const image_geometry *g = &problem->image;
    if (problem->op >= KERNEL_MAX_POOL)
        return g->x.block == g->y.block || image_pixels(&g->x) == 1 || image_pixels(&g->y) == 1;
    return is_nchw_or_nhwc(&g->x) && (problem->op != KERNEL_REORDER || is_nchw_or_nhwc(&g->y));
}

const char *write_batch_norm(writer *w) {
    const kernel_problem *p = w->problem;
    size_t pixels = image_pixels(&p->image.x);
    bool planar = block_of(&p->image.x) == 1;
    size_t rows_at_once = 0;
    if (p->flags & WITH_MASK)
        w->width = CHAR_BIT;
    if (planar) {
        w->width = width_dividing(w->width, pixels);
        w->blocks = p->columns;
        rows_at_once = w->source->block * w->width;
        define(w, "ACROSS", 1);
    } else {
        rows_at_once = w->source->block / cover_columns(w);
    }
    w->source->stages = p->flags & (WITH_RUNNING | WITH_DEFERRED | WITH_FOLDED) ? 1 : 2;
    bool summing = w->stage == 0 && !(p->flags & WITH_RUNNING);
    share_rows(w, divide_up(p->rows, rows_at_once), summing ? BLOCKS_PER_SM : 4 * BLOCKS_PER_SM,
               summing ? 2 : 0);
    /* The sums' grid is one wave only if this many fit. Wider vectors would spill to get there. */
    w->resident = summing && !w->style.width ? BLOCKS_PER_SM : 0;
    define(w, "SUMMING", summing);
    define(w, "PLANAR", planar);
    define(w, "PIXELS", pixels);
    define_flag(w, "HAS_ADDEND", WITH_ADDEND);
    define_flag(w, "HAS_RELU", WITH_RELU);
    define_flag(w, "HAS_KEPT", WITH_KEPT);
    define_flag(w, "HAS_MASK", WITH_MASK);
    define_flag(w, "HAS_GAINS", WITH_GAINS);
    define_flag(w, "DEFERRED", WITH_DEFERRED);
    define_flag(w, "FOLDED", WITH_FOLDED);
    define_flag(w, "RUNNING", WITH_RUNNING);
    define_real(w, "RATE", p->layer.rate);
    define_real(w, "EPSILON", p->layer.epsilon);
    return p->op == KERNEL_BATCH_NORM ? "batch_norm.cu" : "batch_norm_backward.cu";
}

const char *write_fold_norm(writer *w) {
    fit_width_to_rows(w);
    w->blocks = divide_up(w->problem->rows, w->source->block / WARP);
    define(w, "TERMS", w->problem->depth);
    return "fold_norm.cu";
}

/* A square, unless the other side is short: then as much longer as keeps the area. */
static size_t tile_side(size_t side, size_t other) {
    enum { SQUARE = 64, AREA = SQUARE * SQUARE };
    return size_min(side, AREA / power_of_two_from(other, SQUARE));
}

const char *write_reorder(writer *w) {
    const image_geometry *g = &w->problem->image;
    size_t area = g->x.channels * image_pixels(&g->x);
    size_t lines = block_of(&g->x) == 1 ? g->x.channels : image_pixels(&g->x);
    lines = block_of(&g->x) == block_of(&g->y) ? 1 : lines;
    size_t length = area / lines;
    size_t tile_lines = tile_side(lines, length);
    size_t tile_length = tile_side(length, lines);
    w->blocks = g->samples * divide_up(lines, tile_lines) * divide_up(length, tile_length);
    define(w, "LINES", lines);
    define(w, "LENGTH", length);
    define(w, "TILE_LINES", tile_lines);
    define(w, "TILE_LENGTH", tile_length);
    /* A tile of whole lines is one run in memory, so its vectors may straddle them. */
    define(w, "IN_WIDTH", width_dividing(w->width, tile_length == length ? area : length));
    define(w, "OUT_WIDTH", width_dividing(w->width, tile_lines == lines ? area : lines));
    return "reorder.cu";
}

const char *write_pool(writer *w) {
    const kernel_problem *p = w->problem;
    const image_geometry *g = &p->image;
    bool backward = p->op == KERNEL_MAX_POOL_BACKWARD || p->op == KERNEL_AVERAGE_POOL_BACKWARD;
    size_t lanes = block_of(image_pixels(&g->x) > 1 ? &g->x : &g->y);
    size_t results = (size_t)g->samples * g->x.channels * image_pixels(backward ? &g->x : &g->y);
    /* A thread alone on a whole plane would read far from its neighbours. */
    bool shares_taps = p->op == KERNEL_AVERAGE_POOL && lanes == 1 && image_pixels(&g->y) == 1;
    size_t group = shares_taps ? power_of_two_from(image_pixels(&g->x) / 4, WARP) : 1;
    w->width = width_dividing(w->width, lanes);
    w->blocks = divide_up(results / w->width, w->source->block / group);
    define(w, "BACKWARD", backward);
    define(w, "LARGEST", p->op <= KERNEL_MAX_POOL_BACKWARD);
    define_flag(w, "HAS_GAINS", WITH_GAINS);
    define(w, "RESULTS", results);
    define(w, "GROUP", group);
    define(w, "LANES", lanes);
    define(w, "X_HEIGHT", g->x.height);
    define(w, "X_WIDTH", g->x.width);
    define(w, "Y_HEIGHT", g->y.height);
    define(w, "Y_WIDTH", g->y.width);
    define(w, "WINDOW_HEIGHT", g->window_height);
    define(w, "WINDOW_WIDTH", g->window_width);
    define(w, "STRIDE", g->stride);
    define(w, "PADDING", g->padding);
    return "pool.cu";
}
