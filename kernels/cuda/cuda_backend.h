#ifndef KERNELS_CUDA_CUDA_BACKEND_H
#define KERNELS_CUDA_CUDA_BACKEND_H

#include "kernels/backend.h"

extern const backend cuda_backend;

/* cuBLASLt's product: its heuristic's first to eighth choices with a large workspace, its first
 * with a small one and with none, and a plain product followed by our own epilogue, or by our GELU
 * alone. */
enum { CUBLASLT_VARIANTS = 12 };
extern const kernel_variant cublaslt_variants[CUBLASLT_VARIANTS];

/* Attention as batched products around our own softmax, by the queries taken at once. */
enum { ATTENTION_VARIANTS = 4 };
extern const kernel_variant attention_variants[ATTENTION_VARIANTS];

/* Our own kernels for every other op, by block size and vector width. */
enum { NVRTC_VARIANTS = 5 };
extern const kernel_variant nvrtc_variants[NVRTC_VARIANTS];

extern const step_recorder graph_recorder;

#endif
