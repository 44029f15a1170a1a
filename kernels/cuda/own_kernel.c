/* own_kernel.c - compiling, loading and launching our own kernels, and their rows of variants. */
#include "kernels/cuda/cuda_engine.h"

#include "base/array.h"
#include "kernels/cuda/compiler.h"

#include <stdlib.h>
#include <string.h>

/* The one parameter of every kernel: `arguments` in prelude.cuh. */
typedef struct kernel_arguments {
    void *operands[MOST_OPERANDS];
    void *tickets, *partials;
} kernel_arguments;

_Static_assert(MOST_OPERANDS == 10, "prelude.cuh must agree");

static autotune_status load(loaded_module *into, const compiled_code *code, const char *name) {
    TRY(DRIVER(cuModuleLoadData, &into->module, code->bytes));
    autotune_status status = DRIVER(cuModuleGetFunction, &into->function, into->module, name);
    if (status != AUTOTUNE_OK)
        driver.cuModuleUnload(into->module);
    return status;
}

static autotune_status add_module(engine *on, const kernel_source *source, hash key) {
    cuda_engine *own = on->context;
    loaded_module *slot = ARRAY_PUSH(own->modules, own->module_count);
    if (!slot)
        return OUT_OF_MEMORY("a kernel");
    slot->source = key;
    compiled_code code;
    autotune_status status =
        compiler_fetch(source->text, ((cuda_context *)on->device.context)->capability, &code);
    if (status == AUTOTUNE_OK)
        status = IN_CONTEXT(&on->device, load(slot, &code, source->name));
    free(code.bytes);
    own->module_count -= status != AUTOTUNE_OK;
    return status;
}

static autotune_status find_function(engine *on, const kernel_source *source, CUfunction *found) {
    cuda_engine *own = on->context;
    hash key = {0};
    hash_text(&key, source->text);
    size_t i = 0;
    while (i < own->module_count &&
           (own->modules[i].source.high != key.high || own->modules[i].source.low != key.low))
        i++;
    if (i == own->module_count)
        TRY(add_module(on, source, key));
    *found = own->modules[i].function;
    return AUTOTUNE_OK;
}

autotune_status own_kernel_open(own_kernel *self, engine *on, const kernel_problem *problem,
                                kernel_style style) {
    kernel_source source;
    autotune_status status = source_write(&source, problem, style,
                                          ((cuda_context *)on->device.context)->multiprocessors);
    *self = (own_kernel){.block = source.block,
                         .grid = {source.grid[0], source.grid[1]},
                         .partials_offset = source.tickets * sizeof(unsigned)};
    if (status == AUTOTUNE_OK)
        status = find_function(on, &source, &self->function);
    free(source.text);
    if (status != AUTOTUNE_OK || source.tickets == 0)
        return status;
    return engine_allocate(on, self->partials_offset + source.partials * sizeof(float),
                           &self->workspace);
}

autotune_status own_kernel_launch(const own_kernel *self, engine *on, void *const *operands) {
    kernel_arguments arguments = {.tickets = self->workspace};
    if (self->workspace)
        arguments.partials = (char *)self->workspace + self->partials_offset;
    memcpy((void *)arguments.operands, (const void *)operands, sizeof arguments.operands);
    void *parameters[] = {&arguments};
    return IN_CONTEXT(&on->device,
                      DRIVER(cuLaunchKernel, self->function, self->grid[0], self->grid[1], 1,
                             self->block, 1, 1, 0, on->device.stream, parameters, NULL));
}

void own_kernel_close(own_kernel *self, engine *on) {
    engine_release(on, self->workspace);
}

static bool supports(const kernel_variant *self, const kernel_problem *problem, int threads) {
    (void)threads;
    const kernel_style *style = self->data;
    return problem->op != KERNEL_MATMUL && problem->op <= KERNEL_CHAIN &&
           (problem->op != KERNEL_ADVANCE || style->block == 0);
}

static autotune_status open_kernel(kernel *self) {
    self->plan = calloc(1, sizeof(own_kernel));
    if (!self->plan)
        return OUT_OF_MEMORY("a kernel");
    return own_kernel_open(self->plan, self->engine, &self->problem,
                           *(const kernel_style *)self->variant->data);
}

static autotune_status run_kernel(const kernel *self, void *const *operands) {
    return own_kernel_launch(self->plan, self->engine, operands);
}

static void close_kernel(kernel *self) {
    if (self->plan)
        own_kernel_close(self->plan, self->engine);
    free(self->plan);
}

#define VARIANT(name, block, width)                                                                \
    { name, supports, open_kernel, run_kernel, close_kernel, &(const kernel_style){block, width}, }

const kernel_variant nvrtc_variants[NVRTC_VARIANTS] = {
    VARIANT("nvrtc", 0, 0),         VARIANT("nvrtc-128x4", 128, 4), VARIANT("nvrtc-256x2", 256, 2),
    VARIANT("nvrtc-256x8", 256, 8), VARIANT("nvrtc-512x4", 512, 4),
};
