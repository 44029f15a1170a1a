/* cuda_engine.h - what an engine's `context` holds on a GPU. Private to kernels/cuda. */
#ifndef KERNELS_CUDA_CUDA_ENGINE_H
#define KERNELS_CUDA_CUDA_ENGINE_H

#include "device/code_cache.h"
#include "device/cuda/driver.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/source.h"

/* One of our kernels. */
typedef struct own_module {
    struct own_module *older;
    CUmodule module;
    CUfunction function; /* NULL until it is loaded */
    bool awaited;        /* by a kernel that is open already */
    autotune_status compiled;
    compiled_code code; /* from compiling until loading */
    char name[PROBLEM_NAME_SIZE], text[];
} own_module;

typedef struct scratch_block {
    void *memory;
    size_t size, users;
} scratch_block;

/* All work goes to one stream, the device's, so the products can share a workspace. */
typedef struct cuda_engine {
    struct cudnn_session *cudnn; /* NULL until a kernel needs it */
    struct cublasLtContext *cublaslt;
    void *workspace;
    own_module *modules;
    bool gathering; /* modules, to compile them together */
    scratch_block *scratch;
    size_t scratch_count;
} cuda_engine;

/* scratch.c: memory that kernels share, so what one leaves there lasts only until the next runs. It
 * stays in place until it is given back, as a captured graph needs. Giving back NULL is fine. */
autotune_status scratch_borrow(engine *on, size_t size, void **memory);
void scratch_give_back(engine *on, void *memory);

/* modules.c. A module is loaded when it is found, or else when modules_open_together() returns.
 * Unloading needs the context current. */
autotune_status modules_find(engine *on, const kernel_source *source, const own_module **found);
autotune_status modules_open_together(engine *on, kernel_opener *open, void *user);
void modules_unload(engine *on);

/* stopwatch.c */
autotune_status stopwatch_time_launches(engine *on, const launch_list *list, double *ms);

typedef struct own_stage {
    const own_module *module;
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
