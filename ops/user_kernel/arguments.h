/* arguments.h - the data that a kernel is tuned on, made as its spec says. */
#ifndef OPS_USER_KERNEL_ARGUMENTS_H
#define OPS_USER_KERNEL_ARGUMENTS_H

#include "device/device.h"
#include "formats/t1.h"

typedef struct argument_data {
    const t1_spec *spec;
    device *on;
    void *pointers[T1_MOST_ARGUMENTS]; /* as autotune_kernel_run() takes them */
} argument_data;

/* Free them in any case. */
autotune_status argument_data_make(argument_data *self, const t1_spec *spec, device *on);
void argument_data_free(argument_data *self);

/* One argument's worth on the host. Free it with free() in any case. */
autotune_status argument_on_host(const t1_argument *argument, const t1_fill *fill, void **data);

#endif
