#include "device/device.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "device/cpu.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* Most capable first. */
static const device_kind *const kinds[] = {&cpu_device};

static autotune_status open_kind(device *self, const device_kind *kind, int ordinal, void *stream) {
    *self = (device){.kind = kind, .ordinal = ordinal, .stream = stream};
    autotune_status status = kind->open(self);
    if (status != AUTOTUNE_OK)
        self->kind = NULL;
    return status;
}

static autotune_status open_named(device *self, const char *name, void *stream) {
    size_t length = strcspn(name, ":");
    int64_t ordinal = 0;
    if (name[length] &&
        (!text_to_integer(name + length + 1, &ordinal) || ordinal < 0 || ordinal > INT_MAX))
        return INVALID("device '%s': a number must follow the colon", name);
    char known[64] = "";
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strlen(kinds[i]->name) == length && strncmp(kinds[i]->name, name, length) == 0)
            return open_kind(self, kinds[i], (int)ordinal, stream);
        text_append(known, sizeof known, "%s%s", i ? ", " : "", kinds[i]->name);
    }
    return FAIL(AUTOTUNE_ERROR_DEVICE, "this build has no back end for device '%s'; it has: %s",
                name, known);
}

autotune_status device_open(device *self, const char *name, void *stream) {
    self->kind = NULL;
    if (name)
        return open_named(self, name, stream);
    autotune_status status = AUTOTUNE_ERROR_DEVICE;
    for (size_t i = 0; i < COUNT_OF(kinds) && status != AUTOTUNE_OK; i++)
        status = open_kind(self, kinds[i], 0, stream);
    return status;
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
