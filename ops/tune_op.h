/* tune_op.h - one op as a workload of its own, cached by its shape for any model to reuse. */
#ifndef OPS_TUNE_OP_H
#define OPS_TUNE_OP_H

#include "kernels/backend.h"

enum { VARIANT_LIST_SIZE = 512 };

/* Writes the few variants that are worth a trial in a full step, best first, with commas. */
autotune_status tune_op(engine *on, const kernel_problem *problem,
                        char shortlist[VARIANT_LIST_SIZE]);

/* A workload's `device` for an engine. */
const char *engine_device_name(const engine *self, char *name, size_t size);

/* For a signature: " threads=N", or nothing on a GPU. */
const char *engine_threads_text(const engine *self, char *text, size_t size);

#endif
