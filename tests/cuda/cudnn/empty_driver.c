/* empty_driver.c - a driver with no devices. cuDNN compiles kernels only if it finds these
 * functions, and then tries to load what it compiled unless the count of devices is zero. */
enum { NO_DEVICE = 100 };

int cuDeviceGetCount(int *count);

int cuDeviceGetCount(int *count) {
    *count = 0;
    return 0;
}

#define UNUSABLE(name)                                                                             \
    int name(void);                                                                                \
    int name(void) {                                                                               \
        return NO_DEVICE;                                                                          \
    }

/* clang-format off */
UNUSABLE(cuDriverGetVersion) UNUSABLE(cuGetErrorName) UNUSABLE(cuGetErrorString)
UNUSABLE(cuDeviceGet) UNUSABLE(cuStreamGetCtx) UNUSABLE(cuCtxGetCurrent) UNUSABLE(cuCtxGetLimit)
UNUSABLE(cuCtxPushCurrent) UNUSABLE(cuCtxPopCurrent) UNUSABLE(cuLibraryLoadData)
UNUSABLE(cuLibraryLoadFromFile) UNUSABLE(cuLibraryGetKernel) UNUSABLE(cuLibraryUnload)
UNUSABLE(cuLinkCreate) UNUSABLE(cuLinkAddData) UNUSABLE(cuLinkComplete) UNUSABLE(cuLinkDestroy)
UNUSABLE(cuKernelGetAttribute) UNUSABLE(cuKernelSetAttribute) UNUSABLE(cuLaunchKernel)
UNUSABLE(cuLaunchKernelEx) UNUSABLE(cuLaunchCooperativeKernel)
UNUSABLE(cuOccupancyMaxPotentialClusterSize) UNUSABLE(cuModuleLoadData) UNUSABLE(cuModuleUnload)
UNUSABLE(cuModuleGetFunction) UNUSABLE(cuTensorMapEncodeTiled) UNUSABLE(cuTensorMapEncodeIm2col)
UNUSABLE(cuKernelGetFunction)
    /* clang-format on */
