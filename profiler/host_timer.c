/* host_timer.c - the monotonic clock, read with the device idle. */
#include "profiler/timer.h"

#include "base/clock.h"
#include "base/error.h"

#include <math.h>

static autotune_status host_begin(timer *self) {
    TRY(self->device->kind->synchronize(self->device));
    self->began = clock_seconds();
    return AUTOTUNE_OK;
}

static autotune_status host_end(timer *self, timer_sample *sample) {
    TRY(self->device->kind->synchronize(self->device));
    sample->ms = fmax(1e3 * (clock_seconds() - self->began), 1e-6); /* a clock tick at least */
    return AUTOTUNE_OK;
}

const timer_kind host_timer = {.name = "host", .begin = host_begin, .end = host_end};
