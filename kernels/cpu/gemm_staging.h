/* gemm_staging.h - the part of a general product that oneDNN cannot do: widening the types that it
 * has no code for, and finishing a result in fp32 so that it is rounded only once. */
#ifndef KERNELS_CPU_GEMM_STAGING_H
#define KERNELS_CPU_GEMM_STAGING_H

#include "kernels/gemm_shape.h"

typedef struct gemm_staging {
    gemm_shape outer, inner; /* what the caller asks, and what is left for oneDNN */
    bool widens_inputs, stages_result;
    size_t offsets[GEMM_MATRICES + 1]; /* into the scratch, in bytes; the last is the bias's */
    size_t scratch_size;
} gemm_staging;

/* For oneDNN's sgemm, which takes alpha and beta but only fp32 and no bias; or for its matmul
 * primitive, of which the opposite holds. */
gemm_staging gemm_staging_for(const gemm_shape *shape, bool is_sgemm);

/* Returns the inner product's operands. */
gemm_operands gemm_staging_begin(const gemm_staging *self, const gemm_operands *operands,
                                 void *scratch);
void gemm_staging_finish(const gemm_staging *self, const gemm_operands *operands,
                         const void *scratch);

#endif
