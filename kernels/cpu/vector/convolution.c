/* convolution.c - a convolution and its gradients as matrix products, whose patches of the image
 * are gathered strip by strip and never stored. Any layout works; NHWC is fast. */
#include "kernels/cpu/vector/image.h"
#include "kernels/cpu/vector/product.h"

/* A matrix with a row for each place in a grid, which holds the channels under a window. */
typedef struct patches {
    image of;
    size_t height, width; /* of the grid */
    size_t window_width, stride;
    size_t top, left; /* where the first window starts */
} patches;

/* From `channel` of one pixel on. With channels last, a run may go on into the next pixels. */
static void copy_run(const image *of, autotune_type as, char *to, pixel at, size_t channel,
                     size_t count) {
    if (!is_inside(of, at)) {
        for (size_t i = 0; i < count * width_of(as); i += sizeof(floats))
            store_floats((float *)(to + i), splat(0));
    } else if (of->shape.block == of->shape.channels) {
        copy_values(to, as, (const char *)of->data + index_of(of, at, channel) * width_of(of->type),
                    of->type, count);
    } else {
        for (size_t i = 0; i < count; i += LANES)
            store_whole(to, as, i, load_channels(of, at, channel + i, count - i));
    }
}

static void fetch_patches(const matrix *self, autotune_type as, float *to, size_t pitch, span rows,
                          span columns) {
    const patches *p = self->context;
    if (length(rows) == 0 || length(columns) == 0)
        return;
    size_t channels = p->of.shape.channels;
    size_t first_channel = columns.begin % channels;
    pixel first_tap = pixel_at(columns.begin / channels, SIZE_MAX, p->window_width);
    pixel place = pixel_at(rows.begin, p->height, p->width);
    for (size_t i = rows.begin; i < rows.end; i++, to += pitch) {
        pixel corner = {place.sample, p->top + place.row * p->stride,
                        p->left + place.column * p->stride};
        bool whole_rows = p->of.shape.block == channels && corner.column < p->of.shape.width &&
                          corner.column + p->window_width <= p->of.shape.width;
        pixel tap = first_tap;
        for (size_t j = 0, channel = first_channel; j < length(columns); channel = 0) {
            size_t taps = whole_rows ? p->window_width - tap.column : 1;
            size_t count = size_min(taps * channels - channel, length(columns) - j);
            copy_run(&p->of, as, (char *)to + j * width_of(as),
                     (pixel){place.sample, corner.row + tap.row, corner.column + tap.column},
                     channel, count);
            j += count;
            tap.column += taps - 1;
            tap = next_pixel(tap, SIZE_MAX, p->window_width);
        }
        place = next_pixel(place, p->height, p->width);
    }
}

static size_t nearest_place(size_t place, size_t size) {
    return (ptrdiff_t)place < 0 ? 0 : size_min(place, size - 1);
}

/* The pixels under the columns' last row of taps, if channels are last. Earlier rows of taps were
 * mostly fetched for the rows of the grid before. */
static area locate_patches(const matrix *self, span rows, span columns) {
    const patches *p = self->context;
    const image_shape *shape = &p->of.shape;
    if (length(rows) == 0 || length(columns) == 0 || shape->block != shape->channels)
        return (area){0};
    pixel tap = pixel_at((columns.end - 1) / shape->channels, SIZE_MAX, p->window_width);
    size_t ends[2];
    for (size_t i = 0; i < 2; i++) {
        pixel place = pixel_at(i ? rows.end - 1 : rows.begin, p->height, p->width);
        size_t row = p->top + place.row * p->stride + tap.row;
        size_t column = p->left + place.column * p->stride + i * (p->window_width - 1);
        ends[i] = index_of(&p->of,
                           (pixel){place.sample, nearest_place(row, shape->height),
                                   nearest_place(column, shape->width)},
                           0);
    }
    size_t size = width_of(p->of.type);
    bool is_one_tap = columns.begin / shape->channels == (columns.end - 1) / shape->channels;
    size_t channel = is_one_tap ? columns.begin % shape->channels : 0;
    size_t apart = is_one_tap ? p->stride : 1; /* pixels */
    size_t count = (size_max(ends[0], ends[1]) - ends[0]) / shape->channels / apart + 1;
    return (area){(const char *)p->of.data + (ends[0] + channel) * size,
                  (is_one_tap ? length(columns) : shape->channels) * size,
                  apart * shape->channels * size, count};
}

static matrix matrix_of(const patches *view, bool transposed) {
    return (matrix){fetch_patches, locate_patches, .transposed = transposed, .context = view};
}

/* The product's rows go to the corners of the windows. */
static void finish_in_image(const product *self, const float *sums, span rows, span columns) {
    const patches *p = self->context;
    pixel place = pixel_at(rows.begin, p->height, p->width);
    for (size_t i = rows.begin; i < rows.end; i++, sums += TILE_COLUMNS) {
        pixel at = {place.sample, p->top + place.row * p->stride,
                    p->left + place.column * p->stride};
        for (size_t j = columns.begin; j < columns.end; j += LANES) {
            floats bias =
                self->bias ? load(self->bias, AUTOTUNE_F32, j, columns.end - j) : splat(0);
            store_channels(&p->of, at, j, columns.end - j,
                           load_floats(sums + j - columns.begin) + bias);
        }
        place = next_pixel(place, p->height, p->width);
    }
}

static patches windows_of_x(const kernel_problem *p, void *x) {
    const image_geometry *g = &p->image;
    return (patches){{x, p->type, g->x}, g->y.height,         g->y.width,         g->window_width,
                     g->stride,          -(size_t)g->padding, -(size_t)g->padding};
}

static patches pixels_of_y(const kernel_problem *p, void *y) {
    return (patches){{y, p->type, p->image.y}, p->image.y.height, p->image.y.width, 1, 1};
}

static void forward(const kernel *self, void *const *operands) {
    const kernel_problem *p = &self->problem;
    patches x = windows_of_x(p, operands[1]);
    patches y = pixels_of_y(p, operands[0]);
    product whole = {p->rows,
                     p->columns,
                     p->depth,
                     matrix_of(&x, false),
                     NAMED(plain_matrix)(operands[2], p->type, p->depth, true),
                     y.of.shape.block == p->columns ? NULL : finish_in_image,
                     operands[0],
                     p->type,
                     p->flags & WITH_BIAS ? operands[3] : NULL,
                     .context = &y};
    NAMED(multiply)(&whole, self, operands);
}

static void filter_gradient(const kernel *self, void *const *operands) {
    const kernel_problem *p = &self->problem;
    patches x = windows_of_x(p, operands[2]);
    patches dy = pixels_of_y(p, operands[1]);
    product whole = {p->columns,
                     p->depth,
                     p->rows,
                     dy.of.shape.block == p->columns
                         ? NAMED(plain_matrix)(operands[1], p->type, p->columns, true)
                         : matrix_of(&dy, true),
                     matrix_of(&x, false),
                     NULL,
                     operands[0],
                     AUTOTUNE_F32};
    NAMED(multiply)(&whole, self, operands);
}

/* Along one axis, the places of x that leave the same remainder by the stride meet the same taps:
 * every stride-th, from the last backwards, as dy goes forwards. */
typedef struct phase {
    size_t places, taps, last_tap;
    size_t start; /* in dy, of the first place's window */
} phase;

static phase phase_of(const image_geometry *g, size_t remainder, size_t size, size_t window) {
    size_t first_tap = (remainder + g->padding) % g->stride;
    size_t taps = first_tap < window ? divide_up(window - first_tap, g->stride) : 0;
    return (phase){divide_up(size - remainder, g->stride), taps, first_tap + (taps - 1) * g->stride,
                   (remainder + g->padding) / g->stride - (taps - 1)};
}

typedef struct phase_filter {
    const kernel_problem *problem;
    phase down, across;
} phase_filter;

/* A row for each of the phase's taps and y's channels. */
static void fetch_taps(const matrix *self, autotune_type as, float *to, size_t pitch, span rows,
                       span columns) {
    const phase_filter *f = self->context;
    const kernel_problem *p = f->problem;
    matrix filter = NAMED(plain_matrix)(self->data, p->type, p->depth, false);
    for (size_t i = rows.begin; i < rows.end;) {
        size_t row = f->down.last_tap - i / p->columns / f->across.taps * p->image.stride;
        size_t column = f->across.last_tap - i / p->columns % f->across.taps * p->image.stride;
        size_t offset = (row * p->image.window_width + column) * p->image.x.channels;
        span channels = up_to(i % p->columns, rows.end - i, p->columns);
        filter.fetch(&filter, as, to + (i - rows.begin) * pitch, pitch, channels,
                     (span){offset + columns.begin, offset + columns.end});
        i += length(channels);
    }
}

static void data_gradient(const kernel *self, void *const *operands, size_t top, size_t left) {
    const kernel_problem *p = &self->problem;
    const image_geometry *g = &p->image;
    phase_filter f = {p, phase_of(g, top, g->x.height, g->window_height),
                      phase_of(g, left, g->x.width, g->window_width)};
    patches dy = {{operands[1], p->type, g->y},
                  f.down.places,
                  f.across.places,
                  f.across.taps,
                  1,
                  f.down.start,
                  f.across.start};
    patches dx = {
        {operands[0], p->type, g->x}, f.down.places, f.across.places, 1, g->stride, top, left};
    product whole = {g->samples * f.down.places * f.across.places,
                     g->x.channels,
                     f.down.taps * f.across.taps * p->columns,
                     matrix_of(&dy, false),
                     {fetch_taps, NULL, operands[2], .context = &f},
                     finish_in_image,
                     .context = &dx};
    NAMED(multiply)(&whole, self, operands);
}

void NAMED(convolution)(const kernel *self, void *const *operands) {
    const image_geometry *g = &self->problem.image;
    if (self->problem.op == KERNEL_CONVOLUTION)
        forward(self, operands);
    else if (self->problem.op == KERNEL_CONVOLUTION_FILTER)
        filter_gradient(self, operands);
    else
        for (size_t top = 0; top < size_min(g->stride, g->x.height); top++)
            for (size_t left = 0; left < size_min(g->stride, g->x.width); left++)
                data_gradient(self, operands, top, left);
}
