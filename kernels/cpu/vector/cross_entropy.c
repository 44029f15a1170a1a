/* cross_entropy.c - softmax cross-entropy: the mean loss, its gradient, or both in one pass. */
#include "kernels/cpu/vector/vector.h"

typedef struct logit_row {
    const void *data;
    autotune_type type;
    size_t start, length;
} logit_row;

/* Lanes past the end hold minus infinity, which softmax ignores. */
INLINE floats load_logits(logit_row row, size_t j) {
    size_t left = row.length - j;
    floats logits = load(row.data, row.type, row.start + j, left);
    return left >= LANES ? logits : CHOOSE(lane_numbers() < (float)left, logits, splat(-INFINITY));
}

INLINE float largest_logit(logit_row row) {
    floats lanes = splat(-INFINITY);
    for (size_t j = 0; j < row.length; j += LANES)
        lanes = larger(lanes, load_logits(row, j));
    return lane_max(lanes);
}

/* The gradient may be the logits' own memory. The next row is fetched while this one's powers are
 * worked out. */
INLINE double row_loss(logit_row row, int32_t label, void *gradient, float weight, float *powers) {
    float largest = largest_logit(row);
    float shortfall = largest - load(row.data, row.type, row.start + label, 1)[0];
    const char *next = (const char *)row.data + (row.start + row.length) * width_of(row.type);
    floats lanes = {0};
    for (size_t j = 0; j < row.length; j += LANES) {
        __builtin_prefetch(next + j * width_of(row.type));
        floats power = exponential(load_logits(row, j) - largest);
        lanes += power;
        store_floats(powers + j, power);
    }
    float sum = lane_sum(lanes);
    powers[label] -= sum;
    for (size_t j = 0; gradient && j < row.length; j += LANES)
        store(gradient, row.type, row.start + j, row.length - j,
              load_floats(powers + j) * (weight / sum));
    return logf(sum) + shortfall;
}

static size_t powers_pitch(const kernel *self) {
    return round_up(self->problem.columns, 16);
}

static int entropy_parts(const kernel *self) {
    return parts_for(self, self->problem.rows * self->problem.columns);
}

size_t NAMED(cross_entropy_workspace)(const kernel *self) {
    return (size_t)entropy_parts(self) * powers_pitch(self) * sizeof(float);
}

static double cross_entropy_part(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    const int32_t *labels = at->operands[2];
    char *gradient = p->flags & WITH_GRADIENT ? at->operands[3] : NULL;
    if (p->op == KERNEL_CROSS_ENTROPY_BACKWARD)
        gradient = at->operands[0];
    span mine = span_of(p->rows, 1, at->part, at->parts);
    size_t classes = problem_classes(p);
    float weight = 1 / (float)problem_all_rows(p);
    float *powers = (float *)workspace_of(at->kernel) + (size_t)at->part * powers_pitch(at->kernel);
    double loss = 0;
    for (size_t i = mine.begin; i < mine.end; i++) {
        size_t start = i * p->columns;
        loss += p->type == AUTOTUNE_F32
                    ? row_loss((logit_row){at->operands[1], AUTOTUNE_F32, start, classes},
                               labels[i], gradient, weight, powers)
                    : row_loss((logit_row){at->operands[1], AUTOTUNE_BF16, start, classes},
                               labels[i], gradient, weight, powers);
        if (gradient)
            memset(gradient + (start + classes) * width_of(p->type), 0,
                   (p->columns - classes) * width_of(p->type));
    }
    return loss;
}

void NAMED(cross_entropy)(const kernel *self, void *const *operands) {
    const kernel_problem *p = &self->problem;
    double loss = run_parts(self, operands, entropy_parts(self), cross_entropy_part);
    if (p->op == KERNEL_CROSS_ENTROPY)
        *(float *)operands[0] = (float)(loss / (double)problem_all_rows(p));
}
