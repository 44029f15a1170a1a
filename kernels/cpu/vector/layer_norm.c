/* layer_norm.c - layer norm and its gradient, row by row while the row is in L1. */
#include "kernels/cpu/vector/vector.h"

INLINE floats centred(const void *x, autotune_type type, size_t index, size_t left, float mean) {
    floats values = load(x, type, index, left) - mean;
    return left >= LANES ? values : CHOOSE(lane_numbers() < (float)left, values, splat(0));
}

INLINE void forward_row(const kernel_problem *p, autotune_type type, void *const *o, size_t row) {
    size_t width = p->columns;
    size_t start = row * width;
    const void *x = o[p->flags & WITH_ADDEND ? NORM_SUM : NORM_X];
    for (size_t j = 0; p->flags & WITH_ADDEND && j < width; j += LANES)
        store(o[NORM_SUM], type, start + j, width - j,
              load(o[NORM_X], type, start + j, width - j) +
                  load(o[NORM_ADDEND], type, start + j, width - j));
    floats sums = {0};
    floats squares = {0};
    for (size_t j = 0; j < width; j += LANES)
        sums += load(x, type, start + j, width - j);
    float mean = lane_sum(sums) / (float)width;
    for (size_t j = 0; j < width; j += LANES) {
        floats value = centred(x, type, start + j, width - j, mean);
        squares += value * value;
    }
    float inverse = 1 / sqrtf(lane_sum(squares) / (float)width + p->layer.epsilon);
    ((float *)o[NORM_SAVED])[row] = mean;
    ((float *)o[NORM_SAVED])[p->rows + row] = inverse;
    for (size_t j = 0; j < width; j += LANES)
        store(o[NORM_Y], type, start + j, width - j,
              (load(x, type, start + j, width - j) - mean) * inverse *
                      load(o[NORM_SCALE], AUTOTUNE_F32, j, width - j) +
                  load(o[NORM_SHIFT], AUTOTUNE_F32, j, width - j));
}

static size_t pitch_of(const kernel_problem *p) {
    return round_up(p->columns, 16);
}

/* `sums` is this thread's share of dscale, and then of dshift. */
INLINE void backward_row(const kernel_problem *p, autotune_type type, void *const *o, size_t row,
                         float *sums) {
    size_t width = p->columns;
    size_t start = row * width;
    float mean = ((const float *)o[NORM_BACKWARD_SAVED])[row];
    float inverse = ((const float *)o[NORM_BACKWARD_SAVED])[p->rows + row];
    floats plain = {0};
    floats along = {0};
    for (size_t j = 0; j < width; j += LANES) {
        floats dy = load(o[NORM_DY], type, start + j, width - j);
        floats normed = (load(o[NORM_BACKWARD_X], type, start + j, width - j) - mean) * inverse;
        floats scaled = dy * load(o[NORM_BACKWARD_SCALE], AUTOTUNE_F32, j, width - j);
        plain += scaled;
        along += scaled * normed;
        store_floats(sums + j, load_floats(sums + j) + dy * normed);
        store_floats(sums + pitch_of(p) + j, load_floats(sums + pitch_of(p) + j) + dy);
    }
    float offset = lane_sum(plain) / (float)width;
    float slope = lane_sum(along) / (float)width * inverse;
    for (size_t j = 0; j < width; j += LANES) {
        floats scaled = load(o[NORM_DY], type, start + j, width - j) *
                        load(o[NORM_BACKWARD_SCALE], AUTOTUNE_F32, j, width - j);
        floats dx =
            inverse * (scaled - offset -
                       (load(o[NORM_BACKWARD_X], type, start + j, width - j) - mean) * slope);
        if (p->flags & WITH_ADDEND)
            dx += load(o[NORM_BACKWARD_ADDEND], type, start + j, width - j);
        store(o[NORM_DX], type, start + j, width - j, dx);
    }
}

static float *sums_of(const kernel *self, int part) {
    return (float *)workspace_of(self) + (size_t)part * 2 * pitch_of(&self->problem);
}

INLINE void norm_rows(const job *at, autotune_type type) {
    const kernel_problem p = at->kernel->problem;
    void *o[MOST_OPERANDS];
    float *sums = sums_of(at->kernel, at->part);
    span mine = span_of(p.rows, 1, at->part, at->parts);
    memcpy((void *)o, (const void *)at->operands, sizeof o);
    memset(sums, 0, 2 * pitch_of(&p) * sizeof *sums);
    for (size_t row = mine.begin; row < mine.end; row++) {
        if (p.op == KERNEL_LAYER_NORM)
            forward_row(&p, type, o, row);
        else
            backward_row(&p, type, o, row, sums);
    }
}

static double norm_part(const job *at) {
    if (at->kernel->problem.type == AUTOTUNE_F32)
        norm_rows(at, AUTOTUNE_F32);
    else
        norm_rows(at, AUTOTUNE_BF16);
    return 0;
}

size_t NAMED(layer_norm_workspace)(const kernel *self) {
    return (size_t)self->engine->threads * 2 * pitch_of(&self->problem) * sizeof(float);
}

void NAMED(layer_norm)(const kernel *self, void *const *operands) {
    const kernel_problem *p = &self->problem;
    int parts = parts_for(self, p->rows * p->columns);
    run_parts(self, operands, parts, norm_part);
    for (size_t which = 0; p->op == KERNEL_LAYER_NORM_BACKWARD && which < 2; which++) {
        for (size_t j = 0; j < p->columns; j += LANES) {
            floats total = {0};
            for (int part = 0; part < parts; part++)
                total += load_floats(sums_of(self, part) + which * pitch_of(p) + j);
            store(operands[NORM_DSCALE + which], AUTOTUNE_F32, j, p->columns - j, total);
        }
    }
}
