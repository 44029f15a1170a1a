#include "kernels/cpu/onednn.h"

#include "base/array.h"
#include "kernels/cpu/onednn_api.h"

#include <stdio.h>
#include <stdlib.h>

enum { C, A, B, BIAS, PACKED_B, SCRATCHPAD, MEMORIES };
enum { ALIGNMENT = 256 };

struct onednn_product {
    int threads;
    bool borrows;
    size_t room, offsets[MEMORIES];
    layout layouts[MEMORIES];
    dnnl_engine_t engine;
    dnnl_primitive_desc_t product_description, pack_description;
    dnnl_primitive_t product, pack;
    dnnl_memory_t memories[MEMORIES];
    dnnl_stream_t stream;
};

static autotune_status add_operand(onednn_product *self, int which, const onednn_matrix *matrix) {
    dnnl_dims_t sizes = {(dnnl_dim_t)matrix->rows, (dnnl_dim_t)matrix->columns};
    dnnl_dims_t strides = {(dnnl_dim_t)matrix->row_stride, (dnnl_dim_t)matrix->column_stride};
    CALL(layout_by_strides, &self->layouts[which], 2, sizes, onednn_type(matrix->type), strides);
    CALL(dnnl_memory_create, &self->memories[which], VIEW(self->layouts[which]), self->engine,
         DNNL_MEMORY_NONE);
    return AUTOTUNE_OK;
}

static autotune_status choose_implementation(onednn_product *self, const onednn_request *request) {
    if (request->pack_b) {
        dnnl_dims_t sizes = {(dnnl_dim_t)request->b.rows, (dnnl_dim_t)request->b.columns};
        CALL(layout_by_tag, &self->layouts[PACKED_B], 2, sizes, onednn_type(request->b.type),
             dnnl_format_tag_any);
    }
    onednn_wish wish = {KERNEL_MATMUL,
                        VIEW(self->layouts[C]),
                        VIEW(self->layouts[A]),
                        VIEW(self->layouts[request->pack_b ? PACKED_B : B]),
                        request->bias ? VIEW(self->layouts[BIAS]) : NULL,
                        .relu = request->relu,
                        .runner_up = request->runner_up};
    return onednn_choose(&wish, &self->product_description);
}

static autotune_status add_temporary(onednn_product *self, int which, layout_view shape) {
    CALL(dnnl_memory_create, &self->memories[which], shape, self->engine,
         self->borrows ? DNNL_MEMORY_NONE : DNNL_MEMORY_ALLOCATE);
    self->offsets[which] = self->room;
    self->room += round_up(dnnl_memory_desc_get_size(shape), ALIGNMENT);
    return AUTOTUNE_OK;
}

static autotune_status add_packing(onednn_product *self) {
    layout_view packed =
        dnnl_primitive_desc_query_md(self->product_description, dnnl_query_weights_md, 0);
    if (dnnl_memory_desc_equal(packed, VIEW(self->layouts[B])))
        return FAIL(AUTOTUNE_ERROR_DEVICE, "oneDNN has no packed layout for this");
    TRY(add_temporary(self, PACKED_B, packed));
    CALL(dnnl_reorder_primitive_desc_create, &self->pack_description, VIEW(self->layouts[B]),
         self->engine, packed, self->engine, NULL);
    CALL(dnnl_primitive_create, &self->pack, self->pack_description);
    return AUTOTUNE_OK;
}

static autotune_status build(onednn_product *self, const onednn_request *request) {
    TRY(onednn_engine(&self->engine));
    size_t columns = request->c.columns;
    TRY(add_operand(self, C, &request->c));
    TRY(add_operand(self, A, &request->a));
    TRY(add_operand(self, B, &request->b));
    if (request->bias)
        TRY(add_operand(self, BIAS, &(onednn_matrix){AUTOTUNE_F32, 1, columns, columns, 1}));
    TRY(choose_implementation(self, request));
    if (request->pack_b)
        TRY(add_packing(self));
    TRY(add_temporary(
        self, SCRATCHPAD,
        dnnl_primitive_desc_query_md(self->product_description, dnnl_query_scratchpad_md, 0)));
    CALL(dnnl_primitive_create, &self->product, self->product_description);
    CALL(dnnl_stream_create, &self->stream, self->engine, dnnl_stream_default_flags);
    return AUTOTUNE_OK;
}

autotune_status onednn_open(const onednn_request *request, onednn_product **product) {
    *product = calloc(1, sizeof **product);
    if (!*product)
        return OUT_OF_MEMORY("a matrix product");
    (*product)->threads = request->threads;
    (*product)->borrows = request->borrows_room;
    int callers_threads = onednn_swap_threads(request->threads);
    autotune_status status = build(*product, request);
    onednn_swap_threads(callers_threads);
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

size_t onednn_room(const onednn_product *self) {
    return self->room;
}

autotune_status onednn_lend(onednn_product *self, char *room) {
    for (int i = PACKED_B; i <= SCRATCHPAD; i++)
        if (self->memories[i])
            CALL(dnnl_memory_set_data_handle, self->memories[i], room + self->offsets[i]);
    return AUTOTUNE_OK;
}

autotune_status onednn_run(onednn_product *self, void *c, void *a, void *b, void *bias) {
    int callers_threads = onednn_swap_threads(self->threads);
    autotune_status status = execute(self, (void *const[]){c, a, b, bias});
    onednn_swap_threads(callers_threads);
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
