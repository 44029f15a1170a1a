/* context.c - the driver's double: starting up, the device, its one context, and errors. */
#include "tests/cuda/doubles/gpu.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pid_t initialised_in;
static struct CUctx_st {
    int retains, objects;
    bool kept;
    CUdevice owner; /* a process may use any GPU, but only one at a time */
    CUresult sticky;
} primary;
static _Thread_local int pushes;

void (*gpu_call_observer)(void);

bool gpu_has_fault(const char *name) {
    const char *list = getenv("CUDA_DOUBLE");
    size_t length = strlen(name);
    for (; list; list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL)
        if (strncmp(list, name, length) == 0 && (list[length] == ',' || !list[length]))
            return true;
    return false;
}

int gpu_capability(void) {
    if (gpu_has_fault("old-gpu"))
        return 75;
    return gpu_has_fault("future-gpu") ? 200 : 90;
}

CUresult gpu_refuse(CUresult result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("the double refuses: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return result;
}

static CUresult started(void) {
    if (initialised_in && initialised_in != getpid())
        return gpu_refuse(CUDA_ERROR_NOT_INITIALIZED, "a call after fork");
    return initialised_in ? CUDA_SUCCESS
                          : gpu_refuse(CUDA_ERROR_NOT_INITIALIZED, "a call before cuInit");
}

CUresult gpu_ready(void) {
    CHECK(started());
    if (pushes == 0 || primary.retains == 0)
        return gpu_refuse(CUDA_ERROR_INVALID_CONTEXT, "a call with no current context");
    return primary.sticky;
}

void gpu_crash(CUresult sticky) {
    primary.sticky = sticky;
}

void gpu_keep_context(void) {
    primary.kept = true;
}

void gpu_count_object(int change) {
    primary.objects += change;
}

void *gpu_object_new(size_t size) {
    void *object = calloc(1, size);
    if (!object)
        abort();
    gpu_count_object(1);
    return object;
}

void gpu_object_free(void *object) {
    gpu_count_object(-1);
    free(object);
}

static __attribute__((destructor)) void look_for_leaks(void) {
    if (initialised_in == getpid() && (primary.retains != primary.kept || pushes != primary.kept))
        gpu_refuse(CUDA_SUCCESS, "the context ends retained %d times and pushed %d times",
                   primary.retains, pushes);
}

CUresult cuInit(unsigned Flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (Flags != 0)
        return gpu_refuse(CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags");
    if (visible && !*visible)
        return CUDA_ERROR_NO_DEVICE;
    initialised_in = initialised_in ? initialised_in : getpid();
    return started();
}

CUresult cuDriverGetVersion(int *driverVersion) {
    *driverVersion = gpu_has_fault("old-driver") ? 11080 : CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **pStr) {
    (void)error;
    *pStr = "CUDA_ERROR";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    *pStr = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the double says no";
    return CUDA_SUCCESS;
}

/* The third is of another model. */
static int gpu_count(void) {
    if (gpu_has_fault("three-gpus"))
        return 3;
    return gpu_has_fault("two-gpus") ? 2 : 1;
}

CUresult cuDeviceGetCount(int *count) {
    *count = gpu_count();
    return started();
}

static CUresult known(CUdevice device) {
    CHECK(started());
    return device >= 0 && device < gpu_count()
               ? CUDA_SUCCESS
               : gpu_refuse(CUDA_ERROR_INVALID_DEVICE, "device %d", device);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return known(ordinal);
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    snprintf(name, (size_t)len, "%stest double (not a GPU)", dev == 2 ? "another " : "");
    return known(dev);
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev) {
    for (int i = 0; i < 16; i++)
        uuid->bytes[i] = (char)(0x11 * i);
    return known(dev);
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    if (attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *pi = gpu_capability() / 10;
    else if (attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        *pi = gpu_capability() % 10;
    else if (attrib == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *pi = 4; /* few, so that small problems take the paths of large ones */
    else if (attrib == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)
        *pi = 32 << 10;
    else
        return gpu_refuse(CUDA_ERROR_INVALID_VALUE, "device attribute %d", attrib);
    return known(dev);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    CHECK(known(dev));
    if (primary.retains && primary.owner != dev)
        return gpu_refuse(CUDA_ERROR_INVALID_DEVICE, "contexts on two GPUs at once");
    primary.owner = dev;
    primary.retains++;
    *pctx = &primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    CHECK(known(dev));
    if (primary.retains == 0)
        return gpu_refuse(CUDA_ERROR_INVALID_CONTEXT, "a release without a retain");
    if (--primary.retains == 0 && primary.objects)
        return gpu_refuse(CUDA_SUCCESS, "%d objects leak with the context", primary.objects);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    *pctx = pushes ? &primary : NULL;
    if (gpu_call_observer)
        gpu_call_observer();
    return started();
}

CUresult cuCtxGetDevice(CUdevice *device) {
    *device = primary.owner;
    return gpu_ready();
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    CHECK(started());
    if (ctx != &primary || primary.retains == 0)
        return gpu_refuse(CUDA_ERROR_INVALID_CONTEXT, "pushing a context that is not retained");
    pushes++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    if (pushes == 0)
        return gpu_refuse(CUDA_ERROR_INVALID_CONTEXT, "a pop without a push");
    pushes--;
    *pctx = &primary;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr) {
    if (initialised_in != getpid())
        return CUDA_ERROR_NOT_INITIALIZED; /* a fair question to ask of a driver not yet started */
    bool on_device = gpu_holds((const void *)ptr, 1); /* NOLINT(performance-no-int-to-ptr) */
    for (unsigned i = 0; i < numAttributes; i++) {
        if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)data[i] = on_device ? CU_MEMORYTYPE_DEVICE : 0;
        else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            *(int *)data[i] = on_device ? primary.owner : CU_DEVICE_INVALID;
        else
            return gpu_refuse(CUDA_ERROR_INVALID_VALUE, "pointer attribute %d", attributes[i]);
    }
    return CUDA_SUCCESS;
}
