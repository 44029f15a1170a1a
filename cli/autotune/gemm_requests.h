/* gemm_requests.h - the shapes that some files ask for: TunableOp's CSV, or a cache's misses. */
#ifndef CLI_GEMM_REQUESTS_H
#define CLI_GEMM_REQUESTS_H

#include "base/json.h"
#include "kernels/gemm_shape.h"

typedef struct gemm_request {
    gemm_shape shape;
    json_t *origin; /* `file`, `line` and `text`, as a report shows them */
    json_t *miss;   /* the cache's record, or NULL */
} gemm_request;

typedef struct gemm_requests {
    gemm_request *items;
    size_t count;
    json_t *skipped; /* origins, each with its `reason` */
} gemm_requests;

/* A bad line is skipped, and a bad file is an error. Free them in any case. */
autotune_status gemm_requests_read(gemm_requests *self, const char *const *paths, size_t count);
void gemm_requests_free(gemm_requests *self);

autotune_status gemm_requests_skip(gemm_requests *self, const json_t *origin, const char *reason);

#endif
