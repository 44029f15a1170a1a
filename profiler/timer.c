#include "profiler/timer.h"

#include "base/array.h"
#include "base/error.h"
#include "base/log.h"

#include <string.h>

/* Best first. */
static const timer_kind *const kinds[] = {&host_timer};

autotune_status timer_open(timer *self, device *target) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const timer_kind *kind = kinds[i];
        if (kind->device && strcmp(kind->device, target->kind->name) != 0)
            continue;
        *self = (timer){.kind = kind, .device = target};
        if (!kind->open || kind->open(self) == AUTOTUNE_OK)
            return AUTOTUNE_OK;
        LOG_WARNING("cannot use the %s timer: %s", kind->name, autotune_last_error());
    }
    self->kind = NULL;
    return FAIL(AUTOTUNE_ERROR_DEVICE, "no timer works on %s", target->identity);
}

void timer_close(timer *self) {
    if (self->kind && self->kind->close)
        self->kind->close(self);
    self->kind = NULL;
}
