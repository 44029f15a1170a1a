/* own_kernel.c - opening and launching our own kernels, and their rows of variants. */
#include "kernels/cuda/cuda_engine.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

/* The one parameter of every kernel: `arguments` in prelude.cuh. */
typedef struct kernel_arguments {
    void *operands[MOST_OPERANDS];
    void *tickets, *partials;
    uint64_t number;
} kernel_arguments;

_Static_assert(MOST_OPERANDS == 10, "prelude.cuh must agree");

autotune_status own_kernel_open(own_kernel *self, engine *on, const kernel_problem *problem,
                                kernel_style style) {
    int multiprocessors = ((cuda_context *)on->device.context)->multiprocessors;
    size_t tickets = 0;
    size_t partials = 0;
    *self = (own_kernel){.stage_count = 1, .dropout_stream = problem->layer.stream};
    for (unsigned i = 0; i < self->stage_count; i++) {
        kernel_source source;
        autotune_status status = source_write(&source, problem, style, i, multiprocessors);
        self->stages[i] = (own_stage){NULL, source.block, {source.grid[0], source.grid[1]}};
        if (status == AUTOTUNE_OK)
            status = modules_find(on, &source, &self->stages[i].module);
        free(source.text);
        TRY(status);
        self->stage_count = source.stages;
        tickets = size_max(tickets, source.tickets);
        partials = size_max(partials, source.partials);
    }
    if (tickets)
        TRY(engine_allocate(on, tickets * sizeof(unsigned), &self->tickets));
    return partials ? scratch_borrow(on, partials * sizeof(float), &self->partials) : AUTOTUNE_OK;
}

autotune_status own_stage_launch(const own_kernel *self, const engine *on, unsigned stage,
                                 void *const *operands, size_t number) {
    const own_stage *it = &self->stages[stage];
    kernel_arguments arguments = {{NULL}, self->tickets, self->partials, number};
    memcpy((void *)arguments.operands, (const void *)operands, sizeof arguments.operands);
    void *parameters[] = {&arguments};
    return DRIVER(cuLaunchKernel, it->module->function, it->grid[0], it->grid[1], 1, it->block, 1,
                  1, 0, on->device.stream, parameters, NULL);
}

static autotune_status launch_stages(const own_kernel *self, const engine *on,
                                     void *const *operands) {
    for (unsigned stage = 0; stage < self->stage_count; stage++)
        TRY(own_stage_launch(self, on, stage, operands, self->dropout_stream));
    return AUTOTUNE_OK;
}

autotune_status own_kernel_launch(const own_kernel *self, engine *on, void *const *operands) {
    return IN_CONTEXT(&on->device, launch_stages(self, on, operands));
}

void own_kernel_close(own_kernel *self, engine *on) {
    engine_release(on, self->tickets);
    scratch_give_back(on, self->partials);
}

static bool supports(const kernel_variant *self, const kernel_problem *problem, int threads) {
    (void)threads;
    const kernel_style *style = self->data;
    return source_exists(problem) && problem->op != KERNEL_MATMUL && !problem->layer.heads &&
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
