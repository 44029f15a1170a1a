/* stopwatch.c - an event between each launch and the next. The host does not wait until the last,
 * so the device runs them back to back, as in a step. */
#include "kernels/cuda/cuda_engine.h"

#include <stdlib.h>

static autotune_status mark(engine *on, CUevent *event) {
    TRY(DRIVER(cuEventCreate, event, CU_EVENT_DEFAULT));
    return DRIVER(cuEventRecord, *event, on->device.stream);
}

static autotune_status run_marked(engine *on, const launch_list *list, CUevent *events,
                                  double *ms) {
    TRY(mark(on, &events[0]));
    for (size_t n = 0; n < list->count; n++) {
        TRY(list->queue(list->user, n));
        TRY(mark(on, &events[n + 1]));
    }
    TRY(DRIVER(cuEventSynchronize, events[list->count]));
    for (size_t n = 0; n < list->count; n++) {
        float elapsed = 0;
        TRY(DRIVER(cuEventElapsedTime, &elapsed, events[n], events[n + 1]));
        ms[n] += elapsed;
    }
    return AUTOTUNE_OK;
}

static autotune_status time_in_context(engine *on, const launch_list *list, double *ms) {
    CUevent *events = calloc(list->count + 1, sizeof(CUevent));
    if (!events)
        return OUT_OF_MEMORY("a step's events");
    autotune_status status = run_marked(on, list, events, ms);
    for (size_t n = 0; n <= list->count && events[n]; n++)
        driver.cuEventDestroy(events[n]);
    free((void *)events);
    return status;
}

autotune_status stopwatch_time_launches(engine *on, const launch_list *list, double *ms) {
    return IN_CONTEXT(&on->device, time_in_context(on, list, ms));
}
