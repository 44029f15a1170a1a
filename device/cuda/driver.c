#include "device/cuda/driver.h"

#include "base/array.h"

#include <pthread.h>
#include <stdatomic.h>

driver_functions driver;

#define SYMBOL(function) NVIDIA_SYMBOL(driver, function)
nvidia_library driver_library = {"libcuda.so.1", "no NVIDIA driver is installed",
                                 (const nvidia_symbol[]){DRIVER_FUNCTIONS(SYMBOL){0}}};

/* Bound alone: with a driver that is too old for the rest, a GPU's memory must still never be
 * taken for the host's. */
static struct { NVIDIA_MEMBER(cuPointerGetAttributes) } locator;
static nvidia_library locator_library = {
    "libcuda.so.1", "", (const nvidia_symbol[]){NVIDIA_SYMBOL(locator, cuPointerGetAttributes){0}}};

static atomic_bool forked;

static void note_fork(void) {
    forked = true;
}

static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

static autotune_status refuse_after_fork(void) {
    return forked ? FAIL(AUTOTUNE_ERROR_DEVICE, "this process was forked after CUDA had started; "
                                                "it must exec before it can use a GPU")
                  : AUTOTUNE_OK;
}

/* By number, since older headers lack some of the names. */
static bool is_sticky(CUresult result) {
    static const int codes[] = {214, 226, 700, 702, 710, 714, 715,
                                716, 717, 718, 719, 721, 810, 911};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if ((int)result == codes[i])
            return true;
    return false;
}

autotune_status driver_status(CUresult result, const char *function) {
    if (result == CUDA_SUCCESS)
        return AUTOTUNE_OK;
    const char *name = NULL;
    const char *meaning = NULL;
    driver.cuGetErrorName(result, &name);
    driver.cuGetErrorString(result, &meaning);
    return FAIL(result == CUDA_ERROR_OUT_OF_MEMORY ? AUTOTUNE_ERROR_MEMORY : AUTOTUNE_ERROR_DEVICE,
                "%s: %s (%s, %d)%s", function, meaning ? meaning : "failed", name ? name : "error",
                (int)result, is_sticky(result) ? "; only a new process can use the GPU again" : "");
}

autotune_status driver_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    TRY(nvidia_load(&driver_library));
    TRY(refuse_after_fork());
    CUresult result = driver.cuInit(0);
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return FAIL(AUTOTUNE_ERROR_DEVICE,
                    "there is no GPU: %s is the toolkit's stub, not a driver", driver_library.path);
    if (result == CUDA_ERROR_NO_DEVICE)
        return FAIL(AUTOTUNE_ERROR_DEVICE,
                    "the driver sees no GPU (CUDA_VISIBLE_DEVICES can hide them)");
    TRY(driver_status(result, "cuInit"));
    pthread_once(&once, watch_for_forks);
    int version = 0;
    TRY(DRIVER(cuDriverGetVersion, &version));
    if (version / 1000 < AUTOTUNE_CUDA)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "the driver is for CUDA %d.%d, but this build needs %d",
                    version / 1000, version % 1000 / 10, AUTOTUNE_CUDA);
    return AUTOTUNE_OK;
}

autotune_status driver_enter(const device *on) {
    TRY(refuse_after_fork());
    return DRIVER(cuCtxPushCurrent, ((const cuda_context *)on->context)->context);
}

autotune_status driver_leave(autotune_status status) {
    CUcontext popped = NULL;
    CUresult result = driver.cuCtxPopCurrent(&popped);
    return status != AUTOTUNE_OK ? status : driver_status(result, "cuCtxPopCurrent");
}

/* A process that has not loaded the driver holds no GPU memory, and must not pay for loading it. */
static bool can_locate(void) {
    static atomic_bool bound;
    if (!bound && nvidia_is_resident(locator_library.soname))
        bound = nvidia_load(&locator_library) == AUTOTUNE_OK;
    return bound;
}

int driver_locate(const void *pointer) {
    if (!can_locate())
        return -1;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0;
    int ordinal = -1;
    void *answers[] = {&type, &ordinal};
    /* Unlike its singular namesake, this succeeds on memory that CUDA has never seen. */
    CUresult result = locator.cuPointerGetAttributes(2, asked, answers, device_address(pointer));
    return result == CUDA_SUCCESS && type == CU_MEMORYTYPE_DEVICE ? ordinal : -1;
}
