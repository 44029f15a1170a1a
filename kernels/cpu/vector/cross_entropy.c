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
    for (size_t j = 0; j < row.length; j += LANES) {
        floats logits = load_logits(row, j);
        lanes = CHOOSE(logits > lanes, logits, lanes);
    }
    float largest = lanes[0];
    for (int i = 1; i < LANES; i++)
        largest = lanes[i] > largest ? lanes[i] : largest;
    return largest;
}

static double cross_entropy_part(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    const int32_t *labels = at->operands[2];
    void *gradient = p->flags & WITH_GRADIENT ? at->operands[3] : NULL;
    if (p->op == KERNEL_CROSS_ENTROPY_BACKWARD)
        gradient = at->operands[0];
    span mine = span_of(p->rows, 1, at->part, at->parts);
    float per_row = 1 / (float)p->rows;
    double loss = 0;
    for (size_t i = mine.begin; i < mine.end; i++) {
        logit_row row = {at->operands[1], p->type, i * p->columns, p->columns};
        float largest = largest_logit(row);
        floats lanes = {0};
        for (size_t j = 0; j < row.length; j += LANES)
            lanes += exponential(load_logits(row, j) - largest);
        float sum = lane_sum(lanes);
        loss += logf(sum) + (largest - load(row.data, row.type, row.start + labels[i], 1)[0]);
        for (size_t j = 0; gradient && j < row.length; j += LANES) {
            floats share = exponential(load_logits(row, j) - largest) * (1 / sum);
            share = CHOOSE(lane_numbers() == (float)(labels[i] - (int64_t)j), share - 1, share);
            store(gradient, row.type, row.start + j, row.length - j, share * per_row);
        }
    }
    return loss;
}

void NAMED(cross_entropy)(const kernel *self, void *const *operands) {
    const kernel_problem *p = &self->problem;
    double loss =
        run_parts(self, operands, parts_for(self, p->rows * p->columns), cross_entropy_part);
    if (p->op == KERNEL_CROSS_ENTROPY)
        *(float *)operands[0] = (float)(loss / (double)p->rows);
}
