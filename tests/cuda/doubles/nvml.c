/* nvml.c - NVML's double. Its header may be absent, so these are the documented signatures. */
#include "tests/cuda/doubles/gpu.h"

#include <string.h>

enum { SUCCESS, UNINITIALIZED, INVALID_ARGUMENT, NOT_FOUND = 6 };

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByUUID(const char *uuid, void **handle);
int nvmlDeviceGetClockInfo(void *handle, int type, unsigned *mhz);
int nvmlDeviceGetCurrentClocksThrottleReasons(void *handle, unsigned long long *mask);

static bool initialised;

int nvmlInit_v2(void) {
    initialised = !gpu_has_fault("no-nvml");
    return initialised ? SUCCESS : UNINITIALIZED;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **handle) {
    if (!initialised)
        return gpu_refuse(CUDA_SUCCESS, "NVML before its start"), UNINITIALIZED;
    *handle = &initialised;
    return strcmp(uuid, "GPU-00112233-4455-6677-8899-aabbccddeeff") == 0 ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetClockInfo(void *handle, int type, unsigned *mhz) {
    *mhz = 1000 * (unsigned)type;
    return handle == &initialised ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void *handle, unsigned long long *mask) {
    *mask = gpu_has_fault("throttled") ? 0x25 : 0x1; /* idle is no throttling */
    return handle == &initialised ? SUCCESS : INVALID_ARGUMENT;
}
