/* elementwise.c - casts, activations and their gradients, adds, and sums over rows. */
#include "kernels/cpu/vector/vector.h"

enum { SUM_WIDTH = 512, SUM_HEIGHT = 256 };

/* (1 + tanh(u)) / 2 is the logistic function of 2u. */
static const float gelu_linear = (float)(2 * M_2_SQRTPI * M_SQRT1_2);
static const float gelu_cubic = (float)(2 * M_2_SQRTPI * M_SQRT1_2 * 0.044715);

INLINE floats gelu_gate(floats x) {
    return 1 / (1 + exponential(-x * (gelu_linear + gelu_cubic * x * x)));
}

INLINE floats gelu_slope(floats x) {
    floats gate = gelu_gate(x);
    return gate + x * gate * (1 - gate) * (gelu_linear + 3 * gelu_cubic * x * x);
}

/* Copied out of the problem, so that the compiler knows no store can change it. */
typedef struct mapping {
    autotune_type type;
    bool relu;
    const void *a, *b;
} mapping;

INLINE floats compute(kernel_op op, mapping m, size_t i, size_t left) {
    floats a = load(m.a, m.type, i, left);
    switch (op) {
    case KERNEL_RELU:
        return relu(a);
    case KERNEL_GELU:
        return a * gelu_gate(a);
    case KERNEL_ADD:
        a += load(m.b, m.type, i, left);
        return m.relu ? relu(a) : a;
    case KERNEL_RELU_BACKWARD:
        return CHOOSE(load(m.b, m.type, i, left) <= 0, splat(0), a);
    case KERNEL_GELU_BACKWARD:
        return a * gelu_slope(load(m.b, m.type, i, left));
    default:
        return a;
    }
}

INLINE mapping mapping_of(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    return (mapping){p->type, p->flags & WITH_RELU, at->operands[1], at->operands[2]};
}

INLINE double map_as(kernel_op op, const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    span mine = span_of(p->rows * p->columns, 64, at->part, at->parts);
    mapping m = mapping_of(at);
    autotune_type out_type = op == KERNEL_CAST ? p->out_type : m.type;
    void *out = at->operands[0];
    for (size_t i = mine.begin; i < mine.end; i += LANES)
        store(out, out_type, i, mine.end - i, compute(op, m, i, mine.end - i));
    return 0;
}

static double map_part(const job *at) {
    switch (at->kernel->problem.op) {
    case KERNEL_RELU:
        return map_as(KERNEL_RELU, at);
    case KERNEL_GELU:
        return map_as(KERNEL_GELU, at);
    case KERNEL_ADD:
        return map_as(KERNEL_ADD, at);
    case KERNEL_RELU_BACKWARD:
        return map_as(KERNEL_RELU_BACKWARD, at);
    case KERNEL_GELU_BACKWARD:
        return map_as(KERNEL_GELU_BACKWARD, at);
    default:
        return map_as(KERNEL_CAST, at);
    }
}

void NAMED(map)(const kernel *self, void *const *operands) {
    run_parts(self, operands, parts_for(self, self->problem.rows * self->problem.columns),
              map_part);
}

/* Sums in two tiers, so that the error does not grow with the number of rows. */
INLINE void sum_strip(kernel_op op, const job *at, size_t first, size_t width) {
    size_t rows = at->kernel->problem.rows;
    size_t columns = at->kernel->problem.columns;
    mapping m = mapping_of(at);
    void *out = at->operands[0];
    floats totals[SUM_WIDTH / LANES] = {0};
    for (size_t top = 0; top < rows; top += SUM_HEIGHT) {
        floats sums[SUM_WIDTH / LANES] = {0};
        for (size_t row = top; row < size_min(rows, top + SUM_HEIGHT); row++) {
            for (size_t j = 0; j < width; j += LANES) {
                size_t i = row * columns + first + j;
                floats value = compute(op, m, i, width - j);
                if (op != KERNEL_COLUMN_SUM)
                    store(out, m.type, i, width - j, value);
                sums[j / LANES] += value;
            }
        }
        for (size_t j = 0; j < width; j += LANES)
            totals[j / LANES] += sums[j / LANES];
    }
    memcpy((float *)at->operands[op == KERNEL_COLUMN_SUM ? 0 : 3] + first, totals,
           width * sizeof(float));
}

static double sum_part(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    span mine = span_of(p->columns, 32, at->part, at->parts);
    for (size_t first = mine.begin; first < mine.end; first += SUM_WIDTH) {
        size_t width = size_min(SUM_WIDTH, mine.end - first);
        if (p->op == KERNEL_RELU_BACKWARD)
            sum_strip(KERNEL_RELU_BACKWARD, at, first, width);
        else if (p->op == KERNEL_GELU_BACKWARD)
            sum_strip(KERNEL_GELU_BACKWARD, at, first, width);
        else
            sum_strip(KERNEL_COLUMN_SUM, at, first, width);
    }
    return 0;
}

void NAMED(sum_columns)(const kernel *self, void *const *operands) {
    run_parts(self, operands, parts_for(self, self->problem.rows * self->problem.columns),
              sum_part);
}
