/* event_timer.c - two CUDA events around a step, with tracing off. */
#include "device/cuda/cuda_device.h"
#include "profiler/cuda/tracer.h"
#include "profiler/timer.h"

#include <stdlib.h>

typedef struct event_pair {
    CUevent start, end;
} event_pair;

static autotune_status create(event_pair *pair) {
    TRY(DRIVER(cuEventCreate, &pair->start, CU_EVENT_DEFAULT));
    return DRIVER(cuEventCreate, &pair->end, CU_EVENT_DEFAULT);
}

static void events_close(timer *self) {
    event_pair *pair = self->context;
    if (driver_enter(self->device) == AUTOTUNE_OK) {
        if (pair->start)
            driver.cuEventDestroy(pair->start);
        if (pair->end)
            driver.cuEventDestroy(pair->end);
        driver_leave(AUTOTUNE_OK);
    }
    free(pair);
}

static autotune_status events_open(timer *self) {
    self->context = calloc(1, sizeof(event_pair));
    if (!self->context)
        return OUT_OF_MEMORY("a timer");
    autotune_status status = IN_CONTEXT(self->device, create(self->context));
    if (status != AUTOTUNE_OK)
        events_close(self);
    return status;
}

static autotune_status record(device *on, CUevent event) {
    return IN_CONTEXT(on, DRIVER(cuEventRecord, event, on->stream));
}

static autotune_status events_begin(timer *self) {
    TRY(self->device->kind->synchronize(self->device));
    TRY(tracer_switch(false)); /* an enclosing search may still be subscribed */
    return record(self->device, ((event_pair *)self->context)->start);
}

static autotune_status events_end(timer *self, timer_sample *sample) {
    event_pair *pair = self->context;
    device *on = self->device;
    float ms = 0;
    /* A trainer that names no stream may use any, and the default one waits for only some. */
    if (!on->stream)
        TRY(on->kind->synchronize(on));
    TRY(record(on, pair->end));
    TRY(on->kind->synchronize(on));
    TRY(IN_CONTEXT(on, DRIVER(cuEventElapsedTime, &ms, pair->start, pair->end)));
    sample->ms = ms;
    return AUTOTUNE_OK;
}

static json_t *events_profile(timer *self) {
    return nvml_add_clocks(json_object(), self->device);
}

const timer_kind event_timer = {
    .name = "events",
    .device = "cuda",
    .open = events_open,
    .close = events_close,
    .begin = events_begin,
    .end = events_end,
    .profile = events_profile,
};
