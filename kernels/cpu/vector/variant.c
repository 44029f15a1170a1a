/* variant.c - one instruction set's rows in the table of variants. */
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/settings.h"
#include "kernels/cpu/vector/tile.h"
#include "kernels/cpu/vector/vector.h"

#include "device/cpu.h"

#define TEXT_(word) #word
#define TEXT(word) TEXT_(word)

static void advance(const kernel *self, void *const *operands) {
    update_advance(&self->problem, operands[0]);
}

/* The ops that are left out are elementwise. */
static const struct {
    vector_kernel *run;
    workspace_size *workspace;
} kernels[KERNEL_OPS] = {
    [KERNEL_MATMUL] = {NAMED(matmul), NAMED(product_workspace)},
    [KERNEL_COLUMN_SUM] = {NAMED(sum_columns), NAMED(sum_workspace)},
    [KERNEL_CROSS_ENTROPY] = {NAMED(cross_entropy), NAMED(cross_entropy_workspace)},
    [KERNEL_CROSS_ENTROPY_BACKWARD] = {NAMED(cross_entropy), NAMED(cross_entropy_workspace)},
    [KERNEL_SUM_SQUARES] = {NAMED(sum_squares)},
    [KERNEL_ADVANCE] = {advance},
    [KERNEL_UPDATE] = {NAMED(update)},
    [KERNEL_BLEND] = {NAMED(blend)},
    [KERNEL_DROPOUT] = {NAMED(dropout)},
    [KERNEL_EMBEDDING] = {NAMED(embedding)},
    [KERNEL_EMBEDDING_BACKWARD] = {NAMED(embedding)},
    [KERNEL_ATTENTION] = {NAMED(attention), NAMED(attention_workspace)},
    [KERNEL_ATTENTION_BACKWARD] = {NAMED(attention), NAMED(attention_workspace)},
    [KERNEL_LAYER_NORM] = {NAMED(layer_norm), NAMED(layer_norm_workspace)},
    [KERNEL_LAYER_NORM_BACKWARD] = {NAMED(layer_norm), NAMED(layer_norm_workspace)},
    [KERNEL_BATCH_NORM] = {NAMED(batch_norm), NAMED(batch_norm_workspace)},
    [KERNEL_BATCH_NORM_BACKWARD] = {NAMED(batch_norm), NAMED(batch_norm_workspace)},
    [KERNEL_REORDER] = {NAMED(pool)},
    [KERNEL_CONVOLUTION] = {NAMED(convolution), NAMED(product_workspace)},
    [KERNEL_CONVOLUTION_DATA] = {NAMED(convolution), NAMED(product_workspace)},
    [KERNEL_CONVOLUTION_FILTER] = {NAMED(convolution), NAMED(product_workspace)},
    [KERNEL_MAX_POOL] = {NAMED(pool)},
    [KERNEL_MAX_POOL_BACKWARD] = {NAMED(pool)},
    [KERNEL_AVERAGE_POOL] = {NAMED(pool)},
    [KERNEL_AVERAGE_POOL_BACKWARD] = {NAMED(pool)},
};

static kernel_op row_of(const kernel_problem *problem) {
    return problem->flags & WITH_COLUMN_SUM ? KERNEL_COLUMN_SUM : problem->op;
}

static autotune_status open_kernel(kernel *self) {
    workspace_size *size = kernels[row_of(&self->problem)].workspace;
    return workspace_join(self->engine, size ? size(self) : 0);
}

static autotune_status run_kernel(const kernel *self, void *const *operands) {
    vector_kernel *run = kernels[row_of(&self->problem)].run;
    (run ? run : NAMED(map))(self, operands);
    return AUTOTUNE_OK;
}

static void close_kernel(kernel *self) {
    workspace_leave(self->engine);
}

static autotune_status open_winograd(kernel *self) {
    return workspace_join(self->engine, NAMED(winograd_workspace)(self));
}

static autotune_status run_winograd(const kernel *self, void *const *operands) {
    NAMED(winograd)(self, operands);
    return AUTOTUNE_OK;
}

static const vector_needs needs = {(LANES == 16 ? CPU_AVX512 : 0) | (LANES == 8 ? CPU_AVX2 : 0),
                                   TILE_COLUMNS};

const kernel_variant NAMED(variant) = {TEXT(ISA),
                                       vector_variant_supports,
                                       open_kernel,
                                       run_kernel,
                                       close_kernel,
                                       &needs,
                                       NULL,
                                       vector_variant_is_outdone,
                                       product_settings,
                                       product_is_moved_by,
                                       .updates = true};

const kernel_variant NAMED(int16_variant) = {"int16-" TEXT(ISA), int16_supports,
                                             open_kernel,        run_kernel,
                                             close_kernel,       &needs,
                                             int16_is_poor_at,   vector_variant_is_outdone,
                                             product_settings,   product_is_moved_by,
                                             .updates = true,    .rounding = 0x1p-10};

const kernel_variant NAMED(winograd_variant) = {"winograd-" TEXT(ISA), winograd_supports,
                                                open_winograd,         run_winograd,
                                                close_kernel,          &needs,
                                                winograd_is_poor_at,   vector_variant_is_outdone,
                                                winograd_settings,     winograd_is_moved_by};
