/* cudnn_api.h - the functions of cuDNN's graph API. */
#ifndef KERNELS_CUDA_CUDNN_API_H
#define KERNELS_CUDA_CUDNN_API_H

#include "device/cuda/library.h"

#include <cudnn_graph.h>

/* clang-format off */
#define CUDNN_FUNCTIONS(X)                                                                         \
    X(cudnnGetErrorString) X(cudnnGetLastErrorString) X(cudnnCreate) X(cudnnDestroy)               \
    X(cudnnSetStream) X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor)             \
    X(cudnnBackendSetAttribute) X(cudnnBackendGetAttribute) X(cudnnBackendFinalize)                \
    X(cudnnBackendExecute)
/* clang-format on */

typedef struct cudnn_functions {
    CUDNN_FUNCTIONS(NVIDIA_MEMBER)
} cudnn_functions;

extern cudnn_functions cudnn;

typedef cudnnBackendDescriptor_t descriptor;

autotune_status cudnn_load(void);

/* Loads what cuDNN needs to compile kernels, and may not find by itself. */
autotune_status cudnn_load_compiler(void);

autotune_status cudnn_status(cudnnStatus_t result, const char *function);
#define CUDNN(function, ...) cudnn_status(cudnn.function(__VA_ARGS__), #function)

/* Takes NULL too. */
void descriptor_free(descriptor self);

#endif
