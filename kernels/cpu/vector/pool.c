/* pool.c - pools and their gradients; and reorders, which are pools over one pixel. */
#include "kernels/cpu/vector/image.h"
#include "kernels/cpu/vector/vector.h"

typedef struct pool {
    image_geometry g;
    image to, from, choices;
    bool largest;
} pool;

INLINE void gather_window(const pool *p, pixel at, size_t channel, size_t left) {
    const image_geometry *g = &p->g;
    floats result = splat(p->largest ? -INFINITY : 0);
    floats choice = {0};
    for (size_t i = 0; i < g->window_height; i++) {
        floats row_sum = {0};
        for (size_t j = 0; j < g->window_width; j++) {
            pixel under = {at.sample, at.row * g->stride + i - g->padding,
                           at.column * g->stride + j - g->padding};
            if (!is_inside(&p->from, under))
                continue;
            floats value = load_channels(&p->from, under, channel, left);
            row_sum += value;
            if (!p->largest)
                continue;
            words wins = (words)(value > result) | is_nan(value);
            result = choose(wins, value, result);
            choice = choose(wins, splat((float)(int)(i * g->window_width + j)), choice);
        }
        result = p->largest ? result : result + row_sum;
    }
    if (p->largest)
        store_channels(&p->choices, at, channel, left, choice);
    else
        result /= (float)g->window_height * (float)g->window_width;
    store_channels(&p->to, at, channel, left, result);
}

/* The windows along one axis that cover a place. */
static span covering(const image_geometry *g, size_t place, size_t window, size_t count) {
    size_t padded = place + g->padding;
    return (span){padded < window ? 0 : (padded - window) / g->stride + 1,
                  size_min(count, padded / g->stride + 1)};
}

INLINE void gather_gradient(const pool *p, pixel at, span rows, span columns, size_t channel,
                            size_t left) {
    const image_geometry *g = &p->g;
    floats sum = {0};
    for (size_t i = rows.begin; i < rows.end; i++) {
        for (size_t j = columns.begin; j < columns.end; j++) {
            pixel window = {at.sample, i, j};
            size_t tap = (at.row + g->padding - i * g->stride) * g->window_width + at.column +
                         g->padding - j * g->stride;
            floats value = load_channels(&p->from, window, channel, left);
            if (p->largest)
                value = CHOOSE(load_channels(&p->choices, window, channel, left) == (float)(int)tap,
                               value, splat(0));
            sum += value;
        }
    }
    store_channels(&p->to, at, channel, left,
                   p->largest ? sum : sum / ((float)g->window_height * (float)g->window_width));
}

INLINE void fill_row(const pool *p, kernel_op op, pixel at, span channels) {
    const image_geometry *g = &p->g;
    bool backward = op == KERNEL_MAX_POOL_BACKWARD || op == KERNEL_AVERAGE_POOL_BACKWARD;
    span rows = covering(g, at.row, g->window_height, g->y.height);
    for (; at.column < p->to.shape.width; at.column++) {
        span columns = covering(g, at.column, g->window_width, g->y.width);
        for (size_t c = channels.begin; c < channels.end; c += LANES) {
            size_t left = channels.end - c;
            if (op == KERNEL_REORDER)
                store_channels(&p->to, at, c, left, load_channels(&p->from, at, c, left));
            else if (backward)
                gather_gradient(p, at, rows, columns, c, left);
            else
                gather_window(p, at, c, left);
        }
    }
}

INLINE void pool_rows(const job *at, autotune_type type, bool channels_last) {
    const kernel_problem *problem = &at->kernel->problem;
    kernel_op op = problem->op;
    image_geometry g = problem->image;
    bool backward = op == KERNEL_MAX_POOL_BACKWARD || op == KERNEL_AVERAGE_POOL_BACKWARD;
    g.y.channels = g.x.channels;
    if (channels_last) /* said again, so that the compiler knows */
        g.x.block = g.y.block = g.x.channels;
    pool p = {g,
              {at->operands[0], type, backward ? g.x : g.y},
              {at->operands[1], type, backward ? g.y : g.x},
              {at->operands[2], type, g.y},
              op == KERNEL_MAX_POOL || op == KERNEL_MAX_POOL_BACKWARD};
    size_t group = round_up(g.x.block, LANES);
    size_t groups = divide_up(g.x.channels, group);
    span mine = span_of(g.samples * groups * p.to.shape.height, 1, at->part, at->parts);
    for (size_t n = mine.begin; n < mine.end; n++) {
        size_t plane = n / p.to.shape.height;
        fill_row(&p, op, (pixel){plane / groups, n % p.to.shape.height, 0},
                 up_to(plane % groups * group, group, g.x.channels));
    }
}

/* An input has too few channels to fill a vector. */
INLINE void interleave_planes(const job *at, autotune_type type) {
    const image_geometry g = at->kernel->problem.image;
    size_t pixels = image_pixels(&g.x);
    void *to = at->operands[0];
    const void *from = at->operands[1];
    span mine = span_of((size_t)g.samples * g.x.height, 1, at->part, at->parts);
    for (size_t line = mine.begin; line < mine.end; line++) {
        size_t first = line / g.x.height * g.x.channels * pixels + line % g.x.height * g.x.width;
        for (size_t c = 0; c < g.x.channels; c++)
            for (size_t i = 0; i < g.x.width; i++)
                copy_element(to, (line * g.x.width + i) * g.x.channels + c, from,
                             first + c * pixels + i, type);
    }
}

static double pool_part(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    if (p->op == KERNEL_REORDER && p->columns < LANES && p->image.x.block == 1 &&
        p->image.y.block == p->columns)
        interleave_planes(at, p->type);
    else if (p->image.x.block == p->columns && p->image.y.block == p->columns)
        pool_rows(at, p->type, true);
    else
        pool_rows(at, p->type, false);
    return 0;
}

void NAMED(pool)(const kernel *self, void *const *operands) {
    const image_geometry *g = &self->problem.image;
    run_parts(self, operands, parts_for(self, image_pixels(&g->x) * g->samples * g->x.channels),
              pool_part);
}
