/* device.h - every kind of device behind one table of functions. */
#ifndef DEVICE_DEVICE_H
#define DEVICE_DEVICE_H

#include "device/program.h"

#include <autotune.h>
#include <stdbool.h>

typedef struct device device;

enum { PINNED_SIZE = 1 << 20 };

/* `read`, `write` and `fill` take host or device memory on the device's side, since one trainer
 * has both. They are ordered after the work queued on the stream, and done when they return. */
typedef struct device_kind {
    const char *name;
    /* Which device of this kind holds the pointer, or -1. NULL for the host. */
    int (*locate)(const void *pointer);
    autotune_status (*open)(device *self);
    void (*close)(device *self);                                           /* optional */
    autotune_status (*allocate)(device *self, size_t size, void **memory); /* zeroed */
    void (*release)(device *self, void *memory);
    autotune_status (*read)(device *self, void *host, const void *memory, size_t size);
    autotune_status (*write)(device *self, void *memory, const void *host, size_t size);
    /* Like `write`, but only queued. A source in host memory may be reused at once. */
    autotune_status (*send)(device *self, void *memory, const void *from, size_t size);
    autotune_status (*fill)(device *self, void *memory, int byte, size_t size);
    autotune_status (*synchronize)(device *self);
    /* On the host, the process's resident memory. */
    autotune_status (*memory_in_use)(device *self, size_t *bytes);

    /* The rest are an accelerator's alone. */
    autotune_status (*memory_free)(device *self, size_t *bytes);
    /* PINNED_SIZE bytes on the host that copy fastest: the same for an index, until `close`. */
    autotune_status (*pinned)(device *self, size_t index, void **memory);
    /* Compiles the program that `launch` runs, once: a failure is remembered too. */
    autotune_status (*load)(device *self, const device_program *program);
    /* Queues at least that many threads, in one dimension. */
    autotune_status (*launch)(device *self, size_t threads, void **parameters);
} device_kind;

struct device {
    const device_kind *kind;
    int ordinal;
    void *stream;
    void *context;      /* the kind's own */
    char identity[256]; /* part of the cache key, so never the ordinal */
    char versions[128]; /* of the driver and its libraries: a validator */
};

/* `name` is "KIND" or "KIND:ORDINAL". */
autotune_status device_open(device *self, const char *name, void *stream);
void device_close(device *self);

/* Writes the name of the accelerator that holds a pointer. False for host memory. */
bool device_locate(const void *pointer, char *name, size_t size);

#endif
