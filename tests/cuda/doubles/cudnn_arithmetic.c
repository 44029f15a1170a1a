/* cudnn_arithmetic.c - cuDNN's double: what each operation computes. */
#include "tests/cuda/doubles/cudnn.h"
#include "tests/cuda/doubles/gpu.h"

#include <math.h>
#include <string.h>

typedef struct step {
    const dnn_graph *graph;
    const dnn_operation *op;
    const dnn_tensor *tensors[PORTS];
    float *values[PORTS];
} step;

static void cut_to_tf32(float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, &values[i], sizeof bits);
        bits &= ~0x1FFFU;
        memcpy(&values[i], &bits, sizeof bits);
    }
}

/* One place in the window, for one pixel of y. `at` has the first channel of x, y and the filter.
 */
static void convolve_channels(const step *s, const int64_t at[3]) {
    const int64_t *xs = s->tensors[PORT_X]->sizes;
    const int64_t *ys = s->tensors[PORT_Y]->sizes;
    const int64_t *ws = s->tensors[PORT_W]->sizes;
    for (int64_t k = 0; k < ws[0]; k++) {
        float *y = s->values[PORT_Y] + at[PORT_Y] + k * ys[2] * ys[3];
        for (int64_t c = 0; c < ws[1]; c++) {
            float *x = s->values[PORT_X] + at[PORT_X] + c * xs[2] * xs[3];
            float *w = s->values[PORT_W] + at[PORT_W] + (k * ws[1] + c) * ws[2] * ws[3];
            if (s->op->outputs == 1U << PORT_Y)
                *y += *x * *w;
            else if (s->op->outputs == 1U << PORT_X)
                *x += *y * *w;
            else
                *w += *x * *y;
        }
    }
}

static void convolve_pixel(const step *s, int64_t sample, int64_t pixel) {
    const dnn_operation *op = s->op;
    const int64_t *xs = s->tensors[PORT_X]->sizes;
    const int64_t *ys = s->tensors[PORT_Y]->sizes;
    const int64_t *ws = s->tensors[PORT_W]->sizes;
    int64_t taps = ws[2] * ws[3];
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t row =
            pixel / ys[3] * op->stride[0] + tap / ws[3] * op->dilation[0] - op->padding[0];
        int64_t column =
            pixel % ys[3] * op->stride[1] + tap % ws[3] * op->dilation[1] - op->padding[1];
        if (row >= 0 && row < xs[2] && column >= 0 && column < xs[3])
            convolve_channels(
                s, (const int64_t[]){(sample * xs[1] * xs[2] + row) * xs[3] + column,
                                     sample * ys[1] * ys[2] * ys[3] + pixel,
                                     op->mode == CUDNN_CROSS_CORRELATION ? tap : taps - 1 - tap});
    }
}

/* Engines sum in different orders, and one that does not repeat changes its own. */
static void convolve(const step *s) {
    static unsigned runs;
    unsigned notes = dnn_engines[s->graph->engine].notes;
    bool backwards = (notes & NOTE(NONDETERMINISTIC) ? runs++ : (unsigned)s->graph->engine) % 2;
    int output = __builtin_ctz(s->op->outputs);
    for (int port = 0; port <= PORT_W && notes & NOTE(TENSOR_CORE); port++)
        cut_to_tf32(s->values[port], dnn_count(s->tensors[port]));
    const int64_t *ys = s->tensors[PORT_Y]->sizes;
    int64_t pixels = ys[2] * ys[3];
    for (int64_t i = 0; i < ys[0] * pixels; i++) {
        int64_t place = backwards ? ys[0] * pixels - 1 - i : i;
        convolve_pixel(s, place / pixels, place % pixels);
    }
    bool wrong = gpu_has_fault("wrong-convolutions") ||
                 (gpu_has_fault("wrong-engine") && dnn_engines[s->graph->engine].is_fallback);
    float factor = s->op->alpha * (notes & NOTE(WINOGRAD) ? 1.001F : 1) * (wrong ? 1.05F : 1);
    for (int64_t i = 0; i < dnn_count(s->tensors[output]); i++)
        s->values[output][i] *= factor;
}

/* Where an element of `whole` falls in `part`, some of whose sizes are 1. */
static int64_t narrowed(const dnn_tensor *whole, const dnn_tensor *part, int64_t element) {
    int64_t place = 0;
    int64_t stride = 1;
    for (int i = RANK - 1; i >= 0; i--) {
        place += part->sizes[i] == 1 ? 0 : element % whole->sizes[i] * stride;
        stride *= part->sizes[i];
        element /= whole->sizes[i];
    }
    return place;
}

static float pointwise_element(const step *s, int64_t i) {
    const dnn_tensor *y = s->tensors[PORT_Y];
    float in[PORT_T + 1] = {0};
    for (int port = 0; port <= PORT_T; port++)
        if (s->tensors[port])
            in[port] = s->values[port][narrowed(y, s->tensors[port], i)];
    switch (s->op->mode) {
    case CUDNN_POINTWISE_ADD:
        return in[PORT_X] + in[PORT_B];
    case CUDNN_POINTWISE_SUB:
        return in[PORT_X] - in[PORT_B];
    case CUDNN_POINTWISE_MUL:
        return in[PORT_X] * in[PORT_B];
    case CUDNN_POINTWISE_DIV:
        return in[PORT_X] / in[PORT_B];
    case CUDNN_POINTWISE_EXP:
        return expf(in[PORT_X]);
    case CUDNN_POINTWISE_LOG:
        return logf(in[PORT_X]);
    case CUDNN_POINTWISE_RELU_FWD:
        return fmaxf(in[PORT_X], 0);
    case CUDNN_POINTWISE_CMP_GE:
        return in[PORT_X] >= in[PORT_B] ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT:
        return in[PORT_T] != 0 ? in[PORT_X] : in[PORT_B];
    default:
        for (int axis = RANK - 1; axis > s->op->axis; axis--)
            i /= y->sizes[axis];
        return (float)(i % y->sizes[s->op->axis]);
    }
}

static void reduce(const step *s) {
    bool adds = s->op->mode == CUDNN_REDUCE_TENSOR_ADD;
    for (int64_t i = 0; i < dnn_count(s->tensors[PORT_Y]); i++)
        s->values[PORT_Y][i] = adds ? 0 : -INFINITY;
    for (int64_t i = 0; i < dnn_count(s->tensors[PORT_X]); i++) {
        float *y = &s->values[PORT_Y][narrowed(s->tensors[PORT_X], s->tensors[PORT_Y], i)];
        *y = adds ? *y + s->values[PORT_X][i] : fmaxf(*y, s->values[PORT_X][i]);
    }
}

static void transpose(const step *s) {
    int64_t rows = s->tensors[PORT_X]->sizes[2];
    int64_t columns = s->tensors[PORT_X]->sizes[3];
    for (int64_t i = 0; i < dnn_count(s->tensors[PORT_X]); i++) {
        int64_t within = i % (rows * columns);
        s->values[PORT_Y][i - within + within % columns * rows + within / columns] =
            s->values[PORT_X][i];
    }
}

/* Tensor cores take both factors in the narrow type, whatever the left one is said to have. */
static void multiply(const step *s) {
    const int64_t *as = s->tensors[PORT_X]->sizes;
    int64_t columns = s->tensors[PORT_Y]->sizes[3];
    for (int64_t i = 0; i < dnn_count(s->tensors[PORT_X]); i++) {
        float a = dnn_round(s->tensors[PORT_B]->type, s->values[PORT_X][i]);
        int64_t row = i / as[3];
        const float *b = s->values[PORT_B] + (row / as[2] * as[3] + i % as[3]) * columns;
        for (int64_t column = 0; column < columns; column++)
            s->values[PORT_Y][row * columns + column] += a * b[column];
    }
}

typedef struct channel {
    int64_t index, count, pixels, channels;
} channel;

static int64_t member(const channel *c, int64_t i) {
    return (i / c->pixels * c->channels + c->index) * c->pixels + i % c->pixels;
}

static void normalize(float *const *v, const channel *c) {
    double count = (double)c->count;
    double mean = 0;
    double squares = 0;
    for (int64_t i = 0; i < c->count; i++)
        mean += v[PORT_X][member(c, i)] / count;
    for (int64_t i = 0; i < c->count; i++)
        squares += pow(v[PORT_X][member(c, i)] - mean, 2);
    double inverse = 1 / sqrt(squares / count + *v[PORT_EPSILON]);
    double factor = *v[PORT_FACTOR];
    int64_t at = c->index;
    for (int64_t i = 0; i < c->count; i++)
        v[PORT_Y][member(c, i)] =
            (float)((v[PORT_X][member(c, i)] - mean) * inverse * v[PORT_SCALE][at] +
                    v[PORT_SHIFT][at]);
    v[PORT_MEAN][at] = (float)mean;
    v[PORT_INVERSE][at] = (float)inverse;
    v[PORT_NEW_MEAN][at] = (float)((1 - factor) * v[PORT_OLD_MEAN][at] + factor * mean);
    v[PORT_NEW_VARIANCE][at] =
        (float)((1 - factor) * v[PORT_OLD_VARIANCE][at] + factor * squares / (count - 1));
}

static double standardized(float *const *v, const channel *c, int64_t i) {
    return ((double)v[PORT_X][member(c, i)] - v[PORT_MEAN][c->index]) * v[PORT_INVERSE][c->index];
}

static void normalize_backward(float *const *v, const channel *c) {
    double dshift = 0;
    double dscale = 0;
    for (int64_t i = 0; i < c->count; i++) {
        dshift += v[PORT_Y][member(c, i)];
        dscale += v[PORT_Y][member(c, i)] * standardized(v, c, i);
    }
    for (int64_t i = 0; i < c->count; i++) {
        double shared = (dshift + standardized(v, c, i) * dscale) / (double)c->count;
        v[PORT_DX][member(c, i)] = (float)((v[PORT_Y][member(c, i)] - shared) *
                                           v[PORT_SCALE][c->index] * v[PORT_INVERSE][c->index]);
    }
    v[PORT_SHIFT][c->index] = (float)dshift;
    v[PORT_DSCALE][c->index] = (float)dscale;
}

static void over_channels(const step *s, void (*visit)(float *const *values, const channel *c)) {
    const int64_t *sizes = s->tensors[PORT_X]->sizes;
    int64_t pixels = sizes[2] * sizes[3];
    for (int64_t index = 0; index < sizes[1]; index++)
        visit(s->values, &(channel){index, sizes[0] * pixels, pixels, sizes[1]});
}

void dnn_compute(const dnn_graph *graph, const dnn_operation *operation, float *const *values) {
    step s = {graph, operation};
    for (int port = 0; port < PORTS; port++) {
        int index = operation->ports[port];
        s.tensors[port] = port <= PORT_Y || index >= 0 ? &graph->tensors[index] : NULL;
        s.values[port] = s.tensors[port] ? values[index] : NULL;
    }
    const dnn_tensor *y = s.tensors[PORT_Y];
    switch (operation->kind) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        for (int64_t i = 0; i < dnn_count(y); i++)
            s.values[PORT_Y][i] = pointwise_element(&s, i);
        break;
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        reduce(&s);
        break;
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        transpose(&s);
        break;
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        multiply(&s);
        break;
    case CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR:
        over_channels(&s, normalize);
        break;
    case CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR:
        over_channels(&s, normalize_backward);
        break;
    default:
        convolve(&s);
    }
    for (int64_t i = 0; y->is_virtual && y->type != CUDNN_DATA_FLOAT && i < dnn_count(y); i++)
        s.values[PORT_Y][i] = dnn_round(y->type, s.values[PORT_Y][i]);
}
