#include "device/cuda/cuda_device.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

/* The trainer's own context if it has one on this GPU; else the primary, as the runtime uses. */
static autotune_status choose_context(cuda_context *self) {
    CUdevice owner = -1;
    TRY(DRIVER(cuCtxGetCurrent, &self->context));
    if (self->context)
        TRY(DRIVER(cuCtxGetDevice, &owner));
    if (owner == self->handle)
        return AUTOTUNE_OK;
    TRY(DRIVER(cuDevicePrimaryCtxRetain, &self->context, self->handle));
    self->retained = true;
    return AUTOTUNE_OK;
}

static void cuda_close(device *self) {
    cuda_context *own = self->context;
    if ((own->staging || own->pinned_count || own->program) && driver_enter(self) == AUTOTUNE_OK) {
        if (own->staging)
            staging_free(own->staging);
        for (size_t i = 0; i < own->pinned_count; i++)
            if (own->pinned[i])
                driver.cuMemFreeHost(own->pinned[i]);
        launcher_free(own->program);
        driver_leave(AUTOTUNE_OK);
    }
    free((void *)own->pinned);
    if (own->retained)
        driver.cuDevicePrimaryCtxRelease(own->handle);
    free(own);
}

static autotune_status attach(device *self) {
    cuda_context *own = self->context;
    TRY(DRIVER(cuDeviceGet, &own->handle, self->ordinal));
    TRY(cuda_identify(self));
    return choose_context(own);
}

static autotune_status cuda_open(device *self) {
    int count = 0;
    TRY(driver_start());
    TRY(DRIVER(cuDeviceGetCount, &count));
    if (self->ordinal >= count)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "there is no cuda:%d; the driver sees %d GPU%s",
                    self->ordinal, count, count == 1 ? "" : "s");
    self->context = calloc(1, sizeof(cuda_context));
    if (!self->context)
        return OUT_OF_MEMORY("a device");
    autotune_status status = attach(self);
    if (status != AUTOTUNE_OK)
        cuda_close(self);
    return status;
}

static autotune_status finish(device *self) {
    return DRIVER(cuStreamSynchronize, self->stream);
}

static autotune_status fill(device *self, void *memory, int byte, size_t size) {
    if (size && driver_locate(memory) >= 0) {
        TRY(DRIVER(cuMemsetD8Async, device_address(memory), (unsigned char)byte, size,
                   self->stream));
        return finish(self);
    }
    TRY(finish(self));
    if (size)
        memset(memory, byte, size);
    return AUTOTUNE_OK;
}

static autotune_status allocate(device *self, size_t size, void **memory) {
    CUdeviceptr address = 0;
    autotune_status status = DRIVER(cuMemAlloc, &address, size ? size : 1);
    if (status != AUTOTUNE_OK)
        return FAIL_WITHIN(status, "a buffer of %zu bytes on the GPU", size);
    void *made = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    status = fill(self, made, 0, size);
    if (status == AUTOTUNE_OK)
        *memory = made;
    else
        driver.cuMemFree(address);
    return status;
}

/* Either side may be on the host or the device. */
static autotune_status queue_copy(device *self, void *to, const void *from, size_t size) {
    bool to_device = driver_locate(to) >= 0;
    bool from_device = driver_locate(from) >= 0;
    if (to_device && from_device)
        return DRIVER(cuMemcpyDtoDAsync, device_address(to), device_address(from), size,
                      self->stream);
    if (to_device)
        return DRIVER(cuMemcpyHtoDAsync, device_address(to), from, size, self->stream);
    if (from_device)
        return DRIVER(cuMemcpyDtoHAsync, to, device_address(from), size, self->stream);
    TRY(finish(self)); /* queued work may still touch pinned memory */
    memcpy(to, from, size);
    return AUTOTUNE_OK;
}

static autotune_status copy(device *self, void *to, const void *from, size_t size) {
    if (size)
        TRY(queue_copy(self, to, from, size));
    return finish(self);
}

static autotune_status send(device *self, void *memory, const void *from, size_t size) {
    return driver_locate(from) >= 0 ? queue_copy(self, memory, from, size)
                                    : staging_upload(self, memory, from, size);
}

static autotune_status cuda_allocate(device *self, size_t size, void **memory) {
    *memory = NULL;
    return IN_CONTEXT(self, allocate(self, size, memory));
}

static void cuda_release(device *self, void *memory) {
    if (driver_enter(self) != AUTOTUNE_OK)
        return;
    driver.cuStreamSynchronize(self->stream);
    driver.cuMemFree(device_address(memory));
    driver_leave(AUTOTUNE_OK);
}

static autotune_status cuda_copy(device *self, void *to, const void *from, size_t size) {
    return IN_CONTEXT(self, copy(self, to, from, size));
}

static autotune_status cuda_send(device *self, void *memory, const void *from, size_t size) {
    return IN_CONTEXT(self, send(self, memory, from, size));
}

static autotune_status cuda_fill(device *self, void *memory, int byte, size_t size) {
    return IN_CONTEXT(self, fill(self, memory, byte, size));
}

/* The whole context, since a trainer may have more streams than the one it named. */
static autotune_status cuda_synchronize(device *self) {
    return IN_CONTEXT(self, driver_status(driver.cuCtxSynchronize(), "cuCtxSynchronize"));
}

/* The driver cannot say whose it is, so other processes' memory on this GPU counts too. */
static autotune_status cuda_memory_in_use(device *self, size_t *bytes) {
    size_t available = 0;
    size_t total = 0;
    TRY(IN_CONTEXT(self, DRIVER(cuMemGetInfo, &available, &total)));
    *bytes = total - available;
    return AUTOTUNE_OK;
}

static autotune_status cuda_memory_free(device *self, size_t *bytes) {
    return IN_CONTEXT(self, DRIVER(cuMemGetInfo, bytes, &(size_t){0}));
}

static autotune_status cuda_pinned(device *self, size_t index, void **memory) {
    cuda_context *own = self->context;
    while (own->pinned_count <= index)
        if (!array_push(&own->pinned, &own->pinned_count, sizeof(void *)))
            return OUT_OF_MEMORY("pinned memory");
    *memory = own->pinned[index];
    if (!*memory)
        TRY(IN_CONTEXT(self, DRIVER(cuMemAllocHost, memory, PINNED_SIZE)));
    own->pinned[index] = *memory;
    return AUTOTUNE_OK;
}

static autotune_status cuda_load(device *self, const device_program *program) {
    return IN_CONTEXT(self, launcher_load(self, program));
}

static autotune_status cuda_launch(device *self, size_t threads, void **parameters) {
    return IN_CONTEXT(self, launcher_launch(self, threads, parameters));
}

const device_kind cuda_device = {
    .name = "cuda",
    .locate = driver_locate,
    .open = cuda_open,
    .close = cuda_close,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .read = cuda_copy,
    .write = cuda_copy,
    .send = cuda_send,
    .fill = cuda_fill,
    .synchronize = cuda_synchronize,
    .memory_in_use = cuda_memory_in_use,
    .memory_free = cuda_memory_free,
    .pinned = cuda_pinned,
    .load = cuda_load,
    .launch = cuda_launch,
};
