/* reference_layers.c - the fp64 reference of the ops over sequences and images. */
#include "kernels/reference.h"

#include "base/element.h"

#include <math.h>
#include <string.h>

static void clear(const kernel_problem *p, double *const *o, size_t operand) {
    operand_shape shapes[MOST_OPERANDS];
    problem_operands(p, shapes);
    if (shapes[operand].count)
        memset(o[operand], 0, shapes[operand].count * sizeof(double));
}

static void embedding(const kernel_problem *p, double *const *o) {
    const int32_t *tokens = (const int32_t *)o[1];
    for (size_t i = 0; i < p->rows; i++)
        for (size_t j = 0; j < p->columns; j++)
            o[0][i * p->columns + j] =
                o[2][tokens[i] * p->columns + j] +
                (p->flags & WITH_POSITIONS ? o[3][i % p->layer.length * p->columns + j] : 0);
}

static void embedding_backward(const kernel_problem *p, double *const *o) {
    const int32_t *tokens = (const int32_t *)o[3];
    for (size_t i = 0; i < p->depth * p->columns; i++)
        o[0][i] = p->flags & WITH_ADDEND ? o[2][i] : 0;
    clear(p, o, 4);
    for (size_t i = 0; i < p->rows; i++) {
        for (size_t j = 0; j < p->columns; j++) {
            o[0][tokens[i] * p->columns + j] += o[1][i * p->columns + j];
            if (p->flags & WITH_POSITIONS)
                o[4][i % p->layer.length * p->columns + j] += o[1][i * p->columns + j];
        }
    }
}

static double dot(const double *a, const double *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_multiple(double *to, double factor, const double *from, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

/* One head of one token. */
static void attend(const kernel_problem *p, double *const *o, size_t row, size_t head) {
    size_t width = p->columns;
    size_t size = width / p->layer.heads;
    size_t first = row - row % p->layer.length;
    size_t end = p->flags & WITH_CAUSAL ? row + 1 : first + p->layer.length;
    bool forward = p->op == KERNEL_ATTENTION;
    const double *qkv = o[forward ? 1 : 2];
    double *total =
        &o[forward ? 2 : 4][first * p->layer.heads + head * p->layer.length + row - first];
    size_t query = row * 3 * width + head * size;
    size_t result = row * width + head * size;
    double scale = 1 / sqrt((double)size);
    if (forward) {
        double sum = 0;
        for (size_t k = first; k < end; k++)
            sum += exp(scale * dot(qkv + query, qkv + (3 * k + 1) * width + head * size, size));
        *total = log(sum);
    }
    for (size_t k = first; k < end; k++) {
        size_t key = (3 * k + 1) * width + head * size;
        double share = exp(scale * dot(qkv + query, qkv + key, size) - *total);
        if (forward) {
            add_multiple(o[0] + result, share, qkv + key + width, size);
            continue;
        }
        const double *dy = o[1] + result;
        double slope =
            scale * share * (dot(dy, qkv + key + width, size) - dot(dy, o[3] + result, size));
        add_multiple(o[0] + query, slope, qkv + key, size);
        add_multiple(o[0] + key, slope, qkv + query, size);
        add_multiple(o[0] + key + width, share, dy, size);
    }
}

/* The elements that share a mean: a row of a layer norm, or a channel of a batch norm. */
typedef struct group {
    const kernel_problem *problem;
    bool by_row;
    size_t number, count, groups;
} group;

static size_t member(const group *g, size_t i) {
    const image_shape *shape = &g->problem->image.x;
    return g->by_row
               ? g->number * g->count + i
               : image_index(shape, i / image_pixels(shape), g->number, i % image_pixels(shape));
}

static void take_statistics(const group *g, double *const *o, const double *x, double *mean,
                            double *variance) {
    const kernel_problem *p = g->problem;
    double count = (double)g->count;
    *mean = *variance = 0;
    for (size_t i = 0; i < g->count; i++)
        *mean += x[member(g, i)] / count;
    for (size_t i = 0; i < g->count; i++)
        *variance += pow(x[member(g, i)] - *mean, 2) / count;
    o[NORM_SAVED][g->number] = *mean;
    o[NORM_SAVED][g->groups + g->number] = 1 / sqrt(*variance + p->layer.epsilon);
    if (g->by_row)
        return;
    double unbiased = *variance * count / fmax(1, count - 1);
    double *running_mean = &o[NORM_RUNNING_MEAN][g->number];
    double *running_variance = &o[NORM_RUNNING_VARIANCE][g->number];
    *running_mean += p->layer.rate * (*mean - *running_mean);
    *running_variance += p->layer.rate * (unbiased - *running_variance);
}

static double as_stored(autotune_type type, double value) {
    double stored = 0;
    value = (float)value;
    elements_store(type, &stored, 0, 1, &value);
    elements_load(type, &stored, 0, 1, &value);
    return value;
}

static double with_gains(const kernel_problem *p, const double *gains, size_t channel, double x) {
    return p->flags & WITH_GAINS ? x * gains[channel] + gains[p->columns + channel] : x;
}

static void norm(const group *g, double *const *o) {
    const kernel_problem *p = g->problem;
    bool adds_first = g->by_row && p->flags & WITH_ADDEND;
    const double *x = o[adds_first ? NORM_SUM : NORM_X];
    for (size_t i = 0; adds_first && i < g->count; i++)
        o[NORM_SUM][member(g, i)] =
            as_stored(p->type, o[NORM_X][member(g, i)] + o[NORM_ADDEND][member(g, i)]);
    double mean = g->by_row ? 0 : o[NORM_RUNNING_MEAN][g->number];
    double variance = g->by_row ? 0 : o[NORM_RUNNING_VARIANCE][g->number];
    if (!(p->flags & WITH_RUNNING))
        take_statistics(g, o, x, &mean, &variance);
    if (p->flags & WITH_DEFERRED) {
        o[NORM_Y][g->number] = o[NORM_SCALE][g->number] / sqrt(variance + p->layer.epsilon);
        o[NORM_Y][g->groups + g->number] = o[NORM_SHIFT][g->number] - mean * o[NORM_Y][g->number];
        return;
    }
    for (size_t i = 0; i < g->count; i++) {
        size_t at = member(g, i);
        size_t feature = g->by_row ? i : g->number;
        double y = (x[at] - mean) / sqrt(variance + p->layer.epsilon) * o[NORM_SCALE][feature] +
                   o[NORM_SHIFT][feature];
        y += !g->by_row && p->flags & WITH_ADDEND
                 ? with_gains(p, o[NORM_GAINS], feature, o[NORM_ADDEND][at])
                 : 0;
        o[NORM_Y][at] = p->flags & WITH_RELU ? fmax(y, 0) : y;
    }
}

static bool passed_relu(const group *g, double *const *o, size_t at) {
    const unsigned char *mask = (const unsigned char *)o[NORM_BACKWARD_Y];
    return g->problem->flags & WITH_MASK ? mask[at / 8] >> at % 8 & 1
                                         : !(o[NORM_BACKWARD_Y][at] <= 0);
}

static double incoming(const group *g, double *const *o, size_t at) {
    unsigned flags = g->problem->flags;
    if (flags & WITH_RELU && !passed_relu(g, o, at))
        return 0;
    double sum =
        o[NORM_DY][at] + (!g->by_row && flags & WITH_ADDEND ? o[NORM_BACKWARD_ADDEND][at] : 0);
    return flags & WITH_MASK && flags & (WITH_KEPT | WITH_FOLDED) ? as_stored(g->problem->type, sum)
                                                                  : sum;
}

static void norm_backward(const group *g, double *const *o) {
    unsigned flags = g->problem->flags;
    double mean = o[NORM_BACKWARD_SAVED][g->number];
    double inverse = o[NORM_BACKWARD_SAVED][g->groups + g->number];
    double plain = 0;
    double along = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < g->count; i++) {
            size_t at = member(g, i);
            size_t feature = g->by_row ? i : g->number;
            double normed = (o[NORM_BACKWARD_X][at] - mean) * inverse;
            double gradient = incoming(g, o, at);
            double scaled = gradient * o[NORM_BACKWARD_SCALE][feature];
            if (pass == 0) {
                plain += scaled / (double)g->count;
                along += scaled * normed / (double)g->count;
                o[NORM_DSCALE][feature] += gradient * normed;
                o[NORM_DSHIFT][feature] += gradient;
                continue;
            }
            o[NORM_DX][at] = inverse * (scaled - plain - normed * along) +
                             (g->by_row && flags & WITH_ADDEND ? o[NORM_BACKWARD_ADDEND][at] : 0);
            if (flags & WITH_KEPT)
                o[NORM_KEPT][at] = gradient;
        }
    }
}

static void gate(const group *g, double *const *o) {
    for (size_t i = 0; i < g->count; i++) {
        o[NORM_DX][member(g, i)] = incoming(g, o, member(g, i));
        o[NORM_DSHIFT][g->number] += o[NORM_DX][member(g, i)];
    }
}

static void fold_norm(const kernel_problem *p, double *const *o, size_t row) {
    size_t first = row * p->columns;
    size_t count = p->rows * p->columns;
    const double *weight = o[FOLD_WEIGHT] + first;
    double terms = (double)p->depth;
    double inverse = o[FOLD_SAVED][p->rows + row];
    double g_mean = o[FOLD_G_SUMS][row] / terms;
    double x_mean = dot(weight, o[FOLD_A_SUMS], p->columns) / terms;
    double dscale =
        inverse * (dot(weight, o[FOLD_G_BY_A] + first, p->columns) - terms * g_mean * x_mean);
    double of_g = o[FOLD_SCALE][row] * inverse;
    double of_x = -of_g * inverse * dscale / terms;
    double constant = -(of_g * g_mean + of_x * x_mean);
    for (size_t j = 0, at = first; j < p->columns; j++, at++) {
        o[FOLD_DWEIGHT][at] =
            of_g * o[FOLD_G_BY_A][at] + of_x * o[FOLD_X_BY_A][at] + constant * o[FOLD_A_SUMS][j];
        o[FOLD_FACTORS][at] = of_g * weight[j];
        o[FOLD_FACTORS][count + at] = of_x * weight[j];
    }
    o[FOLD_FACTORS][2 * count + row] = constant;
    o[FOLD_DSCALE][row] = dscale;
}

static void norms(const kernel_problem *p, double *const *o, bool by_row, bool backward) {
    group g = {p, by_row, 0, by_row ? p->columns : p->rows, by_row ? p->rows : p->columns};
    if (backward) {
        clear(p, o, NORM_DSCALE);
        clear(p, o, NORM_DSHIFT);
    }
    for (; g.number < g.groups; g.number++)
        (p->flags & WITH_FOLDED ? gate : backward ? norm_backward : norm)(&g, o);
}

/* What one element of x does for one of y, through one tap of the window. */
static void connect_pair(const kernel_problem *p, double *const *o, size_t y, size_t x, size_t tap,
                         size_t weight) {
    double area = (double)p->image.window_height * p->image.window_width;
    switch (p->op) {
    case KERNEL_CONVOLUTION:
        o[0][y] += o[1][x] * o[2][weight];
        break;
    case KERNEL_CONVOLUTION_DATA:
        o[0][x] += o[1][y] * o[2][weight];
        break;
    case KERNEL_CONVOLUTION_FILTER:
        o[0][weight] += o[1][y] * o[2][x];
        break;
    case KERNEL_MAX_POOL:
        if (with_gains(p, o[3], y % p->columns, o[1][x]) > o[0][y]) {
            o[0][y] = with_gains(p, o[3], y % p->columns, o[1][x]);
            o[2][y] = (double)tap;
        }
        break;
    case KERNEL_MAX_POOL_BACKWARD:
        o[0][x] += o[2][y] == (double)tap ? o[1][y] : 0;
        break;
    case KERNEL_AVERAGE_POOL_BACKWARD:
        o[0][x] += o[1][y] / area;
        break;
    default: /* a reorder is an average over one pixel */
        o[0][y] += o[1][x] / area;
    }
}

bool reference_tap(const image_geometry *g, size_t y_pixel, size_t tap, size_t *x_pixel) {
    size_t row = y_pixel / g->y.width * g->stride + tap / g->window_width - g->padding;
    size_t column = y_pixel % g->y.width * g->stride + tap % g->window_width - g->padding;
    *x_pixel = row * g->x.width + column;
    return row < g->x.height && column < g->x.width;
}

static void slide_window(const kernel_problem *p, double *const *o, size_t sample, size_t pixel,
                         size_t channel) {
    const image_geometry *g = &p->image;
    size_t y = image_index(&g->y, sample, channel, pixel);
    bool mixes = problem_is_convolution(p);
    if (p->op == KERNEL_MAX_POOL)
        o[0][y] = -INFINITY;
    if (p->flags & WITH_GAINS) {
        o[0][y] = 0;
        o[2][y] = -1;
    }
    if (p->flags & WITH_BIAS)
        o[0][y] = o[3][channel];
    for (size_t tap = 0, from = 0; tap < (size_t)g->window_height * g->window_width; tap++) {
        if (!reference_tap(g, pixel, tap, &from))
            continue;
        for (size_t c = mixes ? 0 : channel; c < (mixes ? g->x.channels : channel + 1); c++)
            connect_pair(p, o, y, image_index(&g->x, sample, c, from), tap,
                         channel * p->depth + tap * g->x.channels + c);
    }
}

void reference_layer(const kernel_problem *problem, void *const *operands) {
    const kernel_problem *p = problem;
    double *const *o = (double *const *)operands;
    size_t pixels = image_pixels(&p->image.y);
    clear(p, o, 0);
    switch (p->op) {
    case KERNEL_EMBEDDING:
        embedding(p, o);
        break;
    case KERNEL_EMBEDDING_BACKWARD:
        embedding_backward(p, o);
        break;
    case KERNEL_ATTENTION:
    case KERNEL_ATTENTION_BACKWARD:
        for (size_t i = 0; i < p->rows * p->layer.heads; i++)
            attend(p, o, i / p->layer.heads, i % p->layer.heads);
        break;
    case KERNEL_FOLD_NORM:
        for (size_t row = 0; row < p->rows; row++)
            fold_norm(p, o, row);
        break;
    case KERNEL_LAYER_NORM:
    case KERNEL_LAYER_NORM_BACKWARD:
        norms(p, o, true, p->op == KERNEL_LAYER_NORM_BACKWARD);
        break;
    case KERNEL_BATCH_NORM:
    case KERNEL_BATCH_NORM_BACKWARD:
        norms(p, o, false, p->op == KERNEL_BATCH_NORM_BACKWARD);
        break;
    default:
        for (size_t row = 0; row < p->rows; row++)
            for (size_t channel = 0; channel < p->columns; channel++)
                slide_window(p, o, row / pixels, row % pixels, channel);
    }
}
