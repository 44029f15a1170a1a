/* buffers.h - the list of buffers that a workload hands over. */
#ifndef TUNER_BUFFERS_H
#define TUNER_BUFFERS_H

#include "base/error.h"

#include <stdbool.h>

typedef struct tolerance {
    bool set;
    double atol, rtol;
} tolerance;

typedef struct buffer {
    char *name;
    void *data;
    size_t count;
    autotune_type type;
    tolerance tolerance;
} buffer;

/* The buffers of one role, in the order listed. */
typedef struct buffer_set {
    buffer *items;
    size_t count;
} buffer_set;

struct autotune_buffers {
    buffer_set state, outputs, scratch;
    tolerance usual; /* for buffers without their own */
    kept_error error;
};

size_t buffer_size(const buffer *self);
size_t buffer_set_size(const buffer_set *set);

/* Appends a copy of the description, with a name of its own. */
autotune_status buffer_set_add(buffer_set *set, const buffer *item);
void buffer_set_clear(buffer_set *set);

/* Empties the list, keeping the usual tolerance. */
void buffers_clear(autotune_buffers *list);

#endif
