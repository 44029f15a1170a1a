/* workspace.h - one block of scratch memory for all of an engine's kernels, which run one at a
 * time. So it is as large as the largest need, and stays in cache from one kernel to the next. */
#ifndef KERNELS_CPU_WORKSPACE_H
#define KERNELS_CPU_WORKSPACE_H

#include "kernels/backend.h"

/* Is an engine's `context`. */
typedef struct workspace {
    void *memory; /* moves when a kernel is opened, so ask at each run */
    size_t size, users;
} workspace;

/* Pair each call with workspace_leave(), even one that fails. */
autotune_status workspace_join(engine *on, size_t size);
void workspace_leave(engine *on);

static inline void *workspace_of(const kernel *self) {
    return ((const workspace *)self->engine->context)->memory;
}

#endif
