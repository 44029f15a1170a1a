/* autotune/gemm.h - matrix products that tune themselves: C = alpha op(A) op(B) + beta C + bias.
 * docs/gemm.md is the guide. Link with -lautotune_model -lautotune. */
#ifndef AUTOTUNE_GEMM_H
#define AUTOTUNE_GEMM_H

#include <autotune.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A device, a stream, and the variant chosen for each shape so far. One thread at a time. */
typedef struct autotune_gemm_handle autotune_gemm_handle;

/* An option that is set wins over its environment variable. */
typedef struct autotune_gemm_options {
    size_t size;
    const char *device; /* "cpu" or "cuda[:N]"; by default, the most capable */
    void *stream;       /* where a GPU's products are queued */
    int threads;        /* on the CPU; by default, all usable cores */
    int algorithms;     /* AUTOTUNE_GEMM_ALGORITHMS; 8 on a GPU, and all on the CPU. To try */
    /* AUTOTUNE_GEMM_ROTATING; twice the device's last cache. Timed calls take turns among
     * this many bytes of operands. Negative: none. */
    int64_t rotating_bytes;
    /* AUTOTUNE_GEMM_TOLERANCE; "on". "ATOL_RTOL", such as "1e-5_1e-3"; "on" for the tuner's own
     * limits; or "off". */
    const char *tolerance;
    const autotune_options *search; /* for each shape; its default budget is 5 seconds */
} autotune_gemm_options;

/* op(A) is m by k, op(B) is k by n, and C is m by n. Sizes and strides are in elements. */
typedef struct autotune_gemm_shape {
    size_t size;
    autotune_type type;   /* of A and B: AUTOTUNE_F32, AUTOTUNE_BF16 or AUTOTUNE_F16 */
    autotune_type c_type; /* of C and the bias: by default the same; or AUTOTUNE_F32 */
    int tf32;             /* a GPU may round fp32 inputs to ten bits. Sums are always fp32 */
    int row_major;        /* by default matrices are column-major, as in BLAS */
    int transpose_a, transpose_b;
    size_t m, n, k;
    size_t lda, ldb, ldc; /* by default, dense */
    /* For a batch. A stride of 0 gives every product the same A or B. With stride_c set, a batch of
     * 0 is an empty one. */
    size_t batch, stride_a, stride_b, stride_c;
} autotune_gemm_shape;

/* `options` may be NULL, and is copied. On an error `*handle` is NULL. */
AUTOTUNE_API autotune_status autotune_gemm_open(const autotune_gemm_options *options,
                                                autotune_gemm_handle **handle);
AUTOTUNE_API void autotune_gemm_close(autotune_gemm_handle *handle);

/* The first call for a shape waits for the device, and looks it up or tunes it on operands of its
 * own. Later ones only run the product, or on a GPU queue it.
 *
 * `bias` may be NULL. It runs along C's contiguous side: m values, or n if row-major. If beta is 0,
 * C is not read; if alpha or k is 0, A and B are not. */
AUTOTUNE_API autotune_status autotune_gemm(autotune_gemm_handle *handle,
                                           const autotune_gemm_shape *shape, float alpha,
                                           const void *a, const void *b, float beta, void *c,
                                           const void *bias);

/* From now on. Each shape is looked up again at its next call. */
AUTOTUNE_API autotune_status autotune_gemm_set_mode(autotune_gemm_handle *handle,
                                                    autotune_mode mode);

/* One JSON object: `device`, `validators`, `settings`, and the `results` of the shapes so far. The
 * handle owns it until the next call of this function. NULL on an error. */
AUTOTUNE_API const char *autotune_gemm_json(autotune_gemm_handle *handle);

#ifdef __cplusplus
}
#endif

#endif
