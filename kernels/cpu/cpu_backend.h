#ifndef KERNELS_CPU_BACKEND_H
#define KERNELS_CPU_BACKEND_H

#include "kernels/backend.h"

extern const backend cpu_backend;

/* oneDNN's matrix product: as it comes; its runner-up; on weights packed at each call; and one
 * single-threaded product for each thread's share of the rows, or of the columns. */
extern const kernel_variant onednn_variant, onednn_second_variant, onednn_packed_variant,
    onednn_rows_variant, onednn_columns_variant;

/* Our own kernels for every op: one source, built for each instruction set. */
extern const kernel_variant variant_avx512, variant_avx2, variant_portable;

/* Built for the plainest processor, since it decides whether the others may run. The variant's
 * data is the mask of cpu_feature that it needs. */
bool vector_variant_supports(const kernel_variant *self, const kernel_problem *problem,
                             int threads);

#endif
