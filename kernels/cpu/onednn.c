#include "kernels/cpu/onednn.h"

#include "base/error.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CALL(function, ...) TRY(checked(function(__VA_ARGS__), #function))

enum { C, A, B, BIAS, PACKED_B, SCRATCHPAD, MEMORIES };

static autotune_status checked(dnnl_status_t code, const char *function) {
    if (code == dnnl_success)
        return AUTOTUNE_OK;
    return FAIL(code == dnnl_out_of_memory ? AUTOTUNE_ERROR_MEMORY : AUTOTUNE_ERROR_DEVICE,
                "oneDNN: %s: %s", function, dnnl_status2str(code));
}

static dnnl_engine_t cpu_engine; /* for the life of the process, as oneDNN's own caches are */
static dnnl_status_t engine_status;

static void create_engine(void) {
    engine_status = dnnl_engine_create(&cpu_engine, dnnl_cpu, 0);
}

enum { IMPLEMENTATION_NAME_SIZE = 96 };

static const char *name_of(const_dnnl_primitive_desc_t chosen,
                           char name[IMPLEMENTATION_NAME_SIZE]) {
    const char *own = "";
    dnnl_primitive_desc_query(chosen, dnnl_query_impl_info_str, 0, (void *)&own);
    snprintf(name, IMPLEMENTATION_NAME_SIZE, "%s", own);
    return name;
}

/* oneDNN offers an implementation twice once it is in its cache. Going by position, the runner-up
 * would depend on what the process had run before. */
static bool is_still(const char *first, const_dnnl_primitive_desc_t chosen) {
    char name[IMPLEMENTATION_NAME_SIZE];
    return strcmp(first, name_of(chosen, name)) == 0;
}

#if DNNL_VERSION_MAJOR >= 3

typedef dnnl_memory_desc_t layout;
typedef const_dnnl_memory_desc_t layout_view;
#define VIEW(of) (of)
#define layout_by_strides dnnl_memory_desc_create_with_strides
#define layout_by_tag dnnl_memory_desc_create_with_tag

static void layout_free(layout *self) {
    if (*self)
        dnnl_memory_desc_destroy(*self);
}

static dnnl_status_t append_relu(dnnl_post_ops_t ops) {
    return dnnl_post_ops_append_eltwise(ops, dnnl_eltwise_relu, 0, 0);
}

static dnnl_status_t describe_product(dnnl_primitive_desc_t *chosen, const layout_view *views,
                                      dnnl_primitive_attr_t attributes, bool runner_up) {
    dnnl_status_t code = dnnl_matmul_primitive_desc_create(chosen, cpu_engine, views[A], views[B],
                                                           views[BIAS], views[C], attributes);
    char first[IMPLEMENTATION_NAME_SIZE] = "";
    if (code == dnnl_success)
        name_of(*chosen, first);
    while (code == dnnl_success && runner_up && is_still(first, *chosen))
        code = dnnl_primitive_desc_next_impl(*chosen);
    return code;
}

#else

typedef dnnl_memory_desc_t layout;
typedef const dnnl_memory_desc_t *layout_view;
#define VIEW(of) (&(of))
#define layout_by_strides dnnl_memory_desc_init_by_strides
#define layout_by_tag dnnl_memory_desc_init_by_tag

static void layout_free(layout *self) {
    (void)self;
}

static dnnl_status_t append_relu(dnnl_post_ops_t ops) {
    return dnnl_post_ops_append_eltwise(ops, 1, dnnl_eltwise_relu, 0, 0);
}

static dnnl_status_t describe_product(dnnl_primitive_desc_t *chosen, const layout_view *views,
                                      dnnl_primitive_attr_t attributes, bool runner_up) {
    dnnl_matmul_desc_t product;
    dnnl_primitive_desc_iterator_t candidates = NULL;
    dnnl_status_t code = dnnl_matmul_desc_init(&product, views[A], views[B], views[BIAS], views[C]);
    if (code == dnnl_success)
        code = dnnl_primitive_desc_iterator_create(&candidates, &product, attributes, cpu_engine,
                                                   NULL);
    char first[IMPLEMENTATION_NAME_SIZE] = "";
    if (code == dnnl_success)
        *chosen = dnnl_primitive_desc_iterator_fetch(candidates);
    if (*chosen)
        name_of(*chosen, first);
    while (*chosen && runner_up && is_still(first, *chosen)) {
        dnnl_primitive_desc_destroy(*chosen);
        code = dnnl_primitive_desc_iterator_next(candidates);
        *chosen = code == dnnl_success ? dnnl_primitive_desc_iterator_fetch(candidates) : NULL;
    }
    dnnl_primitive_desc_iterator_destroy(candidates);
    return code == dnnl_success && !*chosen ? dnnl_out_of_memory : code;
}

#endif

struct onednn_product {
    int threads;
    layout layouts[MEMORIES];
    dnnl_post_ops_t post_ops;
    dnnl_primitive_attr_t attributes;
    dnnl_primitive_desc_t product_description, pack_description;
    dnnl_primitive_t product, pack;
    dnnl_memory_t memories[MEMORIES];
    dnnl_stream_t stream;
};

static dnnl_data_type_t data_type(autotune_type type) {
    return type == AUTOTUNE_BF16 ? dnnl_bf16 : dnnl_f32;
}

static autotune_status add_operand(onednn_product *self, int which, const onednn_matrix *matrix) {
    dnnl_dims_t sizes = {(dnnl_dim_t)matrix->rows, (dnnl_dim_t)matrix->columns};
    dnnl_dims_t strides = {(dnnl_dim_t)matrix->row_stride, (dnnl_dim_t)matrix->column_stride};
    CALL(layout_by_strides, &self->layouts[which], 2, sizes, data_type(matrix->type), strides);
    CALL(dnnl_memory_create, &self->memories[which], VIEW(self->layouts[which]), cpu_engine,
         DNNL_MEMORY_NONE);
    return AUTOTUNE_OK;
}

static autotune_status choose_implementation(onednn_product *self, const onednn_request *request) {
    CALL(dnnl_primitive_attr_create, &self->attributes);
    /* Our own scratchpad, so that a run allocates nothing and products can run side by side. */
    CALL(dnnl_primitive_attr_set_scratchpad_mode, self->attributes, dnnl_scratchpad_mode_user);
    /* Whatever ONEDNN_DEFAULT_FPMATH_MODE says, fp32 means fp32. */
#if DNNL_VERSION_MAJOR > 2 || DNNL_VERSION_MINOR >= 4
    CALL(dnnl_primitive_attr_set_fpmath_mode, self->attributes, dnnl_fpmath_mode_strict);
#endif
    if (request->relu) {
        CALL(dnnl_post_ops_create, &self->post_ops);
        CALL(append_relu, self->post_ops);
        CALL(dnnl_primitive_attr_set_post_ops, self->attributes, self->post_ops);
    }
    if (request->pack_b) {
        dnnl_dims_t sizes = {(dnnl_dim_t)request->b.rows, (dnnl_dim_t)request->b.columns};
        CALL(layout_by_tag, &self->layouts[PACKED_B], 2, sizes, data_type(request->b.type),
             dnnl_format_tag_any);
    }
    layout_view views[] = {VIEW(self->layouts[C]), VIEW(self->layouts[A]),
                           VIEW(self->layouts[request->pack_b ? PACKED_B : B]),
                           request->bias ? VIEW(self->layouts[BIAS]) : NULL};
    CALL(describe_product, &self->product_description, views, self->attributes, request->runner_up);
    char name[IMPLEMENTATION_NAME_SIZE];
    if (strncmp(name_of(self->product_description, name), "ref", 3) == 0)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "oneDNN has only its reference code for this");
    return AUTOTUNE_OK;
}

static autotune_status add_packing(onednn_product *self) {
    layout_view packed =
        dnnl_primitive_desc_query_md(self->product_description, dnnl_query_weights_md, 0);
    if (dnnl_memory_desc_equal(packed, VIEW(self->layouts[B])))
        return FAIL(AUTOTUNE_ERROR_DEVICE, "oneDNN has no packed layout for this");
    CALL(dnnl_memory_create, &self->memories[PACKED_B], packed, cpu_engine, DNNL_MEMORY_ALLOCATE);
    CALL(dnnl_reorder_primitive_desc_create, &self->pack_description, VIEW(self->layouts[B]),
         cpu_engine, packed, cpu_engine, NULL);
    CALL(dnnl_primitive_create, &self->pack, self->pack_description);
    return AUTOTUNE_OK;
}

static autotune_status build(onednn_product *self, const onednn_request *request) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_engine);
    TRY(checked(engine_status, "dnnl_engine_create"));
    size_t columns = request->c.columns;
    TRY(add_operand(self, C, &request->c));
    TRY(add_operand(self, A, &request->a));
    TRY(add_operand(self, B, &request->b));
    if (request->bias)
        TRY(add_operand(self, BIAS, &(onednn_matrix){AUTOTUNE_F32, 1, columns, columns, 1}));
    TRY(choose_implementation(self, request));
    if (request->pack_b)
        TRY(add_packing(self));
    CALL(dnnl_memory_create, &self->memories[SCRATCHPAD],
         dnnl_primitive_desc_query_md(self->product_description, dnnl_query_scratchpad_md, 0),
         cpu_engine, DNNL_MEMORY_ALLOCATE);
    CALL(dnnl_primitive_create, &self->product, self->product_description);
    CALL(dnnl_stream_create, &self->stream, cpu_engine, dnnl_stream_default_flags);
    return AUTOTUNE_OK;
}

/* oneDNN takes its thread count from the calling thread, whose own setting we put back. */
static int swap_thread_count(int threads) {
    int before = omp_get_max_threads();
    omp_set_num_threads(threads);
    return before;
}

autotune_status onednn_open(const onednn_request *request, onednn_product **product) {
    *product = calloc(1, sizeof **product);
    if (!*product)
        return OUT_OF_MEMORY("a matrix product");
    (*product)->threads = request->threads;
    int callers_threads = swap_thread_count(request->threads);
    autotune_status status = build(*product, request);
    swap_thread_count(callers_threads);
    return status;
}

static autotune_status execute(onednn_product *self, void *const *data) {
    dnnl_memory_t *memories = self->memories;
    for (int i = C; i <= BIAS; i++)
        if (memories[i])
            CALL(dnnl_memory_set_data_handle, memories[i], data[i]);
    if (self->pack) {
        dnnl_exec_arg_t from_to[] = {{DNNL_ARG_FROM, memories[B]},
                                     {DNNL_ARG_TO, memories[PACKED_B]}};
        CALL(dnnl_primitive_execute, self->pack, self->stream, 2, from_to);
    }
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_DST, memories[C]},
                                   {DNNL_ARG_SRC, memories[A]},
                                   {DNNL_ARG_WEIGHTS, memories[self->pack ? PACKED_B : B]},
                                   {DNNL_ARG_SCRATCHPAD, memories[SCRATCHPAD]},
                                   {DNNL_ARG_BIAS, memories[BIAS]}};
    CALL(dnnl_primitive_execute, self->product, self->stream, memories[BIAS] ? 5 : 4, arguments);
    CALL(dnnl_stream_wait, self->stream);
    return AUTOTUNE_OK;
}

autotune_status onednn_run(onednn_product *self, void *c, void *a, void *b, void *bias) {
    int callers_threads = swap_thread_count(self->threads);
    autotune_status status = execute(self, (void *const[]){c, a, b, bias});
    swap_thread_count(callers_threads);
    return status;
}

void onednn_close(onednn_product *self) {
    if (!self)
        return;
    dnnl_stream_destroy(self->stream);
    dnnl_primitive_destroy(self->product);
    dnnl_primitive_destroy(self->pack);
    dnnl_primitive_desc_destroy(self->product_description);
    dnnl_primitive_desc_destroy(self->pack_description);
    dnnl_primitive_attr_destroy(self->attributes);
    dnnl_post_ops_destroy(self->post_ops);
    for (int i = 0; i < MEMORIES; i++) {
        dnnl_memory_destroy(self->memories[i]);
        layout_free(&self->layouts[i]);
    }
    free(self);
}

void onednn_describe(char *text, size_t size) {
    const dnnl_version_t *version = dnnl_version();
    snprintf(text, size, "oneDNN %d.%d.%d", version->major, version->minor, version->patch);
}
