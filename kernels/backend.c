#include "kernels/backend.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "kernel_sources.h"
#include "kernels/cpu/cpu_backend.h"

#include <stdio.h>
#include <string.h>

static const backend *const backends[] = {&cpu_backend};

autotune_status engine_open(engine *self, const char *device_name, int threads) {
    *self = (engine){0};
    if (threads < 0 || threads > MOST_THREADS)
        return INVALID("%d threads: the number must be from 1 to %d", threads, MOST_THREADS);
    TRY(device_open(&self->device, device_name, NULL));
    for (size_t i = 0; i < COUNT_OF(backends); i++)
        if (strcmp(backends[i]->device_kind, self->device.kind->name) == 0)
            self->backend = backends[i];
    if (!self->backend)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "there are no kernels for %s", self->device.identity);
    self->threads = threads ? threads : self->backend->default_threads();
    self->backend->describe(self->version, sizeof self->version);
    text_append(self->version, sizeof self->version, ", kernels %s", KERNEL_SOURCES_HASH);
    return AUTOTUNE_OK;
}

void engine_close(engine *self) {
    device_close(&self->device);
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

const char *engine_variant_names(const engine *self, const kernel_problem *problem, char *names,
                                 size_t size) {
    names[0] = '\0';
    for (const kernel_variant *const *each = self->backend->variants; *each; each++)
        if ((*each)->supports(*each, problem, self->threads))
            text_append(names, size, *names ? ",%s" : "%s",
                        *names ? (*each)->name : DEFAULT_VARIANT);
    return names;
}

autotune_status kernel_open(kernel *self, engine *on, const kernel_problem *problem,
                            const char *variant) {
    char name[PROBLEM_NAME_SIZE];
    bool any = strcmp(variant, DEFAULT_VARIANT) == 0;
    autotune_status status = FAIL(AUTOTUNE_ERROR_DEVICE, "it does not support this problem");
    for (const kernel_variant *const *each = on->backend->variants; *each; each++) {
        if ((!any && strcmp((*each)->name, variant) != 0) ||
            !(*each)->supports(*each, problem, on->threads))
            continue;
        *self = (kernel){.problem = *problem, .variant = *each, .engine = on};
        status = (*each)->open(self);
        if (status == AUTOTUNE_OK)
            return status;
        kernel_close(self);
        /* Falling back for want of memory would make the choice, and so the bits, vary by run. */
        if (status == AUTOTUNE_ERROR_MEMORY)
            break;
    }
    self->variant = NULL;
    return FAIL_WITHIN(status, "kernel '%s' for %s", variant, problem_name(problem, name));
}

autotune_status kernel_run(const kernel *self, void *const *operands) {
    return self->variant->run(self, operands);
}

void kernel_close(kernel *self) {
    if (self->variant)
        self->variant->close(self);
    *self = (kernel){0};
}
