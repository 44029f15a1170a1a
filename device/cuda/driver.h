/* driver.h - the CUDA driver's functions, and calling them in a device's context. */
#ifndef DEVICE_CUDA_DRIVER_H
#define DEVICE_CUDA_DRIVER_H

#include "device/cuda/library.h"
#include "device/device.h"

#include <cuda.h>

/* clang-format off */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString)                          \
    X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute)                  \
    X(cuDeviceGetUuid) X(cuDeviceTotalMem) X(cuDevicePrimaryCtxRetain)                             \
    X(cuDevicePrimaryCtxRelease) X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxPushCurrent)          \
    X(cuCtxPopCurrent) X(cuCtxSynchronize) X(cuMemGetInfo)                                         \
    X(cuMemAlloc) X(cuMemFree) X(cuMemAllocHost) X(cuMemFreeHost) X(cuMemcpyHtoDAsync)             \
    X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuMemsetD8Async) X(cuStreamCreate)                 \
    X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamBeginCapture) X(cuStreamEndCapture)        \
    X(cuStreamIsCapturing)                                                                         \
    X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize)                      \
    X(cuEventElapsedTime) X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction)             \
    X(cuLaunchKernel) X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuGraphDestroy)            \
    X(cuGraphExecDestroy) X(cuModuleGetGlobal) X(cuFuncGetAttribute) X(cuFuncSetAttribute)
/* clang-format on */

typedef struct driver_functions {
    DRIVER_FUNCTIONS(NVIDIA_MEMBER)
} driver_functions;

extern driver_functions driver;
extern nvidia_library driver_library;

/* Loads and initialises the driver. Fails, saying what is missing, if there is no usable GPU. */
autotune_status driver_start(void);

autotune_status driver_status(CUresult result, const char *function);
#define DRIVER(function, ...) driver_status(driver.function(__VA_ARGS__), #function)

/* What `context` of an open CUDA device points to. */
typedef struct cuda_context {
    CUdevice handle;
    CUcontext context;
    bool retained;  /* it is the primary context, and we hold a reference */
    int capability; /* 90 for sm_90 */
    int multiprocessors;
    struct staging *staging;
    void **pinned;
    size_t pinned_count;
    struct loaded_program *program;
} cuda_context;

/* Evaluates `work`, a status, with the device's context current, and leaves the thread's own
 * context as it was. */
#define IN_CONTEXT(on, work)                                                                       \
    (driver_enter(on) == AUTOTUNE_OK ? driver_leave(work) : AUTOTUNE_ERROR_DEVICE)
autotune_status driver_enter(const device *on);
autotune_status driver_leave(autotune_status status);

/* The ordinal of the GPU that holds a pointer; -1 for host memory, pinned or not. It needs no
 * driver_start(), and loads the driver only if the process has already. */
int driver_locate(const void *pointer);

static inline CUdeviceptr device_address(const void *pointer) {
    return (CUdeviceptr)(uintptr_t)pointer;
}

#endif
