/* cublaslt.h - cuBLASLt's functions. They use the context that is current. */
#ifndef KERNELS_CUDA_CUBLASLT_H
#define KERNELS_CUDA_CUBLASLT_H

#include "device/cuda/library.h"

#include <cublasLt.h>

enum { CUBLASLT_WORKSPACE_SIZE = 32 << 20 }; /* what NVIDIA advises from Hopper on */

/* clang-format off */
#define CUBLASLT_FUNCTIONS(X)                                                                      \
    X(cublasLtCreate) X(cublasLtDestroy) X(cublasLtGetStatusName) X(cublasLtMatmul)                \
    X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute)     \
    X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy)                                   \
    X(cublasLtMatrixLayoutSetAttribute) X(cublasLtMatmulAlgoConfigGetAttribute)                    \
    X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceDestroy)                           \
    X(cublasLtMatmulPreferenceSetAttribute) X(cublasLtMatmulAlgoGetHeuristic)
/* clang-format on */

typedef struct cublaslt_functions {
    CUBLASLT_FUNCTIONS(NVIDIA_MEMBER)
} cublaslt_functions;

extern cublaslt_functions cublaslt;

autotune_status cublaslt_load(void);

autotune_status cublaslt_status(cublasStatus_t result, const char *function);
#define CUBLASLT(function, ...) cublaslt_status(cublaslt.function(__VA_ARGS__), #function)

#endif
