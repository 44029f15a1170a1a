#include "ops/gemm_call.h"

#include "base/element.h"
#include "base/error.h"
#include "base/sized.h"

#define SWAP(type, pair)                                                                           \
    do {                                                                                           \
        type first = (pair)[0];                                                                    \
        (pair)[0] = (pair)[1];                                                                     \
        (pair)[1] = first;                                                                         \
    } while (0)

/* Row-major C = A B lies in memory as column-major C' = B' A' does. */
static void exchange_sides(gemm_call *self) {
    gemm_shape *shape = &self->shape;
    const void *a = self->operands.a;
    size_t m = shape->m;
    self->operands.a = self->operands.b;
    self->operands.b = a;
    shape->m = shape->n;
    shape->n = m;
    SWAP(size_t, shape->leading);
    SWAP(size_t, shape->strides);
    SWAP(bool, shape->transposed);
}

static void drop_inputs(gemm_call *self) {
    gemm_shape *shape = &self->shape;
    self->operands.a = self->operands.b = NULL;
    self->operands.alpha = 1;
    shape->k = 1;
    for (int i = GEMM_A; i <= GEMM_B; i++) {
        shape->leading[i] = shape->strides[i] = 0;
        shape->transposed[i] = false;
    }
}

static autotune_status read_alignment(gemm_call *self) {
    const gemm_operands *operands = &self->operands;
    uintptr_t inputs = (uintptr_t)operands->a | (uintptr_t)operands->b;
    uintptr_t others = (uintptr_t)operands->c | (uintptr_t)operands->bias;
    unsigned low_bits = (inputs | others) % GEMM_FULL_ALIGNMENT;
    self->shape.misalignment = low_bits & -low_bits;
    if (low_bits &&
        (inputs % element_size(self->shape.type) || others % element_size(self->shape.c_type)))
        return INVALID("a pointer is not aligned to the size of its elements");
    return AUTOTUNE_OK;
}

autotune_status gemm_call_read(gemm_call *self, const autotune_gemm_shape *given) {
    const gemm_operands *operands = &self->operands;
    autotune_gemm_shape s;
    if (!given)
        return INVALID("the product's shape is NULL");
    TRY(sized_read(&s, sizeof s, given, "autotune_gemm_shape"));
    self->is_empty = s.m == 0 || s.n == 0 || (s.batch == 0 && s.stride_c != 0);
    if (self->is_empty)
        return AUTOTUNE_OK;
    self->shape = (gemm_shape){.m = s.m,
                               .n = s.n,
                               .k = s.k,
                               .batch = s.batch ? s.batch : 1,
                               .leading = {s.lda, s.ldb, s.ldc},
                               .strides = {s.stride_a, s.stride_b, s.stride_c},
                               .type = s.type,
                               .c_type = s.c_type ? s.c_type : s.type,
                               .transposed = {s.transpose_a != 0, s.transpose_b != 0},
                               .tf32 = s.tf32 != 0,
                               .bias = operands->bias != NULL,
                               .accumulates = operands->beta != 0};
    if (!operands->c)
        return INVALID("c is NULL");
    if (s.k == 0 || operands->alpha == 0)
        drop_inputs(self);
    else if (!operands->a || !operands->b)
        return INVALID("%s is NULL", operands->a ? "b" : "a");
    self->shape.scales = operands->alpha != 1;
    if (s.row_major)
        exchange_sides(self);
    TRY(gemm_shape_complete_as(&self->shape, s.row_major != 0));
    return read_alignment(self);
}
