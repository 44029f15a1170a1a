#include "profiler/timer.h"

#include "base/array.h"
#include "base/error.h"
#include "base/log.h"

#include <string.h>

/* Best first. */
static const timer_kind *const kinds[] = {
#ifdef AUTOTUNE_CUDA
    &cupti_timer, &event_timer,
#endif
    &host_timer};

/* A model's many nested searches would each say the same. */
static void report_fallback(const timer *chosen, const kept_error *why) {
    static _Thread_local char said[ERROR_MESSAGE_SIZE];
    if (why->status == AUTOTUNE_OK || strcmp(said, why->message) == 0)
        return;
    memcpy(said, why->message, sizeof said);
    LOG_WARNING("timing with %s: %s", chosen->kind->name, why->message);
}

static autotune_status open_best(timer *self, device *target, bool may_trace) {
    kept_error first = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const timer_kind *kind = kinds[i];
        if ((kind->device && strcmp(kind->device, target->kind->name) != 0) ||
            (kind->traces && !may_trace))
            continue;
        *self = (timer){.kind = kind, .device = target};
        autotune_status status = kind->open ? kind->open(self) : AUTOTUNE_OK;
        if (status == AUTOTUNE_OK) {
            report_fallback(self, &first);
            return status;
        }
        error_keep(&first, FAIL_WITHIN(status, "cannot use %s", kind->name));
    }
    self->kind = NULL;
    return FAIL(AUTOTUNE_ERROR_DEVICE, "no timer works on %s", target->identity);
}

autotune_status timer_open(timer *self, device *target) {
    return open_best(self, target, true);
}

autotune_status timer_stop_tracing(timer *self) {
    if (!self->kind->traces)
        return AUTOTUNE_OK;
    timer_close(self);
    return open_best(self, self->device, false);
}

void timer_close(timer *self) {
    if (self->kind && self->kind->close)
        self->kind->close(self);
    self->kind = NULL;
}
