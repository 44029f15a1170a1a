/* gemm_crew.h - tuning many products at once, with a process for each device. The calling process
 * never starts CUDA or OpenMP's threads, neither of which survives a fork. */
#ifndef CLI_GEMM_CREW_H
#define CLI_GEMM_CREW_H

#include "base/error.h"
#include "kernels/gemm.h"

#include <autotune/gemm.h>

enum { MOST_WORKERS = 65 };

typedef struct gemm_worker {
    char name[24]; /* such as "cuda:1" */
    char identity[sizeof((device){0}).identity];
    const gemm_kind *kind;
    int threads;  /* 0 on a GPU */
    size_t model; /* the first worker with the same identity: one's answers serve them all */
} gemm_worker;

typedef struct gemm_crew {
    gemm_worker workers[MOST_WORKERS]; /* any GPUs, and then any CPU */
    size_t count;
} gemm_crew;

/* A NULL name means every device; "cuda", every GPU. */
autotune_status gemm_crew_find(gemm_crew *self, const char *device_name, int threads);

typedef struct gemm_job {
    gemm_shape shape;
    size_t model;
    /* The search's result with `tuned_on`, or for a shape that cannot be tuned only a `reason`.
     * The caller frees it. */
    json_t *result;
} gemm_job;

/* Each job goes, in order, to the first worker of its model that is free. The CPU waits for the
 * GPUs, whose workers would spoil its timings. An error that is not one shape's stops them all. */
autotune_status gemm_crew_run(const gemm_crew *self, const autotune_gemm_options *options,
                              gemm_job *jobs, size_t count);

#endif
