/* cupti_timer.c - a step's span on the GPU, with a record of all that ran in it. */
#include "device/cuda/cuda_device.h"
#include "profiler/cuda/tracer.h"
#include "profiler/timer.h"

#include <stdlib.h>

enum { TRIAL_RUNS = 4 };

typedef struct tracing {
    void *marker;
    uint8_t first_mark; /* even; the next value ends the step */
    activity_list step; /* the latest */
} tracing;

static autotune_status mark(timer *self, int which) {
    tracing *own = self->context;
    TRY(self->device->kind->synchronize(self->device));
    return self->device->kind->fill(self->device, own->marker, own->first_mark + which,
                                    MARKER_BYTES);
}

static autotune_status cupti_begin(timer *self) {
    tracing *own = self->context;
    TRY(self->device->kind->synchronize(self->device));
    TRY(tracer_switch(true));
    TRY(tracer_collect(&own->step)); /* what came before, and any records dropped then */
    own->first_mark += 2;
    return mark(self, 0);
}

static autotune_status cupti_end(timer *self, timer_sample *sample) {
    tracing *own = self->context;
    TRY(mark(self, 1));
    TRY(tracer_collect(&own->step));
    if (!activities_isolate_step(&own->step, own->first_mark))
        activities_clear(&own->step);
    sample->ms = activities_span_ms(&own->step);
    return AUTOTUNE_OK;
}

static json_t *cupti_profile(timer *self) {
    return nvml_add_clocks(activities_profile(&((tracing *)self->context)->step), self->device);
}

/* Where tracing is not allowed, every call may succeed and still no record come. */
static autotune_status prove_records_come(timer *self) {
    tracing *own = self->context;
    device *on = self->device;
    TRY(on->kind->allocate(on, MARKER_BYTES, &own->marker));
    for (int run = 0; run < TRIAL_RUNS; run++) {
        timer_sample sample = {0};
        TRY(cupti_begin(self));
        TRY(on->kind->fill(on, own->marker, 0, MARKER_BYTES / 2));
        TRY(cupti_end(self, &sample));
        if (sample.ms > 0)
            return AUTOTUNE_OK;
    }
    return FAIL(AUTOTUNE_ERROR_DEVICE, "it delivers no usable records on this GPU");
}

static void cupti_close(timer *self) {
    tracing *own = self->context;
    if (driver_enter(self->device) == AUTOTUNE_OK) { /* a failure here must not hide the cause */
        driver.cuCtxSynchronize();
        driver_leave(AUTOTUNE_OK);
    }
    if (own && own->marker)
        self->device->kind->release(self->device, own->marker);
    if (own)
        activities_clear(&own->step);
    free(own);
    tracer_leave();
}

static autotune_status cupti_open(timer *self) {
    TRY(self->device->kind->synchronize(self->device));
    TRY(tracer_join());
    self->context = calloc(1, sizeof(tracing));
    autotune_status status = self->context ? prove_records_come(self) : OUT_OF_MEMORY("a timer");
    if (status != AUTOTUNE_OK)
        cupti_close(self);
    return status;
}

const timer_kind cupti_timer = {
    .name = "cupti",
    .device = "cuda",
    .traces = true,
    .open = cupti_open,
    .close = cupti_close,
    .begin = cupti_begin,
    .end = cupti_end,
    .profile = cupti_profile,
};
