#include "device/device.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "device/cpu.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#ifdef AUTOTUNE_CUDA
#include "device/cuda/cuda_device.h"
static const device_kind *const kinds[] = {&cuda_device, &cpu_device};
#else
static const device_kind *const kinds[] = {&cpu_device};
#endif

static autotune_status open_kind(device *self, const device_kind *kind, int ordinal, void *stream) {
    *self = (device){.kind = kind, .ordinal = ordinal, .stream = stream};
    autotune_status status = kind->open(self);
    if (status != AUTOTUNE_OK)
        self->kind = NULL;
    return status;
}

autotune_status device_open(device *self, const char *name, void *stream) {
    size_t length = strcspn(name, ":");
    int64_t ordinal = 0;
    self->kind = NULL;
    if (name[length] &&
        (!text_to_integer(name + length + 1, &ordinal) || ordinal < 0 || ordinal > INT_MAX))
        return INVALID("device '%s': a number must follow the colon", name);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strlen(kinds[i]->name) == length && strncmp(kinds[i]->name, name, length) == 0)
            return open_kind(self, kinds[i], (int)ordinal, stream);
    if (length == 4 && strncmp(name, "cuda", length) == 0)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "this build has no CUDA back end: install the CUDA "
                                           "toolkit, 12 or later, and build autotune again");
    return FAIL(AUTOTUNE_ERROR_DEVICE, "there is no back end for device '%s'; use cpu or cuda[:N]",
                name);
}

void device_close(device *self) {
    if (self->kind && self->kind->close)
        self->kind->close(self);
    self->kind = NULL;
}

bool device_locate(const void *pointer, char *name, size_t size) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        int ordinal = kinds[i]->locate ? kinds[i]->locate(pointer) : -1;
        if (ordinal >= 0) {
            snprintf(name, size, "%s:%d", kinds[i]->name, ordinal);
            return true;
        }
    }
    return false;
}
