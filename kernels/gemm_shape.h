/* gemm_shape.h - a general matrix product, C = alpha op(A) op(B) + beta C + bias, and the signature
 * under which the cache holds it. Matrices are column-major, as in BLAS; sizes are in elements. */
#ifndef KERNELS_GEMM_SHAPE_H
#define KERNELS_GEMM_SHAPE_H

#include <autotune.h>
#include <stdbool.h>

#define GEMM_KNOB "variant"              /* an entry's one knob */
#define GEMM_CUBLASLT_PREFIX "cublaslt_" /* of a variant that an algorithm's attributes name */

enum { GEMM_A, GEMM_B, GEMM_C, GEMM_MATRICES };
enum { GEMM_SIGNATURE_SIZE = 256, GEMM_FULL_ALIGNMENT = 16 };

typedef struct gemm_shape {
    size_t m, n, k, batch;
    size_t leading[GEMM_MATRICES];
    size_t strides[GEMM_MATRICES]; /* from one product of the batch to the next */
    autotune_type type, c_type;    /* of A and B; and of C and the bias */
    unsigned misalignment; /* the pointers' alignment in bytes, if less than full; otherwise 0 */
    int threads;           /* 0 on a GPU */
    bool transposed[2];
    bool tf32;
    bool bias;        /* m values, added to each column */
    bool scales;      /* alpha is not 1 */
    bool accumulates; /* beta is not 0. It stays last, and no padding may come before it */
} gemm_shape;

typedef struct gemm_operands {
    const void *a, *b, *bias;
    void *c;
    float alpha, beta;
} gemm_operands;

/* Of a matrix as it is stored. */
size_t gemm_rows(const gemm_shape *self, int matrix);
size_t gemm_columns(const gemm_shape *self, int matrix);
autotune_type gemm_type(const gemm_shape *self, int matrix);

/* The elements from a matrix's first to its last, over the whole batch. */
size_t gemm_extent(const gemm_shape *self, int matrix);

/* Gives each leading dimension that is 0 its dense value, clears a lone product's strides, and
 * says what is wrong with the rest. */
autotune_status gemm_shape_complete(gemm_shape *self);
/* The same if the caller's A and B, and m and n, have changed places, so that errors name theirs.
 */
autotune_status gemm_shape_complete_as(gemm_shape *self, bool exchanged);

/* An order among complete shapes, for tsearch(). */
int gemm_shape_compare(const void *one, const void *other);

/* Such as "gemm bf16 tn m=768 n=512 k=64 lda=64 ldb=64 ldc=768 bias". Never change it. */
const char *gemm_signature(const gemm_shape *self, char text[GEMM_SIGNATURE_SIZE]);

/* False for any text that gemm_signature() would not write for a complete shape. */
bool gemm_shape_from_signature(gemm_shape *self, const char *signature);

#endif
