/* onednn_api.h - oneDNN 2.x or 3.x behind one set of calls. No other file knows which. */
#ifndef KERNELS_CPU_ONEDNN_API_H
#define KERNELS_CPU_ONEDNN_API_H

#include "base/error.h"
#include "kernels/problem.h"

#include <dnnl.h>

#define CALL(function, ...) TRY(onednn_checked(function(__VA_ARGS__), #function))

typedef dnnl_memory_desc_t layout;
#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t layout_view;
#define VIEW(of) (of)
#define layout_by_strides dnnl_memory_desc_create_with_strides
#define layout_by_tag dnnl_memory_desc_create_with_tag
#else
typedef const dnnl_memory_desc_t *layout_view;
#define VIEW(of) (&(of))
#define layout_by_strides dnnl_memory_desc_init_by_strides
#define layout_by_tag dnnl_memory_desc_init_by_tag
#endif

void layout_free(layout *self);

autotune_status onednn_checked(dnnl_status_t code, const char *function);
dnnl_data_type_t onednn_type(autotune_type type);

/* One for the life of the process, as oneDNN's own caches are. */
autotune_status onednn_engine(dnnl_engine_t *engine);

/* oneDNN takes its thread count from the calling thread. Returns that thread's own, to put back. */
int onednn_swap_threads(int threads);

/* A product or a convolution, in the forward op's terms. Its scratchpad is the caller's. */
typedef struct onednn_wish {
    kernel_op op;
    layout_view y, x, weights, bias; /* `bias` may be NULL */
    unsigned stride, padding;
    bool relu;
    bool runner_up; /* take oneDNN's second implementation */
} onednn_wish;

/* Declines what only oneDNN's slow reference code would serve. Destroy `chosen` in any case. */
autotune_status onednn_choose(const onednn_wish *wish, dnnl_primitive_desc_t *chosen);

#endif
