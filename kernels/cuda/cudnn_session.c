#include "kernels/cuda/cudnn_session.h"

#include <stdlib.h>

static autotune_status start(engine *on) {
    cuda_engine *own = on->context;
    TRY(cudnn_load());
    cudnn_session *self = calloc(1, sizeof *self);
    if (!self)
        return OUT_OF_MEMORY("cuDNN's session");
    own->cudnn = self;
    hash_text(&self->target.identity, on->device.identity);
    hash_text(&self->target.identity, on->version);
    hash_text(&self->target.identity, driver_library.path); /* which names its release */
    autotune_status status = CUDNN(cudnnCreate, &self->target.handle);
    if (status == AUTOTUNE_OK)
        status = CUDNN(cudnnSetStream, self->target.handle, on->device.stream);
    if (status != AUTOTUNE_OK)
        cudnn_session_end(on);
    return status;
}

void cudnn_session_end(engine *on) {
    cudnn_session *self = session_of(on);
    if (!self)
        return;
    while (self->plans) {
        kept_plan *newest = self->plans;
        self->plans = newest->older;
        cudnn_plan_free(&newest->plan);
        free(newest);
    }
    if (self->target.handle)
        cudnn.cudnnDestroy(self->target.handle);
    free(self);
    ((cuda_engine *)on->context)->cudnn = NULL;
}

static autotune_status find_plan(engine *on, cudnn_request request, const cudnn_plan **found) {
    if (!session_of(on))
        TRY(start(on));
    cudnn_session *self = session_of(on);
    hash key = cudnn_plan_key(&self->target, request);
    kept_plan *kept = self->plans;
    while (kept && (kept->key.high != key.high || kept->key.low != key.low))
        kept = kept->older;
    if (!kept) {
        kept = calloc(1, sizeof *kept);
        if (!kept)
            return OUT_OF_MEMORY("a plan of cuDNN's");
        autotune_status status = cudnn_plan_make(&kept->plan, &self->target, request);
        if (status != AUTOTUNE_OK) {
            cudnn_plan_free(&kept->plan);
            free(kept);
            return status;
        }
        kept->older = self->plans;
        kept->key = key;
        self->plans = kept;
    }
    *found = &kept->plan;
    return AUTOTUNE_OK;
}

autotune_status session_find_plan(engine *on, cudnn_request request, const cudnn_plan **found) {
    return IN_CONTEXT(&on->device, find_plan(on, request, found));
}

/* A step opens all its kernels before it runs one, so they end up with one workspace. A pinned one
 * that is too small is left to the kernels that have it. */
static autotune_status enlarge(engine *on, size_t size) {
    cudnn_session *self = session_of(on);
    void *memory = NULL;
    TRY(engine_allocate(on, size, &memory));
    shared_workspace *larger = self->workspace;
    if (!larger || larger->pinned)
        larger = calloc(1, sizeof *larger);
    if (!larger) {
        engine_release(on, memory);
        return OUT_OF_MEMORY("a workspace");
    }
    engine_release(on, larger->memory);
    larger->memory = memory;
    larger->size = size;
    self->workspace = larger;
    return AUTOTUNE_OK;
}

autotune_status session_take_workspace(engine *on, size_t size, shared_workspace **taken) {
    cudnn_session *self = session_of(on);
    if (!self->workspace || self->workspace->size < size)
        TRY(enlarge(on, size));
    *taken = self->workspace;
    self->workspace->users++;
    return AUTOTUNE_OK;
}

void session_return_workspace(engine *on, shared_workspace *taken) {
    if (!taken || --taken->users > 0)
        return;
    if (session_of(on)->workspace == taken)
        session_of(on)->workspace = NULL;
    engine_release(on, taken->memory);
    free(taken);
}
