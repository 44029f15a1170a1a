/* gemm.h - each device's ways to run a general matrix product. */
#ifndef KERNELS_GEMM_H
#define KERNELS_GEMM_H

#include "base/json.h"
#include "kernels/backend.h"
#include "kernels/gemm_shape.h"

typedef struct gemm_kind gemm_kind;

/* Where products run, one at a time. */
typedef struct gemm_site {
    engine engine;
    const gemm_kind *kind;
    size_t cache_size; /* of the device's last level, in bytes */
    void *scratch;     /* shared by the plans, and as large as the hungriest needs */
    size_t scratch_size;
} gemm_site;

typedef struct gemm_plan {
    gemm_site *site;
    gemm_shape shape;
    json_t *variants; /* their names, the likeliest first; DEFAULT_VARIANT leads */
    void *own;
} gemm_plan;

struct gemm_kind {
    const char *device_kind;
    autotune_status (*start)(gemm_site *site); /* sets `cache_size` */
    /* Clears what makes no difference on this device, so that such shapes share an entry. */
    void (*simplify)(gemm_shape *shape);
    /* A rate that the device is sure not to beat, in operations a second. */
    double (*top_speed)(const gemm_shape *shape);
    /* Optional. Whether work on a stream is being recorded, so that nothing may wait for it. */
    autotune_status (*is_capturing)(gemm_site *site, void *stream, bool *capturing);

    autotune_status (*open)(gemm_plan *self); /* lists `variants`, and chooses the first */
    autotune_status (*choose)(gemm_plan *self, const char *variant);
    /* Queues the product. Alpha and beta must be as the shape says. Only a first run allocates. */
    autotune_status (*run)(const gemm_plan *self, const gemm_operands *operands, void *stream);
    void (*close)(gemm_plan *self); /* also after a failed `open` */
};

extern const gemm_kind cpu_gemm, cuda_gemm;

/* NULL if the device has none. */
const gemm_kind *gemm_kind_for(const device *on);

/* The arguments are engine_open()'s. Close the site in any case. */
autotune_status gemm_site_open(gemm_site *self, const char *device_name, int threads);
void gemm_site_close(gemm_site *self);
autotune_status gemm_site_reserve(gemm_site *self, size_t scratch_size);

/* For a complete and simplified shape. Close the plan in any case. */
autotune_status gemm_plan_open(gemm_plan *self, gemm_site *site, const gemm_shape *shape);
void gemm_plan_close(gemm_plan *self);

/* For a kind's `open`. A name that is listed already is left out. */
autotune_status gemm_plan_list(gemm_plan *self, const char *variant);

#endif
