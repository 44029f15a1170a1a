/* launch.c - the driver's double: modules and kernel launches. */
#include "tests/cuda/doubles/gpu.h"
#include "tests/cuda/doubles/threads.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_PARAMETER_BYTES = 256 };

/* What host_cuda.h's DESCRIBE_KERNEL exports. */
struct CUfunc_st {
    void (*thread)(const void *parameters);
    size_t parameter_size;
    unsigned most_threads;
    const char *name;
};

struct CUmod_st {
    void *handle;
};

typedef struct launch {
    gpu_index grid, block;
    void (*thread)(const void *parameters);
    bool only_pointers;
    uintptr_t parameters[MOST_PARAMETER_BYTES / sizeof(uintptr_t)];
} launch;

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    code_header header;
    char path[] = "/tmp/autotune-kernel-XXXXXX";
    CHECK(gpu_ready_outside_capture(__func__));
    memcpy(&header, image, sizeof header);
    if (memcmp(header.magic, CODE_MAGIC, sizeof CODE_MAGIC) != 0)
        return gpu_refuse(CUDA_ERROR_INVALID_IMAGE, "code that NVRTC did not make");
    if (header.portable ? header.capability > gpu_capability()
                        : header.capability != gpu_capability())
        return gpu_refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "code for sm_%d", header.capability);
    int file = mkstemp(path);
    if (write(file, (const char *)image + sizeof header, header.size) != (ssize_t)header.size)
        abort();
    close(file);
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    unlink(path);
    if (!handle)
        return gpu_refuse(CUDA_ERROR_INVALID_IMAGE, "%s", dlerror());
    *module = gpu_object_new(sizeof **module);
    (*module)->handle = handle;
    return CUDA_SUCCESS;
}

/* The code stays mapped: CUPTI's records point to its name. */
CUresult cuModuleUnload(CUmodule hmod) {
    gpu_object_free(hmod);
    return gpu_ready();
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    CHECK(gpu_ready());
    *hfunc = dlsym(hmod->handle, "kernel_description");
    return strcmp((*hfunc)->name, name) == 0 ? CUDA_SUCCESS
                                             : gpu_refuse(CUDA_ERROR_NOT_FOUND, "kernel %s", name);
}

static void run_launch(void *data) {
    const launch *self = data;
    for (size_t i = 0; i < MOST_PARAMETER_BYTES / sizeof(uintptr_t); i++) {
        bool is_number = self->parameters[i] <= UINT32_MAX;
        if (!is_number && gpu_is_bad_pointer(self->parameters[i], self->only_pointers)) {
            gpu_crash(gpu_refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel got host or freed memory"));
            return;
        }
    }
    if (gpu_has_fault("crash"))
        gpu_crash(CUDA_ERROR_ILLEGAL_ADDRESS);
    else if (!gpu_run_grid(self->grid, self->block, self->thread, self->parameters))
        gpu_crash(
            gpu_refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "threads wait for others that never come"));
}

CUresult gpu_launch(CUstream stream, const char *name, const unsigned grid[3],
                    const unsigned block[3], void (*thread)(const void *parameters),
                    const void *parameters, size_t size, bool only_pointers) {
    uint64_t threads = (uint64_t)block[0] * block[1] * block[2];
    uint64_t blocks = (uint64_t)grid[0] * grid[1] * grid[2];
    if (threads == 0 || threads > 1024 || blocks == 0 || grid[0] > INT32_MAX || grid[1] > 65535 ||
        grid[2] > 65535 || size > MOST_PARAMETER_BYTES)
        return gpu_refuse(CUDA_ERROR_INVALID_VALUE, "the shape of %s's launch", name);
    launch made = {
        {grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, thread, only_pointers};
    memcpy(made.parameters, parameters, size);
    return gpu_queue(stream,
                     (gpu_work){WORK_KERNEL, name, .nanoseconds = 1500 + blocks * threads / 4,
                                run_launch, &made, sizeof made});
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra) {
    if (blockDimX * blockDimY * blockDimZ > f->most_threads || sharedMemBytes > 48 << 10 || extra)
        return gpu_refuse(CUDA_ERROR_INVALID_VALUE, "%s's launch is out of its bounds", f->name);
    return gpu_launch(hStream, f->name, (unsigned[]){gridDimX, gridDimY, gridDimZ},
                      (unsigned[]){blockDimX, blockDimY, blockDimZ}, f->thread, kernelParams[0],
                      f->parameter_size, true);
}
