/* cudnn_variants.c - cuDNN's plans as kernels. */
#include "kernels/cuda/cudnn_session.h"

#include "base/array.h"
#include "base/text.h"
#include "kernels/cuda/cudnn_epilogue.h"

#include <stdlib.h>
#include <string.h>

enum { WORKSPACE_ALIGNMENT = 256 };

/* Each choice for attention or a norm takes seconds to compile. */
enum { COMPILED_CHOICES = 2 };

typedef struct style {
    int choice;
    bool for_norms, nondeterministic;
} style;

typedef struct planned {
    const cudnn_plan *plan;
    descriptor pack; /* of the addresses that it last ran on: in a step they never change */
    void *addresses[MOST_BINDINGS], *packed_workspace;
    cudnn_epilogue epilogue;
    size_t scratch_size; /* at the start of the workspace */
    shared_workspace *workspace;
} planned;

static bool may_vary(const kernel_problem *problem) {
    const char *allowed = text_from_environment("AUTOTUNE_NONDETERMINISTIC");
    return allowed && strcmp(allowed, "1") == 0 &&
           (problem->op == KERNEL_CONVOLUTION_DATA || problem->op == KERNEL_CONVOLUTION_FILTER);
}

/* Without cuDNN the first choice still takes convolutions, to say what is missing. */
static bool supports(const kernel_variant *self, const kernel_problem *problem, int threads) {
    (void)threads;
    const style *how = self->data;
    bool is_norm = problem->op == KERNEL_BATCH_NORM || problem->op == KERNEL_BATCH_NORM_BACKWARD;
    if (is_norm != how->for_norms || !problem_suits_cudnn(problem))
        return false;
    if (how->nondeterministic)
        return may_vary(problem) && cudnn_load() == AUTOTUNE_OK;
    if (problem_is_convolution(problem))
        return how->choice == 0 || cudnn_load() == AUTOTUNE_OK;
    return how->choice < COMPILED_CHOICES && cudnn_load() == AUTOTUNE_OK;
}

static autotune_status open_planned(kernel *self) {
    const kernel_problem *p = &self->problem;
    if (cudnn_load() != AUTOTUNE_OK)
        return FAIL_WITHIN(AUTOTUNE_ERROR_DEVICE, "%s", "convolutions on a GPU need cuDNN");
    planned *own = calloc(1, sizeof *own);
    self->plan = own;
    if (!own)
        return OUT_OF_MEMORY("a kernel");
    const style *how = self->variant->data;
    TRY(session_find_plan(self->engine, (cudnn_request){p, how->choice, how->nondeterministic},
                          &own->plan));
    TRY(cudnn_epilogue_open(&own->epilogue, self->engine, p));
    own->scratch_size =
        round_up(convolution_scratch_size(p) + attention_scratch_size(p), WORKSPACE_ALIGNMENT);
    size_t size = own->scratch_size + size_max(own->plan->workspace_size, WORKSPACE_ALIGNMENT);
    return session_take_workspace(self->engine, size, &own->workspace);
}

static autotune_status repack(planned *self, void *const *addresses, void *workspace) {
    size_t count = self->plan->graph.binding_count;
    int64_t ids[MOST_BINDINGS];
    for (size_t i = 0; i < count; i++)
        ids[i] = (int64_t)i + 1;
    descriptor_free(self->pack);
    memcpy((void *)self->addresses, (const void *)addresses, sizeof self->addresses);
    self->packed_workspace = workspace;
    return descriptor_make(
        &self->pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
        ATTRIBUTES(ARRAY_OF(VARIANT_PACK_UNIQUE_IDS, INT64, count, ids),
                   ARRAY_OF(VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, addresses),
                   ARRAY_OF(VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &workspace)));
}

static autotune_status execute(planned *self, cudnnHandle_t handle, void *const *operands) {
    const cudnn_builder *graph = &self->plan->graph;
    char *scratch = self->workspace->memory;
    void *addresses[MOST_BINDINGS] = {0};
    for (size_t i = 0; i < graph->binding_count; i++) {
        const cudnn_binding *each = &graph->bindings[i];
        if (each->operand == BY_VALUE)
            addresses[i] = (void *)&each->value;
        else if (each->operand == IN_SCRATCH)
            addresses[i] = scratch;
        else
            addresses[i] = (char *)operands[each->operand] + each->offset;
    }
    if (!self->pack || self->packed_workspace != scratch + self->scratch_size ||
        memcmp((void *)addresses, (void *)self->addresses, sizeof addresses) != 0)
        TRY(repack(self, addresses, scratch + self->scratch_size));
    return CUDNN(cudnnBackendExecute, handle, self->plan->plan, self->pack);
}

static autotune_status run_planned(const kernel *self, void *const *operands) {
    planned *own = self->plan;
    own->workspace->pinned = true;
    TRY(IN_CONTEXT(&self->engine->device,
                   execute(own, session_of(self->engine)->target.handle, operands)));
    return cudnn_epilogue_run(&own->epilogue, own->workspace->memory, operands);
}

static void close_planned(kernel *self) {
    planned *own = self->plan;
    if (!own)
        return;
    descriptor_free(own->pack);
    cudnn_epilogue_close(&own->epilogue, self->engine);
    session_return_workspace(self->engine, own->workspace);
    free(own);
}

#define VARIANT(name, ...)                                                                         \
    { name, supports, open_planned, run_planned, close_planned, &(const style){__VA_ARGS__}, }

const kernel_variant cudnn_variants[CUDNN_VARIANTS] = {
    VARIANT("cudnn", 0),
    VARIANT("cudnn-2", 1),
    VARIANT("cudnn-3", 2),
    VARIANT("cudnn-4", 3),
    VARIANT("cudnn-5", 4),
    VARIANT("cudnn-6", 5),
    VARIANT("cudnn-atomic", .nondeterministic = true),
    VARIANT("cudnn-atomic-2", 1, .nondeterministic = true),
};

const kernel_variant cudnn_norm_variants[CUDNN_NORM_VARIANTS] = {
    VARIANT("cudnn-norm", 0, true),
    VARIANT("cudnn-norm-2", 1, true),
};
