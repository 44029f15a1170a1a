/* gemm_call.h - a caller's product in our own terms: checked, and column-major. */
#ifndef OPS_GEMM_CALL_H
#define OPS_GEMM_CALL_H

#include "kernels/gemm_shape.h"

#include <autotune/gemm.h>

typedef struct gemm_call {
    gemm_operands operands;
    gemm_shape shape;
    bool is_empty; /* C has no elements, and `shape` is not complete */
} gemm_call;

/* Start with `operands` as the caller gave them. If A and B must not be read, both become NULL, and
 * the shape that of a column of zeros times a row of them. */
autotune_status gemm_call_read(gemm_call *self, const autotune_gemm_shape *given);

#endif
