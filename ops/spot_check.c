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

enum { TERMS_IN_ALL = 1 << 18, FEWEST_SPOTS = 24, MOST_SPOTS = 256 };

/* The result as a matrix: a filter's gradient has a row for each channel of y, and an image a row
 * for each pixel. */
typedef struct spots {
    const kernel_problem *problem;
    operand_set operands;
    size_t rows, columns, terms;
} spots;

static double element(const spots *self, size_t operand, size_t index) {
    double value = 0;
    elements_load(self->operands.shapes[operand].type, self->operands.host[operand], index, 1,
                  &value);
    return value;
}

static double product_at(const spots *self, size_t i, size_t j) {
    const kernel_problem *p = self->problem;
    double sum = p->flags & WITH_BIAS ? element(self, 3, j) : 0;
    for (size_t k = 0; k < p->depth; k++)
        sum +=
            element(self, 1, p->flags & WITH_A_TRANSPOSED ? k * p->rows + i : i * p->depth + k) *
            element(self, 2, p->flags & WITH_B_TRANSPOSED ? j * p->depth + k : k * p->columns + j);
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

static double filter_gradient_at(const spots *self, size_t channel, size_t k) {
    const image_geometry *g = &self->problem->image;
    size_t pixels = image_pixels(&g->y);
    double sum = 0;
    for (size_t row = 0, pixel = 0; row < self->problem->rows; row++)
        if (reference_tap(g, row % pixels, k / g->x.channels, &pixel))
            sum += element(self, 1, image_index(&g->y, row / pixels, channel, row % pixels)) *
                   element(self, 2, image_index(&g->x, row / pixels, k % g->x.channels, pixel));
    return sum;
}

static double error_at(const spots *self, size_t row, size_t column, double *expected) {
    const kernel_problem *p = self->problem;
    const image_shape *image = p->op == KERNEL_CONVOLUTION ? &p->image.y : &p->image.x;
    if (p->op == KERNEL_MATMUL || p->op == KERNEL_CONVOLUTION_FILTER) {
        *expected = (p->op == KERNEL_MATMUL ? product_at : filter_gradient_at)(self, row, column);
        /* GELU's input is the product itself. */
        return element(self, p->flags & WITH_GELU ? 4 : 0, row * self->columns + column) -
               *expected;
    }
    *expected =
        (p->op == KERNEL_CONVOLUTION ? convolution_at : data_gradient_at)(self, row, column);
    size_t pixels = image_pixels(image);
    return element(self, 0, image_index(image, row / pixels, column, row % pixels)) - *expected;
}

static void measure_result(spots *self) {
    const kernel_problem *p = self->problem;
    self->rows = p->rows;
    self->columns = p->columns;
    self->terms = p->depth;
    if (p->op == KERNEL_CONVOLUTION_DATA) {
        self->rows = p->image.samples * image_pixels(&p->image.x);
        self->columns = p->image.x.channels;
        self->terms = p->depth / self->columns * p->columns;
    } else if (p->op == KERNEL_CONVOLUTION_FILTER) {
        self->rows = p->columns;
        self->columns = p->depth;
        self->terms = p->rows;
    }
}

/* Tiles go wrong at the edges, so half of the spots are on one. */
static size_t pick(random_stream *random, size_t count, bool first, bool last) {
    return first ? 0 : last ? count - 1 : random_below(random, count);
}

static autotune_status check_spots(spots *self, const kernel *subject) {
    operand_set *operands = &self->operands;
    size_t result = self->problem->flags & WITH_GELU ? 4 : 0;
    TRY(operands_make(operands, subject->engine, self->problem));
    TRY(kernel_run(subject, operands->device));
    TRY(engine_read(subject->engine, operands->host[result], operands->device[result],
                    operand_size(&operands->shapes[result])));
    measure_result(self);
    size_t count = size_min(MOST_SPOTS, size_max(FEWEST_SPOTS, TERMS_IN_ALL / self->terms));
    random_stream random = {0};
    double error = 0;
    /* So that a result of one element, which may cancel to nothing, is held to its terms' size. */
    double norm = LARGEST_OPERAND * sqrt((double)self->terms);
    for (size_t i = 0; i < count; i++) {
        size_t row = pick(&random, self->rows, i % 8 == 0, i % 8 == 1);
        size_t column = pick(&random, self->columns, i % 8 == 2, i % 8 == 3);
        double expected = 0;
        error = hypot(error, error_at(self, row, column, &expected));
        norm = hypot(norm, expected);
    }
    double limit = tolerance_of_norm(subject, self->terms);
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
    return verify_blame(subject, status);
}
