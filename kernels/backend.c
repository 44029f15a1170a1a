#include "kernels/backend.h"

#include "base/array.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "kernel_sources.h"
#include "kernels/cpu/cpu_backend.h"

#include <stdio.h>
#include <string.h>

/* Most capable first. */
#ifdef AUTOTUNE_CUDA
#include "kernels/cuda/cuda_backend.h"
static const backend *const backends[] = {&cuda_backend, &cpu_backend};
#else
static const backend *const backends[] = {&cpu_backend};
#endif

static autotune_status open_named(engine *self, const char *device_name, int threads) {
    *self = (engine){.threads = threads};
    TRY(device_open(&self->device, device_name, NULL));
    for (size_t i = 0; i < COUNT_OF(backends); i++)
        if (strcmp(backends[i]->device_kind, self->device.kind->name) == 0)
            self->backend = backends[i];
    if (!self->backend)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "there are no kernels for %s", self->device.identity);
    TRY(self->backend->open(self));
    text_append(self->version, sizeof self->version, ", kernels %s", KERNEL_SOURCES_HASH);
    return AUTOTUNE_OK;
}

autotune_status engine_open(engine *self, const char *device_name, int threads) {
    *self = (engine){0};
    if (threads < 0 || threads > MOST_THREADS)
        return INVALID("%d threads: the number must be from 1 to %d", threads, MOST_THREADS);
    if (device_name)
        return open_named(self, device_name, threads);
    for (size_t i = 0;; i++) {
        autotune_status status = open_named(self, backends[i]->device_kind, threads);
        if (status == AUTOTUNE_OK)
            log_line(LOG_INFO, "using %s", self->device.identity);
        if (status == AUTOTUNE_OK || i + 1 == COUNT_OF(backends))
            return status;
        /* A GPU that is there and cannot be used is news; one that is not there is not. */
        log_line(self->device.kind ? LOG_INFO : LOG_DEBUG, "not using %s: %s",
                 backends[i]->device_kind, autotune_last_error());
        engine_close(self);
    }
}

void engine_close(engine *self) {
    engine_forget_uploads(self);
    if (self->backend && self->backend->close)
        self->backend->close(self);
    self->backend = NULL;
    device_close(&self->device);
}

const char *engine_device_name(const engine *self, char *name, size_t size) {
    snprintf(name, size, "%s:%d", self->device.kind->name, self->device.ordinal);
    return name;
}

const char *engine_threads_text(const engine *self, char *text, size_t size) {
    text[0] = '\0';
    if (self->threads)
        snprintf(text, size, " threads=%d", self->threads);
    return text;
}

autotune_status engine_allocate(engine *self, size_t size, void **memory) {
    return self->device.kind->allocate(&self->device, size, memory);
}

void engine_release(engine *self, void *memory) {
    if (memory)
        self->device.kind->release(&self->device, memory);
}

autotune_status engine_read(engine *self, void *host, const void *memory, size_t size) {
    return self->device.kind->read(&self->device, host, memory, size);
}

autotune_status engine_write(engine *self, void *memory, const void *host, size_t size) {
    return self->device.kind->write(&self->device, memory, host, size);
}

autotune_status engine_send(engine *self, void *memory, const void *from, size_t size) {
    return self->device.kind->send(&self->device, memory, from, size);
}

bool engine_holds(const engine *self, const void *pointer) {
    return self->device.kind->locate && self->device.kind->locate(pointer) >= 0;
}

autotune_status engine_open_together(engine *self, kernel_opener *open, void *user) {
    return self->backend->open_together ? self->backend->open_together(self, open, user)
                                        : open(user);
}
