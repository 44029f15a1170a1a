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

typedef struct scratch_block {
    void *memory;
    size_t size, users;
} scratch_block;

/* All work goes to one stream, the device's, so the products can share a workspace. */
typedef struct cuda_engine {
    struct cudnn_session *cudnn; /* NULL until a kernel needs it */
    struct cublasLtContext *cublaslt;
    void *workspace;
    loaded_module *modules; /* kept, since a search comes back to each kernel many times */
    size_t module_count;
    scratch_block *scratch;
    size_t scratch_count;
} cuda_engine;

/* scratch.c: memory that kernels share, so what one leaves there lasts only until the next runs. It
 * stays in place until it is given back, as a captured graph needs. Giving back NULL is fine. */
autotune_status scratch_borrow(engine *on, size_t size, void **memory);
void scratch_give_back(engine *on, void *memory);

typedef struct own_stage {
    CUfunction function;
    unsigned block, grid[2];
} own_stage;

/* Our kernels for one problem, ready to launch. */
typedef struct own_kernel {
    own_stage stages[MOST_STAGES];
    unsigned stage_count, dropout_stream;
    void *tickets, *partials;
} own_kernel;

/* own_kernel.c. Close the kernel in any case. */
autotune_status own_kernel_open(own_kernel *self, engine *on, const kernel_problem *problem,
                                kernel_style style);
autotune_status own_kernel_launch(const own_kernel *self, engine *on, void *const *operands);
/* One stage alone, with the context current. `number` is that of prelude.cuh's arguments. */
autotune_status own_stage_launch(const own_kernel *self, const engine *on, unsigned stage,
                                 void *const *operands, size_t number);
void own_kernel_close(own_kernel *self, engine *on);

#endif
