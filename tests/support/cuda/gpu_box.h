/* gpu_box.h - a sandbox that keeps the GPU, real or double, and a small model to put on it. */
#ifndef TESTS_CUDA_GPU_BOX_H
#define TESTS_CUDA_GPU_BOX_H

#include "tests/support/sandbox.h"
#include "tests/support/tangle.h"

#define ON_GPU .init = gpu_box_enter, .fini = sandbox_leave

void gpu_box_enter(void);

/* Plants faults in the doubles, as a list with commas. */
void plant(const char *faults);

/* Compiling every layer's every form, variant, type and target takes too long for each change. So
 * they take turns, unless EVERY_KERNEL is set. */
bool wants_every_kernel(void);

/* Takes tangle_batch(): a ReLU layer, a GELU layer and a head, in widths that epilogues like. */
autotune_model *small_mlp(void);

update_control control_of(autotune_trainer *trainer);

#endif
