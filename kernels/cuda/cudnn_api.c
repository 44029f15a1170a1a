#include "kernels/cuda/cudnn_api.h"

#include "device/cuda/cuda_device.h"

#include <nvrtc.h>
#include <stdio.h>
#include <string.h>

cudnn_functions cudnn;

#define SYMBOL(function) NVIDIA_SYMBOL(cudnn, function)
static nvidia_library library = {CUDNN_SONAME, CUDNN_REMEDY,
                                 (const nvidia_symbol[]){CUDNN_FUNCTIONS(SYMBOL){0}}};

static struct { NVIDIA_MEMBER(nvrtcVersion) } nvrtc;

static nvidia_library compiler = {NVIDIA_SONAME("libnvrtc"), "cuDNN compiles kernels with it",
                                  (const nvidia_symbol[]){NVIDIA_SYMBOL(nvrtc, nvrtcVersion){0}}};

autotune_status cudnn_load(void) {
    size_t version = 0;
    TRY(cuda_cudnn_version(&version));
    return nvidia_load(&library);
}

autotune_status cudnn_load_compiler(void) {
    int major = 0;
    int minor = 0;
    char builtins[64];
    TRY(nvidia_load(&compiler));
    if (nvrtc.nvrtcVersion(&major, &minor) != NVRTC_SUCCESS)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "%s does not tell its version", compiler.path);
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%d.%d", major, minor);
    nvidia_load_beside(&compiler, builtins);
    return AUTOTUNE_OK;
}

autotune_status cudnn_status(cudnnStatus_t result, const char *function) {
    if (result == CUDNN_STATUS_SUCCESS)
        return AUTOTUNE_OK;
    char reason[256] = "";
    cudnn.cudnnGetLastErrorString(reason, sizeof reason);
    reason[sizeof reason - 1] = '\0';
    for (char *at = reason; (at = strchr(at, '\n'));)
        *at = ' ';
    bool exhausted = result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                     result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return FAIL(exhausted ? AUTOTUNE_ERROR_MEMORY : AUTOTUNE_ERROR_DEVICE, "%s: %s%s%s", function,
                cudnn.cudnnGetErrorString(result), *reason ? ": " : "", reason);
}

void descriptor_free(descriptor self) {
    if (self)
        cudnn.cudnnBackendDestroyDescriptor(self);
}
