/* product.h - a blocked matrix product, on all of a kernel's threads. */
#ifndef KERNELS_CPU_VECTOR_PRODUCT_H
#define KERNELS_CPU_VECTOR_PRODUCT_H

#include "kernels/cpu/vector/matrix.h"
#include "kernels/cpu/vector/vector.h"

typedef struct product {
    size_t rows, columns, depth;
    matrix a, b;
    /* Takes a finished tile, whose rows are TILE_COLUMNS apart. NULL writes it to `c`, with the
     * bias and the ReLU. */
    void (*finish)(const struct product *self, const float *sums, span rows, span columns);
    void *c;
    autotune_type out_type;
    const float *bias; /* or NULL */
    bool relu;
    const void *context;
} product;

/* The kernel's workspace is product_workspace() bytes. */
void NAMED(multiply)(const product *self, const kernel *owner, void *const *operands);
int NAMED(product_parts)(const kernel *self);

#endif
