/* timer.h - ways to time one whole step, launch gaps included. */
#ifndef PROFILER_TIMER_H
#define PROFILER_TIMER_H

#include "base/json.h"
#include "device/device.h"

typedef struct timer timer;

typedef struct timer_sample {
    double ms; /* 0: the timer lost this sample, and it is discarded */
} timer_sample;

typedef struct timer_kind {
    const char *name;
    const char *device; /* the kind that it serves, or NULL for any */
    bool traces;        /* which slows a step, and some steps more than others */
    /* Optional. Failing passes the turn to the next timer in the table. */
    autotune_status (*open)(timer *self);
    void (*close)(timer *self); /* optional */
    autotune_status (*begin)(timer *self);
    /* Waits for the queued work. */
    autotune_status (*end)(timer *self, timer_sample *sample);
    /* Optional. What else it knows of the last step, as an object; NULL without memory. */
    json_t *(*profile)(timer *self);
} timer_kind;

struct timer {
    const timer_kind *kind;
    device *device;
    void *context; /* the kind's own */
    double began;
};

extern const timer_kind cupti_timer, event_timer, host_timer;

/* Opens the best timer that works on a device. */
autotune_status timer_open(timer *self, device *target);
/* Changes to the best timer that does not trace. Earlier times do not compare with later ones. */
autotune_status timer_stop_tracing(timer *self);
void timer_close(timer *self);

#endif
