/* spot_check.c - a product or a convolution at its full size, where the fp64 reference can afford
 * only a sample of the result. */
#include "ops/verify.h"

#include "base/array.h"
#include "base/element.h"
#include "base/error.h"
#include "base/random.h"
#include "kernels/reference.h"
#include "ops/operands.h"
#include "ops/tolerance.h"

#include <stdlib.h>

enum { TERMS_IN_ALL = 1 << 18, FEWEST_SPOTS = 24, MOST_SPOTS = 256 };

/* The result as a matrix: a filter's gradient has a row for each channel of y, and an image a row
 * for each pixel. */
typedef struct spots {
    const kernel_problem *problem;
    operand_set operands;
    product_shape shape;
    double *inputs[MOST_OPERANDS]; /* a period of each */
} spots;

typedef struct spot {
    size_t row, column;
} spot;

static double element(const spots *self, size_t operand, size_t index) {
    return self->inputs[operand][index % OPERAND_PERIOD];
}

static double product_at(const spots *self, size_t i, size_t j) {
    const kernel_problem *p = self->problem;
    double sum = p->flags & WITH_BIAS ? element(self, 3, j) : 0;
    for (size_t k = 0; k < p->depth; k++)
        sum +=
            element(self, 1, p->flags & WITH_A_TRANSPOSED ? k * p->rows + i : i * p->depth + k) *
            element(self, 2, p->flags & WITH_B_TRANSPOSED ? j * p->depth + k : k * p->columns + j);
    sum += p->flags & WITH_RESIDUAL ? element(self, 4, i * p->columns + j) : 0;
    if (p->flags & WITH_GELU_SLOPE)
        sum *= reference_gelu_slope(element(self, 4, i * p->columns + j));
    return p->flags & WITH_RELU ? fmax(sum, 0) : sum;
}

static double convolution_at(const spots *self, size_t row, size_t channel) {
    const kernel_problem *p = self->problem;
    const image_geometry *g = &p->image;
    size_t pixels = image_pixels(&g->y);
    double sum = p->flags & WITH_BIAS ? element(self, 3, channel) : 0;
    for (size_t k = 0, pixel = 0; k < p->depth; k++)
        if (reference_tap(g, row % pixels, k / g->x.channels, &pixel))
            sum += element(self, 1, image_index(&g->x, row / pixels, k % g->x.channels, pixel)) *
                   element(self, 2, channel * p->depth + k);
    return sum;
}

static double data_gradient_at(const spots *self, size_t row, size_t channel) {
    const kernel_problem *p = self->problem;
    const image_geometry *g = &p->image;
    size_t pixels = image_pixels(&g->x);
    double sum = 0;
    for (size_t tap = 0; tap < p->depth / g->x.channels; tap++) {
        /* Above or left of the image, these wrap round to numbers that are far too large. */
        size_t top = row % pixels / g->x.width + g->padding - tap / g->window_width;
        size_t left = row % pixels % g->x.width + g->padding - tap % g->window_width;
        if (top % g->stride || left % g->stride || top / g->stride >= g->y.height ||
            left / g->stride >= g->y.width)
            continue;
        size_t pixel = top / g->stride * g->y.width + left / g->stride;
        for (size_t k = 0; k < g->y.channels; k++)
            sum += element(self, 1, image_index(&g->y, row / pixels, k, pixel)) *
                   element(self, 2, k * p->depth + tap * g->x.channels + channel);
    }
    return sum;
}

/* It has a term for each pixel of the batch, so a pixel's place is worked out once for all. */
static double filter_gradient_at(const spots *self, size_t channel, size_t k) {
    const image_geometry *g = &self->problem->image;
    size_t y_size = g->y.channels * image_pixels(&g->y);
    size_t x_size = g->x.channels * image_pixels(&g->x);
    double sum = 0;
    for (size_t from = 0, pixel = 0; from < image_pixels(&g->y); from++) {
        if (!reference_tap(g, from, k / g->x.channels, &pixel))
            continue;
        size_t in_y = image_index(&g->y, 0, channel, from);
        size_t in_x = image_index(&g->x, 0, k % g->x.channels, pixel);
        for (size_t sample = 0; sample < g->samples; sample++)
            sum +=
                element(self, 1, in_y + sample * y_size) * element(self, 2, in_x + sample * x_size);
    }
    return sum;
}

static double expected_at(const spots *self, spot at) {
    switch (self->problem->op) {
    case KERNEL_MATMUL:
        return product_at(self, at.row, at.column);
    case KERNEL_CONVOLUTION:
        return convolution_at(self, at.row, at.column);
    case KERNEL_CONVOLUTION_DATA:
        return data_gradient_at(self, at.row, at.column);
    default:
        return filter_gradient_at(self, at.row, at.column);
    }
}

static autotune_status read_result(const spots *self, spot at, double *value) {
    const kernel_problem *p = self->problem;
    const image_shape *image = p->op == KERNEL_CONVOLUTION ? &p->image.y : &p->image.x;
    size_t pixels = image_pixels(image);
    size_t index = p->op == KERNEL_MATMUL || p->op == KERNEL_CONVOLUTION_FILTER
                       ? at.row * self->shape.columns + at.column
                       : image_index(image, at.row / pixels, at.column, at.row % pixels);
    size_t operand = p->flags & WITH_GELU ? 4 : 0; /* GELU's input is the product itself */
    autotune_type type = self->operands.shapes[operand].type;
    const char *result = self->operands.device[operand];
    float stored = 0;
    TRY(engine_read(self->operands.engine, &stored, result + index * element_size(type),
                    element_size(type)));
    elements_load(type, &stored, 0, 1, value);
    return AUTOTUNE_OK;
}

static autotune_status widen_inputs(spots *self) {
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        const operand_shape *shape = &self->operands.shapes[i];
        size_t count = size_min(shape->count, OPERAND_PERIOD);
        if (!self->operands.periods[i])
            continue;
        self->inputs[i] = calloc(count, sizeof(double));
        if (!self->inputs[i])
            return OUT_OF_MEMORY("the reference");
        elements_load(shape->type, self->operands.periods[i], 0, count, self->inputs[i]);
    }
    return AUTOTUNE_OK;
}

/* Tiles go wrong at the edges, so half of the spots are on one. */
static size_t pick(random_stream *random, size_t count, bool first, bool last) {
    return first ? 0 : last ? count - 1 : random_below(random, count);
}

static autotune_status check_spots(spots *self, const kernel *subject) {
    TRY(operands_make(&self->operands, subject->engine, self->problem));
    TRY(kernel_run(subject, self->operands.device));
    TRY(widen_inputs(self));
    self->shape = product_shape_of(self->problem);
    size_t count = size_min(MOST_SPOTS, size_max(FEWEST_SPOTS, TERMS_IN_ALL / self->shape.depth));
    random_stream random = {0};
    double error = 0;
    /* So that a result of one element, which may cancel to nothing, is held to its terms' size. */
    double norm = LARGEST_OPERAND * sqrt((double)self->shape.depth);
    for (size_t i = 0; i < count; i++) {
        spot at = {pick(&random, self->shape.rows, i % 8 == 0, i % 8 == 1)};
        at.column = pick(&random, self->shape.columns, i % 8 == 2, i % 8 == 3);
        double expected = expected_at(self, at);
        double got = 0;
        TRY(read_result(self, at, &got));
        error = hypot(error, got - expected);
        norm = hypot(norm, expected);
    }
    double limit = tolerance_of_norm(subject, self->shape.depth);
    if (error <= limit * norm)
        return AUTOTUNE_OK;
    return FAIL(AUTOTUNE_ERROR_DEVICE,
                "%zu of its results are off by %.3g of their norm; the limit is %.3g", count,
                error / norm, limit);
}

autotune_status verify_spots(const kernel *subject) {
    spots self = {&subject->problem};
    autotune_status status = check_spots(&self, subject);
    operands_free(&self.operands);
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        free(self.inputs[i]);
    return verify_blame(subject, status);
}
