/* activity.h - what a GPU did in one step, from CUPTI's records of it. */
#ifndef PROFILER_CUDA_ACTIVITY_H
#define PROFILER_CUDA_ACTIVITY_H

#include "base/json.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct activity {
    enum { ACTIVITY_KERNEL, ACTIVITY_COPY, ACTIVITY_FILL } kind;
    uint64_t start, end; /* in nanoseconds; 0 if CUPTI could not tell */
    uint32_t device;
    uint64_t bytes; /* of a copy or a fill */
    uint8_t value;  /* of a fill */
    bool in_graph;
    char *name; /* of a kernel; owned */
} activity;

typedef struct activity_list {
    activity *items;
    size_t count;
    bool incomplete; /* records were dropped, unreadable, or too many for our memory */
} activity_list;

void activities_clear(activity_list *self);

/* A step lies between two fills of this many bytes. They prove that its records have all come,
 * and set it apart from stragglers, on the GPU's own clock. */
enum { MARKER_BYTES = 509 };

/* Keeps, in order, what the markers' device did between those of value `first` and `first` + 1.
 * False if that cannot be trusted. */
bool activities_isolate_step(activity_list *self, uint8_t first);

/* Of an isolated step: from the first start to the last end, launch gaps included. */
double activities_span_ms(const activity_list *self);

/* Of an isolated step: its span, busy time, counts, and the table of its kernels. */
json_t *activities_profile(const activity_list *self);

#endif
