/* nvml.c - a GPU's clocks, and what holds them down. Only ever read. */
#include "device/cuda/cuda_device.h"

#include "base/array.h"
#include "base/text.h"

#include <pthread.h>

#if __has_include(<nvml.h>)
#include <nvml.h>
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#else /* pip's wheels and the smaller toolkits lack the header */
typedef enum { NVML_SUCCESS } nvmlReturn_t;
typedef enum { NVML_CLOCK_SM = 1, NVML_CLOCK_MEM = 2 } nvmlClockType_t;
typedef struct nvmlDevice_st *nvmlDevice_t;
nvmlReturn_t nvmlInit_v2(void);
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *handle);
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t handle, nvmlClockType_t type, unsigned *mhz);
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t handle,
                                                       unsigned long long *mask);
#endif

/* The older name for the reasons, which every driver has. */
#define NVML_FUNCTIONS(X)                                                                          \
    X(nvmlInit_v2)                                                                                 \
    X(nvmlDeviceGetHandleByUUID)                                                                   \
    X(nvmlDeviceGetClockInfo) X(nvmlDeviceGetCurrentClocksThrottleReasons)

static struct { NVML_FUNCTIONS(NVIDIA_MEMBER) } nvml;

#define SYMBOL(function) NVIDIA_SYMBOL(nvml, function)
static nvidia_library library = {"libnvidia-ml.so.1", "it comes with the NVIDIA driver",
                                 (const nvidia_symbol[]){NVML_FUNCTIONS(SYMBOL){0}}};

static nvmlReturn_t initialised;

static void initialise(void) {
    initialised = nvml.nvmlInit_v2();
}

autotune_status nvml_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    TRY(nvidia_load(&library));
    pthread_once(&once, initialise);
    return initialised == NVML_SUCCESS
               ? AUTOTUNE_OK
               : FAIL(AUTOTUNE_ERROR_DEVICE, "nvmlInit returned %d", (int)initialised);
}

/* NVML numbers GPUs differently, and ignores CUDA_VISIBLE_DEVICES. */
static bool find_handle(const device *on, nvmlDevice_t *handle) {
    CUuuid uuid;
    char text[48] = "GPU";
    if (driver.cuDeviceGetUuid(&uuid, ((const cuda_context *)on->context)->handle) != CUDA_SUCCESS)
        return false;
    for (int i = 0; i < 16; i++)
        text_append(text, sizeof text, "%s%02x",
                    i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                    (unsigned char)uuid.bytes[i]);
    return nvml.nvmlDeviceGetHandleByUUID(text, handle) == NVML_SUCCESS;
}

static json_t *name_reasons(unsigned long long mask) {
    static const struct {
        unsigned long long bits;
        const char *name;
    } reasons[] = {
        {0x4, "power cap"}, {0x8, "hardware slowdown"}, {0x60, "thermal"}, {0x80, "power brake"}};
    json_t *names = json_array();
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (mask & reasons[i].bits)
            names = json_push(names, json_string(reasons[i].name));
    return names;
}

json_t *nvml_add_clocks(json_t *object, const device *on) {
    nvmlDevice_t handle = NULL;
    unsigned mhz = 0;
    unsigned long long mask = 0;
    if (nvml_start() != AUTOTUNE_OK || !find_handle(on, &handle))
        return object;
    if (nvml.nvmlDeviceGetClockInfo(handle, NVML_CLOCK_SM, &mhz) == NVML_SUCCESS)
        object = json_put(object, "sm_mhz", json_integer(mhz));
    if (nvml.nvmlDeviceGetClockInfo(handle, NVML_CLOCK_MEM, &mhz) == NVML_SUCCESS)
        object = json_put(object, "memory_mhz", json_integer(mhz));
    if (nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle, &mask) == NVML_SUCCESS)
        object = json_put(object, "throttling", name_reasons(mask));
    return object;
}
