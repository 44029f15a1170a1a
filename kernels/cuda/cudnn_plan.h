/* cudnn_plan.h - choosing one of cuDNN's engines for a graph. Needs no GPU. */
#ifndef KERNELS_CUDA_CUDNN_PLAN_H
#define KERNELS_CUDA_CUDNN_PLAN_H

#include "base/hash.h"
#include "kernels/cuda/cudnn_builder.h"

/* A GPU through its handle, with the context current; or one that is only described. */
typedef struct cudnn_target {
    cudnnHandle_t handle;
    descriptor properties;
    hash identity; /* of the GPU, its driver and its libraries */
} cudnn_target;

typedef struct cudnn_request {
    const kernel_problem *problem;
    int choice;            /* how many fit engines to pass over, in the heuristic's order */
    bool nondeterministic; /* only engines whose bits vary from run to run are fit; else none is */
} cudnn_request;

typedef struct cudnn_plan {
    cudnn_builder graph;
    descriptor config, plan;
    size_t workspace_size;
    bool was_cached;
} cudnn_plan;

bool problem_suits_cudnn(const kernel_problem *problem);

/* Equal for requests that the same plan serves. */
hash cudnn_plan_key(const cudnn_target *target, cudnn_request request);

/* From the cache of compiled kernels if it is there. Free the plan in any case. */
autotune_status cudnn_plan_make(cudnn_plan *self, const cudnn_target *target,
                                cudnn_request request);
void cudnn_plan_free(cudnn_plan *self);

#endif
