/* tracer.h - the process's one subscription to CUPTI, shared by nested searches. */
#ifndef PROFILER_CUDA_TRACER_H
#define PROFILER_CUDA_TRACER_H

#include "profiler/cuda/activity.h"

#include <autotune.h>

/* Both need the device idle. Joining starts tracing, and fails if CUPTI is absent, denied, or in
 * use by another tool or thread. */
autotune_status tracer_join(void);
void tracer_leave(void);

/* Does nothing unless this thread has joined. */
autotune_status tracer_switch(bool on);

/* Hands over the records that have come since the last call. The device must be idle. */
autotune_status tracer_collect(activity_list *records);

/* Adds the records in one of CUPTI's buffers to a list. */
autotune_status tracer_parse(uint8_t *buffer, size_t size, activity_list *records);

autotune_status tracer_describe(char *text, size_t size);

#endif
