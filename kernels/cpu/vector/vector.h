/* vector.h - the kernels of one instruction set. */
#ifndef KERNELS_CPU_VECTOR_VECTOR_H
#define KERNELS_CPU_VECTOR_VECTOR_H

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/vector/simd.h"
#include "kernels/cpu/workspace.h"

typedef void vector_kernel(const kernel *self, void *const *operands);
typedef size_t workspace_size(const kernel *self); /* in bytes */

vector_kernel NAMED(map), NAMED(sum_columns), NAMED(blend), NAMED(dropout), NAMED(cross_entropy),
    NAMED(sum_squares), NAMED(update), NAMED(embedding), NAMED(pool), NAMED(matmul),
    NAMED(convolution), NAMED(winograd), NAMED(attention), NAMED(layer_norm), NAMED(batch_norm);

workspace_size NAMED(product_workspace), NAMED(winograd_workspace), NAMED(attention_workspace),
    NAMED(layer_norm_workspace), NAMED(batch_norm_workspace), NAMED(sum_workspace),
    NAMED(cross_entropy_workspace);

#endif
