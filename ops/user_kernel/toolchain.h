/* toolchain.h - each language behind one table of functions: compiling, loading and launching. */
#ifndef OPS_USER_KERNEL_TOOLCHAIN_H
#define OPS_USER_KERNEL_TOOLCHAIN_H

#include "device/device.h"
#include "kernels/code_cache.h"
#include "ops/user_kernel/source.h"

#include <stdio.h>

typedef struct build_order {
    const user_source *source;
    const device *on;
    const char *text;           /* the source, and then the toolchain's glue */
    const char *const *options; /* the spec's and the variant's; NULL ends them */
    double timeout_seconds;
} build_order;

typedef struct toolchain {
    const char *device_kind;
    /* The compiler and its version. Fails if there is none. */
    autotune_status (*describe)(char *text, size_t size);
    /* Writes source that fails to compile unless the function takes the spec's arguments. */
    void (*write_glue)(const user_source *source, FILE *out);
    /* Several threads may call it at once. Free the code and the log, if any, in any case. */
    autotune_status (*build)(const build_order *order, compiled_code *code, char **log);
    autotune_status (*load)(const user_source *source, device *on, const compiled_code *code,
                            const unsigned shape[T1_SHAPE_SIZE], void **loaded);
    /* Optional. Copies arguments to the variant's global variables. */
    autotune_status (*bind)(void *loaded, void *const *arguments);
    autotune_status (*launch)(void *loaded, void *const *arguments);
    void (*unload)(void *loaded);
} toolchain;

extern const toolchain c_toolchain, cuda_toolchain;

#endif
