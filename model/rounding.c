#include "model/rounding.h"

#include "base/array.h"
#include "base/element.h"

enum { CHUNK = 1 << 24 }; /* elements, so that a job with no memory to spare has room */

static autotune_status cast(engine *on, void *to, autotune_type to_type, void *from,
                            autotune_type from_type, size_t count) {
    kernel each = {0};
    kernel_problem problem = {KERNEL_CAST, from_type, to_type, .rows = 1, .columns = count};
    autotune_status status = kernel_open(&each, on, &problem, DEFAULT_VARIANT);
    if (status == AUTOTUNE_OK)
        status = kernel_run(&each, (void *[MOST_OPERANDS]){to, from});
    if (status == AUTOTUNE_OK)
        status = on->device.kind->synchronize(&on->device);
    kernel_close(&each);
    return status;
}

autotune_status round_in_place(engine *on, float *values, size_t count, autotune_type type) {
    void *narrow = NULL;
    autotune_status status =
        engine_allocate(on, size_min(count, CHUNK) * element_size(type), &narrow);
    for (size_t first = 0; first < count && status == AUTOTUNE_OK; first += CHUNK) {
        size_t length = size_min(count - first, CHUNK);
        status = cast(on, narrow, type, values + first, AUTOTUNE_F32, length);
        if (status == AUTOTUNE_OK)
            status = cast(on, values + first, AUTOTUNE_F32, narrow, type, length);
    }
    engine_release(on, narrow);
    return status;
}
