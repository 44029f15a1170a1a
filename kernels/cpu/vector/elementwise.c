/* elementwise.c - casts, activations and their gradients, adds, and sums over rows. */
#include "kernels/cpu/vector/vector.h"

enum { SUM_HEIGHT = 256 };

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

/* A thread takes whole rows, which stream from memory, and has two rows of sums in the workspace.
 */
static size_t sum_pitch(const kernel *self) {
    return round_up(self->problem.columns, 16);
}

static int sum_parts(const kernel *self) {
    return parts_for(self, self->problem.rows * self->problem.columns);
}

size_t NAMED(sum_workspace)(const kernel *self) {
    return (size_t)sum_parts(self) * 2 * sum_pitch(self) * sizeof(float);
}

static void add_row(float *to, const float *from, size_t count) {
    for (size_t j = 0; j < count; j += LANES)
        store_floats(to + j, load_floats(to + j) + load_floats(from + j));
}

INLINE void sum_vector(kernel_op op, mapping m, void *out, float *sum, size_t i, size_t left) {
    floats value = compute(op, m, i, left);
    if (op != KERNEL_COLUMN_SUM)
        store(out, m.type, i, left, value);
    store_floats(sum, load_floats(sum) + value);
}

/* Sums in two tiers, so that the error does not grow with the number of rows. */
INLINE void sum_rows(kernel_op op, autotune_type type, const job *at) {
    size_t columns = at->kernel->problem.columns;
    size_t pitch = sum_pitch(at->kernel);
    span mine = span_of(at->kernel->problem.rows, 1, at->part, at->parts);
    mapping m = mapping_of(at);
    m.type = type;
    void *out = at->operands[0];
    float *totals = (float *)workspace_of(at->kernel) + (size_t)at->part * 2 * pitch;
    float *sums = totals + pitch;
    memset(totals, 0, pitch * sizeof *totals);
    for (size_t top = mine.begin; top < mine.end; top += SUM_HEIGHT) {
        memset(sums, 0, pitch * sizeof *sums);
        for (size_t row = top; row < size_min(mine.end, top + SUM_HEIGHT); row++) {
            size_t j = 0;
            for (; j + LANES <= columns; j += LANES)
                sum_vector(op, m, out, sums + j, row * columns + j, LANES);
            if (j < columns)
                sum_vector(op, m, out, sums + j, row * columns + j, columns - j);
        }
        add_row(totals, sums, pitch);
    }
}

INLINE void sum_as(kernel_op op, const job *at) {
    if (at->kernel->problem.type == AUTOTUNE_F32)
        sum_rows(op, AUTOTUNE_F32, at);
    else
        sum_rows(op, AUTOTUNE_BF16, at);
}

static double sum_part(const job *at) {
    kernel_op op = at->kernel->problem.op;
    if (op == KERNEL_RELU_BACKWARD)
        sum_as(KERNEL_RELU_BACKWARD, at);
    else if (op == KERNEL_GELU_BACKWARD)
        sum_as(KERNEL_GELU_BACKWARD, at);
    else
        sum_as(KERNEL_COLUMN_SUM, at);
    return 0;
}

void NAMED(sum_columns)(const kernel *self, void *const *operands) {
    float *totals = workspace_of(self);
    run_parts(self, operands, sum_parts(self), sum_part);
    for (int part = 1; part < sum_parts(self); part++)
        add_row(totals, totals + (size_t)part * 2 * sum_pitch(self), sum_pitch(self));
    memcpy(operands[self->problem.op == KERNEL_COLUMN_SUM ? 0 : 3], totals,
           self->problem.columns * sizeof *totals);
}
