/* cudnn_session.h - what an engine's cuDNN kernels share: a handle, plans and a workspace. */
#ifndef KERNELS_CUDA_CUDNN_SESSION_H
#define KERNELS_CUDA_CUDNN_SESSION_H

#include "kernels/cuda/cuda_engine.h"
#include "kernels/cuda/cudnn_plan.h"
#include "kernels/cuda/cudnn_variants.h"

/* All work goes to one stream, so one serves many kernels. */
typedef struct shared_workspace {
    void *memory;
    size_t size, users;
    bool pinned; /* work has been queued on it, so a CUDA Graph may hold its address */
} shared_workspace;

typedef struct kept_plan {
    struct kept_plan *older;
    hash key;
    cudnn_plan plan;
} kept_plan;

typedef struct cudnn_session {
    cudnn_target target;
    kept_plan *plans;
    shared_workspace *workspace; /* the largest */
} cudnn_session;

/* Starts the session if there is none: a model without cuDNN's ops never pays for that. The plan
 * lasts as long as the engine, since a search comes back to it and a CUDA Graph may be using it. */
autotune_status session_find_plan(engine *on, cudnn_request request, const cudnn_plan **found);

/* Of at least `size` bytes. Until it is pinned, a later call may move its memory. */
autotune_status session_take_workspace(engine *on, size_t size, shared_workspace **taken);
void session_return_workspace(engine *on, shared_workspace *taken);

static inline cudnn_session *session_of(const engine *on) {
    return ((const cuda_engine *)on->context)->cudnn;
}

#endif
