#include "kernels/cuda/cuda_engine.h"

#include "base/text.h"
#include "device/cuda/compiler.h"
#include "device/cuda/cuda_device.h"
#include "kernels/cuda/cublaslt.h"
#include "kernels/cuda/cudnn_variants.h"

#include <stdlib.h>
#include <string.h>

/* Below this many elements a kernel takes little more than its launch, however it is shaped. */
enum { WORTH_TUNING = 1 << 20 };

static const kernel_variant *const variants[] = {
    &cudnn_variants[0],      &cudnn_variants[1],
    &cudnn_variants[2],      &cudnn_variants[3],
    &cudnn_variants[4],      &cudnn_variants[5],
    &cudnn_variants[6],      &cudnn_variants[7],
    &cublaslt_variants[0],   &cublaslt_variants[1],
    &cublaslt_variants[2],   &cublaslt_variants[3],
    &cublaslt_variants[4],   &cublaslt_variants[5],
    &cublaslt_variants[6],   &cublaslt_variants[7],
    &cublaslt_variants[8],   &cublaslt_variants[9],
    &cublaslt_variants[10],  &cublaslt_variants[11],
    &attention_variants[0],  &attention_variants[1],
    &attention_variants[2],  &attention_variants[3],
    &nvrtc_variants[0],      &nvrtc_variants[1],
    &nvrtc_variants[2],      &nvrtc_variants[3],
    &nvrtc_variants[4],      &cudnn_norm_variants[0],
    &cudnn_norm_variants[1], NULL,
};

_Static_assert(sizeof variants == (CUDNN_VARIANTS + CUBLASLT_VARIANTS + ATTENTION_VARIANTS +
                                   NVRTC_VARIANTS + CUDNN_NORM_VARIANTS + 1) *
                                      sizeof(void *),
               "every variant is listed");

/* A stream that the default one does not hold up, and that can be captured. */
static autotune_status create_handles(engine *self) {
    CUstream stream = NULL;
    TRY(DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    self->device.stream = stream;
    return CUBLASLT(cublasLtCreate, &((cuda_engine *)self->context)->cublaslt);
}

static autotune_status open_engine(engine *self) {
    char compiler[32];
    char cudnn[32];
    self->threads = 0;
    TRY(cublaslt_load());
    TRY(cuda_describe_cublaslt(self->version, sizeof self->version));
    TRY(compiler_describe(compiler, sizeof compiler));
    text_append(self->version, sizeof self->version, ", %s, %s", compiler,
                cuda_describe_cudnn(cudnn, sizeof cudnn) == AUTOTUNE_OK ? cudnn : "no cuDNN");
    cuda_engine *own = calloc(1, sizeof *own);
    self->context = own;
    if (!own)
        return OUT_OF_MEMORY("an engine");
    TRY(IN_CONTEXT(&self->device, create_handles(self)));
    return engine_allocate(self, CUBLASLT_WORKSPACE_SIZE, &own->workspace);
}

static void destroy_handles(engine *self) {
    cuda_engine *own = self->context;
    if (!self->device.stream)
        return;
    driver.cuStreamSynchronize(self->device.stream);
    modules_unload(self);
    cudnn_session_end(self);
    if (own->cublaslt)
        cublaslt.cublasLtDestroy(own->cublaslt);
    driver.cuStreamDestroy(self->device.stream);
    self->device.stream = NULL;
}

static void close_engine(engine *self) {
    cuda_engine *own = self->context;
    if (!own)
        return;
    engine_release(self, own->workspace);
    if (driver_enter(&self->device) == AUTOTUNE_OK) {
        destroy_handles(self);
        driver_leave(AUTOTUNE_OK);
    }
    free(own);
}

static const char *refuses_precision(const engine *self, const char *name) {
    int capability = ((const cuda_context *)self->device.context)->capability;
    const char *override = text_from_environment("NVIDIA_TF32_OVERRIDE");
    bool tf32 = strcmp(name, "tf32") == 0;
    if (precision_named(name) >= precisions + GPU_PRECISIONS)
        return "it is for CPUs";
    if (capability < 80 && (tf32 || strcmp(name, "bf16") == 0))
        return "it needs compute capability 8.0";
    return tf32 && override && strcmp(override, "0") == 0 ? "NVIDIA_TF32_OVERRIDE is 0" : NULL;
}

static bool is_worth_tuning(const kernel_problem *problem) {
    return problem_flops(problem) > 0 || problem->rows * problem->columns >= WORTH_TUNING;
}

const backend cuda_backend = {
    .device_kind = "cuda",
    .variants = variants,
    .is_accelerator = true,
    .optional_flags = OPTIONAL_FLAGS,
    .open = open_engine,
    .close = close_engine,
    .refuses_precision = refuses_precision,
    .is_worth_tuning = is_worth_tuning,
    .time_launches = stopwatch_time_launches,
    .open_together = modules_open_together,
    .recorder = &graph_recorder,
};
