#include "kernels/cuda/cudnn_epilogue.h"

#include "kernels/cuda/cudnn_builder.h"

#include <stdlib.h>

static autotune_status make_constants(engine *on, size_t count, float value, void **memory) {
    TRY(engine_allocate(on, count * sizeof value, memory));
    float *values = calloc(count, sizeof *values);
    if (!values)
        return OUT_OF_MEMORY("a convolution's bias");
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    autotune_status status = engine_write(on, *memory, values, count * sizeof value);
    free(values);
    return status;
}

/* A batch norm with a mean of 0, and a variance and a scale of 1, only adds its shift. */
static autotune_status open_bias(cudnn_epilogue *self, engine *on, const kernel_problem *p) {
    kernel_problem shift = image_problem(
        KERNEL_BATCH_NORM, p->type, (image_geometry){p->image.samples, p->image.y, p->image.y});
    shift.flags = WITH_RUNNING;
    TRY(make_constants(on, p->columns, 0, &self->zeros));
    TRY(make_constants(on, p->columns, 1, &self->ones));
    return kernel_open(&self->kernel, on, &shift, DEFAULT_VARIANT);
}

autotune_status cudnn_epilogue_open(cudnn_epilogue *self, engine *on,
                                    const kernel_problem *problem) {
    if (!convolution_scratch_size(problem))
        return AUTOTUNE_OK;
    if (problem->flags & WITH_BIAS)
        return open_bias(self, on, problem);
    kernel_problem cast = {KERNEL_CAST, problem->type, problem->out_type, 1,
                           problem->columns * problem->depth};
    return kernel_open(&self->kernel, on, &cast, DEFAULT_VARIANT);
}

autotune_status cudnn_epilogue_run(const cudnn_epilogue *self, void *scratch,
                                   void *const *operands) {
    if (!self->kernel.variant)
        return AUTOTUNE_OK;
    void *own[MOST_OPERANDS] = {operands[0], scratch};
    if (self->ones) {
        own[NORM_SHIFT] = operands[3];
        own[NORM_RUNNING_MEAN] = self->zeros;
        own[NORM_SCALE] = own[NORM_RUNNING_VARIANCE] = self->ones;
    }
    return kernel_run(&self->kernel, own);
}

void cudnn_epilogue_close(cudnn_epilogue *self, engine *on) {
    kernel_close(&self->kernel);
    engine_release(on, self->zeros);
    engine_release(on, self->ones);
}
