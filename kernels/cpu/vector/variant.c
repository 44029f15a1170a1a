/* variant.c - one instruction set's row in the table of variants. */
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/vector/vector.h"

#include "device/cpu.h"

#define TEXT_(word) #word
#define TEXT(word) TEXT_(word)

static autotune_status open_kernel(kernel *self) {
    if (self->problem.op != KERNEL_MATMUL)
        return AUTOTUNE_OK;
    return engine_allocate(self->engine, NAMED(matmul_workspace)(self), &self->plan);
}

static autotune_status run_kernel(const kernel *self, void *const *operands) {
    const kernel_problem *problem = &self->problem;
    if (problem->op == KERNEL_MATMUL)
        NAMED(matmul)(self, operands);
    else if (problem->op == KERNEL_COLUMN_SUM || problem->flags & WITH_COLUMN_SUM)
        NAMED(sum_columns)(self, operands);
    else if (problem->op == KERNEL_CROSS_ENTROPY || problem->op == KERNEL_CROSS_ENTROPY_BACKWARD)
        NAMED(cross_entropy)(self, operands);
    else if (problem->op == KERNEL_SUM_SQUARES)
        NAMED(sum_squares)(self, operands);
    else if (problem->op == KERNEL_ADVANCE)
        update_advance(problem, operands[0]);
    else if (problem->op == KERNEL_UPDATE)
        NAMED(update)(self, operands);
    else
        NAMED(map)(self, operands);
    return AUTOTUNE_OK;
}

static void close_kernel(kernel *self) {
    engine_release(self->engine, self->plan);
}

static const unsigned needed = (LANES == 16 ? CPU_AVX512 : 0) | (LANES == 8 ? CPU_AVX2 : 0);

const kernel_variant NAMED(variant) = {
    TEXT(ISA), vector_variant_supports, open_kernel, run_kernel, close_kernel, &needed};
