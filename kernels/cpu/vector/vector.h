/* vector.h - the kernels of one instruction set. */
#ifndef KERNELS_CPU_VECTOR_VECTOR_H
#define KERNELS_CPU_VECTOR_VECTOR_H

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/vector/simd.h"

void NAMED(map)(const kernel *self, void *const *operands);
void NAMED(sum_columns)(const kernel *self, void *const *operands);
void NAMED(cross_entropy)(const kernel *self, void *const *operands);
void NAMED(sum_squares)(const kernel *self, void *const *operands);
void NAMED(update)(const kernel *self, void *const *operands);

/* The product's plan is a workspace of this many bytes. */
size_t NAMED(matmul_workspace)(const kernel *self);
void NAMED(matmul)(const kernel *self, void *const *operands);

#endif
