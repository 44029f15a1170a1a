/* buffers.h - the list of buffers that a workload hands over. */
#ifndef TUNER_BUFFERS_H
#define TUNER_BUFFERS_H

#include "base/error.h"
#include "device/device.h"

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
    /* Where it is, if not in host memory. */
    device *on;   /* an accelerator, on which `data` may lie */
    bool spilled; /* to `file`, at `offset` */
    int file;
    size_t offset;
    device *home; /* of a copy: the accelerator that holds the original, if any */
} buffer;

/* The buffers of one role, in the order listed. */
typedef struct buffer_set {
    buffer *items;
    size_t count;
} buffer_set;

struct autotune_buffers {
    buffer_set state, outputs, scratch;
    tolerance usual; /* for buffers without their own */
    device *on;      /* the workload's accelerator, or NULL */
    kept_error error;
};

size_t buffer_size(const buffer *self);
/* Whether kernels on its accelerator can read it. A trainer may list host memory too. */
bool buffer_is_on_device(const buffer *self);
size_t buffer_set_size(const buffer_set *set);

/* Appends a copy of the description, with a name of its own. */
autotune_status buffer_set_add(buffer_set *set, const buffer *item);
void buffer_set_clear(buffer_set *set);

/* Empties the list, keeping `usual` and `on`. */
void buffers_clear(autotune_buffers *list);

#endif
