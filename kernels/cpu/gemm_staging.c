#include "kernels/cpu/gemm_staging.h"

#include "base/array.h"
#include "base/element.h"
#include "device/cpu.h"

enum { BIAS = GEMM_MATRICES, CHUNK = 256, CACHE_LINE = 64, WORTH_WAKING = 16384 };

static void reserve(gemm_staging *self, int which, size_t count) {
    self->offsets[which] = self->scratch_size;
    self->scratch_size += round_up(count * sizeof(float), CACHE_LINE);
}

static size_t distinct_matrices(const gemm_shape *shape, int matrix) {
    return shape->strides[matrix] ? shape->batch : 1;
}

static void move_to_scratch(gemm_staging *self, int matrix) {
    gemm_shape *inner = &self->inner;
    size_t count = gemm_rows(inner, matrix) * gemm_columns(inner, matrix);
    inner->leading[matrix] = gemm_rows(inner, matrix);
    inner->strides[matrix] = inner->strides[matrix] ? count : 0;
    reserve(self, matrix, distinct_matrices(inner, matrix) * count);
}

gemm_staging gemm_staging_for(const gemm_shape *shape, bool is_sgemm) {
    gemm_staging self = {*shape, *shape};
    bool is_native = shape->type == AUTOTUNE_BF16 && !is_sgemm && cpu_features() & CPU_AVX512;
    self.widens_inputs = shape->type != AUTOTUNE_F32 && !is_native;
    self.stages_result = (self.widens_inputs && shape->c_type != AUTOTUNE_F32) ||
                         (!is_sgemm && (shape->scales || shape->accumulates));
    if (self.widens_inputs) {
        self.inner.type = AUTOTUNE_F32;
        move_to_scratch(&self, GEMM_A);
        move_to_scratch(&self, GEMM_B);
    }
    if (self.stages_result) {
        self.inner.c_type = AUTOTUNE_F32;
        move_to_scratch(&self, GEMM_C);
    }
    self.inner.bias = shape->bias && !self.stages_result && !is_sgemm;
    if (shape->bias && shape->c_type != AUTOTUNE_F32)
        reserve(&self, BIAS, shape->m);
    return self;
}

static void load(autotune_type type, const void *from, size_t first, size_t count, float *to) {
    for (size_t done = 0; done < count; done += CHUNK) {
        double values[CHUNK];
        size_t length = size_min(CHUNK, count - done);
        elements_load(type, from, first + done, length, values);
        elements_store(AUTOTUNE_F32, to, done, length, values);
    }
}

static size_t column_start(const gemm_shape *shape, int matrix, size_t column_of_batch) {
    size_t columns = gemm_columns(shape, matrix);
    return column_of_batch / columns * shape->strides[matrix] +
           column_of_batch % columns * shape->leading[matrix];
}

static const float *widen(const gemm_staging *self, int matrix, const void *from, char *scratch) {
    const gemm_shape *shape = &self->outer;
    float *to = (float *)(scratch + self->offsets[matrix]);
    size_t rows = gemm_rows(shape, matrix);
    size_t columns = distinct_matrices(shape, matrix) * gemm_columns(shape, matrix);
#pragma omp parallel for num_threads(shape->threads) if (rows * columns >= WORTH_WAKING)
    for (size_t column = 0; column < columns; column++)
        load(shape->type, from, column_start(shape, matrix, column), rows, to + column * rows);
    return to;
}

/* c = alpha product + beta c + bias. A term that is missing is not read, so it may be NaN. */
static void blend(float *c, const float *product, const float *bias, const gemm_operands *given,
                  size_t count) {
    float alpha = given->alpha;
    float beta = given->beta;
    for (size_t i = 0; i < count; i++)
        c[i] = (product ? alpha * product[i] : 0) + (beta != 0 ? beta * c[i] : 0) +
               (bias ? bias[i] : 0);
}

static void blend_narrow(const gemm_shape *shape, size_t first, const float *product,
                         const float *bias, const gemm_operands *given) {
    for (size_t done = 0; done < shape->m; done += CHUNK) {
        float c[CHUNK] = {0};
        double values[CHUNK];
        size_t length = size_min(CHUNK, shape->m - done);
        if (given->beta != 0)
            load(shape->c_type, given->c, first + done, length, c);
        blend(c, product ? product + done : NULL, bias ? bias + done : NULL, given, length);
        elements_load(AUTOTUNE_F32, c, 0, length, values);
        elements_store(shape->c_type, given->c, first + done, length, values);
    }
}

static void blend_all(const gemm_shape *shape, const float *products, const float *bias,
                      const gemm_operands *given) {
    size_t columns = shape->batch * shape->n;
#pragma omp parallel for num_threads(shape->threads) if (shape->m * columns >= WORTH_WAKING)
    for (size_t column = 0; column < columns; column++) {
        size_t first = column_start(shape, GEMM_C, column);
        const float *product = products ? products + column * shape->m : NULL;
        if (shape->c_type == AUTOTUNE_F32)
            blend((float *)given->c + first, product, bias, given, shape->m);
        else
            blend_narrow(shape, first, product, bias, given);
    }
}

static const float *wide_bias(const gemm_staging *self, const gemm_operands *operands,
                              const char *scratch) {
    if (!self->outer.bias || self->outer.c_type == AUTOTUNE_F32)
        return operands->bias;
    return (const float *)(scratch + self->offsets[BIAS]);
}

gemm_operands gemm_staging_begin(const gemm_staging *self, const gemm_operands *operands,
                                 void *scratch) {
    const gemm_shape *shape = &self->outer;
    gemm_operands inner = *operands;
    inner.bias = wide_bias(self, operands, scratch);
    if (inner.bias != operands->bias)
        load(shape->c_type, operands->bias, 0, shape->m, (float *)inner.bias);
    if (self->widens_inputs) {
        inner.a = widen(self, GEMM_A, operands->a, scratch);
        inner.b = widen(self, GEMM_B, operands->b, scratch);
    }
    if (self->stages_result) {
        inner.c = (char *)scratch + self->offsets[GEMM_C];
        inner.alpha = 1;
        inner.beta = 0;
    } else if (shape->bias && !self->inner.bias) {
        blend_all(shape, NULL, inner.bias, operands);
        inner.beta = 1;
    }
    inner.bias = self->inner.bias ? inner.bias : NULL;
    return inner;
}

void gemm_staging_finish(const gemm_staging *self, const gemm_operands *operands,
                         const void *scratch) {
    if (self->stages_result)
        blend_all(&self->outer, (const float *)((const char *)scratch + self->offsets[GEMM_C]),
                  wide_bias(self, operands, scratch), operands);
}
