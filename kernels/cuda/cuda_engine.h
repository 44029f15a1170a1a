/* cuda_engine.h - what an engine's `context` holds on a GPU. Private to kernels/cuda. */
#ifndef KERNELS_CUDA_CUDA_ENGINE_H
#define KERNELS_CUDA_CUDA_ENGINE_H

#include "base/hash.h"
#include "device/cuda/driver.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/source.h"

typedef struct loaded_module {
    hash source;
    CUmodule module;
    CUfunction function;
} loaded_module;

/* All work goes to one stream, the device's, so the products can share a workspace. */
typedef struct cuda_engine {
    struct cudnn_session *cudnn; /* NULL until a kernel needs it */
    struct cublasLtContext *cublaslt;
    void *workspace;
    loaded_module *modules; /* kept, since a search comes back to each kernel many times */
    size_t module_count;
} cuda_engine;

/* One of our kernels, ready to launch. */
typedef struct own_kernel {
    CUfunction function;
    unsigned block, grid[2];
    void *workspace;
    size_t partials_offset;
} own_kernel;

/* own_kernel.c. Close the kernel in any case. */
autotune_status own_kernel_open(own_kernel *self, engine *on, const kernel_problem *problem,
                                kernel_style style);
autotune_status own_kernel_launch(const own_kernel *self, engine *on, void *const *operands);
void own_kernel_close(own_kernel *self, engine *on);

#endif
