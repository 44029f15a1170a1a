/* product.h - a blocked matrix product whose operands need not be matrices in memory. */
#ifndef KERNELS_CPU_VECTOR_PRODUCT_H
#define KERNELS_CPU_VECTOR_PRODUCT_H

#include "kernels/cpu/vector/tile.h"
#include "kernels/cpu/vector/vector.h"

typedef struct matrix {
    /* Widens a rectangle into rows `pitch` apart. It may write a vector past each row's end. */
    void (*fetch)(const struct matrix *self, float *to, size_t pitch, span rows, span columns);
    const void *data;
    autotune_type type;
    size_t stride;
    bool transposed; /* the product reads it the other way round */
    const void *context;
} matrix;

typedef struct product {
    size_t rows, columns, depth;
    matrix a, b;
    /* Takes a finished tile, whose rows are TILE_COLUMNS apart. */
    void (*finish)(const struct product *self, const float *sums, span rows, span columns);
    void *c;
    autotune_type out_type;
    const float *bias; /* or NULL */
    bool relu;
    const void *context;
    autotune_type type; /* of a and b */
} product;

/* A row-major matrix in memory. */
matrix NAMED(plain_matrix)(const void *data, autotune_type type, size_t stride, bool transposed);
void NAMED(finish_plain)(const product *self, const float *sums, span rows, span columns);

/* Copies part of b into panels `pitch` floats apart, padded with zeros to whole panels. */
void NAMED(pack_panels)(const matrix *b, float *to, size_t pitch, span depth, span columns);

/* This part's share. The kernel's workspace is product_workspace() bytes. */
void NAMED(multiply)(const product *self, const job *at);
int NAMED(product_parts)(const kernel *self);

#endif
