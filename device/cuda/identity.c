/* identity.c - which GPU this is, and which software drives it. Every cache hit asks. */
#include "device/cuda/cuda_device.h"

#include "base/array.h"
#include "base/text.h"

#include <cublasLt.h>
#include <stdio.h>
#include <string.h>

#ifdef AUTOTUNE_CUDNN
#include <cudnn_graph.h>
#else
size_t cudnnGetVersion(void);
size_t cudnnGetCudartVersion(void);
#endif

static struct {
    NVIDIA_MEMBER(cublasLtGetVersion)
    NVIDIA_MEMBER(cudnnGetVersion)
    NVIDIA_MEMBER(cudnnGetCudartVersion)
} versions;

static nvidia_library cublaslt = {
    NVIDIA_SONAME("libcublasLt"), "install the CUDA toolkit, or pip's nvidia-cublas",
    (const nvidia_symbol[]){NVIDIA_SYMBOL(versions, cublasLtGetVersion){0}}};

static nvidia_library cudnn = {
    CUDNN_SONAME, CUDNN_REMEDY,
    (const nvidia_symbol[]){NVIDIA_SYMBOL(versions, cudnnGetVersion)
                                NVIDIA_SYMBOL(versions, cudnnGetCudartVersion){0}}};

static void format_version(char *text, size_t size, const char *name, size_t version) {
    snprintf(text, size, "%s %zu.%zu.%zu", name, version / 10000, version / 100 % 100,
             version % 100);
}

autotune_status cuda_describe_cublaslt(char *text, size_t size) {
    TRY(nvidia_load(&cublaslt));
    format_version(text, size, "cuBLASLt", versions.cublasLtGetVersion());
    return AUTOTUNE_OK;
}

/* Its file has one name whichever CUDA it is for, and the wrong one may abort the process. */
autotune_status cuda_cudnn_version(size_t *version) {
    TRY(nvidia_load(&cudnn));
    size_t major = versions.cudnnGetCudartVersion() / 1000;
    *version = versions.cudnnGetVersion();
    return major == AUTOTUNE_CUDA
               ? AUTOTUNE_OK
               : FAIL(AUTOTUNE_ERROR_DEVICE, "%s is for CUDA %zu, but this build needs %d; %s",
                      cudnn.path, major, AUTOTUNE_CUDA, CUDNN_REMEDY);
}

autotune_status cuda_describe_cudnn(char *text, size_t size) {
    size_t version = 0;
    TRY(cuda_cudnn_version(&version));
    format_version(text, size, "cuDNN", version);
    return AUTOTUNE_OK;
}

/* The driver's API tells only its CUDA level, and starting NVML takes longer than a cache hit may.
 * But the library's file is named for the release, as in libcuda.so.580.65.06. */
static const char *driver_release(char *line, int size) {
    static const char stem[] = "/libcuda.so.";
    const char *name = strstr(driver_library.path, stem);
    if (name && strlen(name) > sizeof stem + 2)
        return name + strlen(stem);
    return text_read_line("/sys/module/nvidia/version", line, size) ? text_trim(line)
                                                                    : "(release unknown)";
}

/* Libraries count only if the trainer has loaded them. */
static autotune_status describe_software(device *self) {
    char text[64];
    int level = 0;
    TRY(DRIVER(cuDriverGetVersion, &level));
    snprintf(self->versions, sizeof self->versions, "NVIDIA driver %s for CUDA %d.%d",
             driver_release(text, sizeof text), level / 1000, level % 1000 / 10);
    if (nvidia_is_resident(cublaslt.soname) &&
        cuda_describe_cublaslt(text, sizeof text) == AUTOTUNE_OK)
        text_append(self->versions, sizeof self->versions, ", %s", text);
    if (nvidia_is_resident(cudnn.soname) && nvidia_load(&cudnn) == AUTOTUNE_OK) {
        format_version(text, sizeof text, "cuDNN", versions.cudnnGetVersion());
        text_append(self->versions, sizeof self->versions, ", %s", text);
    }
    return AUTOTUNE_OK;
}

/* A MIG instance has its profile in its name. */
autotune_status cuda_identify(device *self) {
    static const char *const overrides[] = {"NVIDIA_TF32_OVERRIDE",
                                            "CUBLAS_EMULATE_SINGLE_PRECISION"};
    cuda_context *own = self->context;
    char name[128] = "";
    int major = 0;
    int minor = 0;
    size_t memory = 0;
    TRY(DRIVER(cuDeviceGetName, name, sizeof name - 1, own->handle));
    TRY(DRIVER(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
               own->handle));
    TRY(DRIVER(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
               own->handle));
    TRY(DRIVER(cuDeviceGetAttribute, &own->multiprocessors,
               CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, own->handle));
    TRY(DRIVER(cuDeviceTotalMem, &memory, own->handle));
    own->capability = 10 * major + minor;
    /* Whole GiB, since each driver keeps a little more or less for itself. */
    snprintf(self->identity, sizeof self->identity, "cuda: %s, sm_%d, %d SMs, %zu GiB", name,
             own->capability, own->multiprocessors, memory >> 30);
    for (size_t i = 0; i < COUNT_OF(overrides); i++)
        if (text_from_environment(overrides[i]))
            text_append(self->identity, sizeof self->identity, ", %s=%.8s", overrides[i],
                        text_from_environment(overrides[i]));
    return describe_software(self);
}
