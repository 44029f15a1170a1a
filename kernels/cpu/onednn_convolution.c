/* onednn_convolution.c - the variants of a convolution and its gradients that run on oneDNN. A
 * tensor that it wants in a layout of its own goes through the workspace. */
#include "kernels/cpu/cpu_backend.h"

#include "base/array.h"
#include "device/cpu.h"
#include "kernels/cpu/onednn_api.h"
#include "kernels/cpu/workspace.h"

#include <stdlib.h>

enum { Y, X, FILTER, TENSORS, ALIGNMENT = 256 };

typedef struct style {
    bool runner_up, reorders_images;
} style;

typedef struct role {
    int operand, argument;
    dnnl_query_t query;
} role;

/* For each op in the order of kernel_op. */
static const role roles[][TENSORS] = {
    {{0, DNNL_ARG_DST, dnnl_query_dst_md},
     {1, DNNL_ARG_SRC, dnnl_query_src_md},
     {2, DNNL_ARG_WEIGHTS, dnnl_query_weights_md}},
    {{1, DNNL_ARG_DIFF_DST, dnnl_query_diff_dst_md},
     {0, DNNL_ARG_DIFF_SRC, dnnl_query_diff_src_md},
     {2, DNNL_ARG_WEIGHTS, dnnl_query_weights_md}},
    {{1, DNNL_ARG_DIFF_DST, dnnl_query_diff_dst_md},
     {2, DNNL_ARG_SRC, dnnl_query_src_md},
     {0, DNNL_ARG_DIFF_WEIGHTS, dnnl_query_diff_weights_md}},
};

typedef struct tensor {
    layout ours, any;
    dnnl_memory_t memory, staged; /* the latter only with a reorder */
    dnnl_primitive_desc_t reorder_description;
    dnnl_primitive_t reorder;
    size_t offset; /* in the workspace */
} tensor;

typedef struct convolution {
    dnnl_engine_t engine;
    tensor tensors[TENSORS], bias;
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
    dnnl_memory_t scratchpad; /* at the start of the workspace */
    dnnl_stream_t stream;
    bool has_joined;
} convolution;

static dnnl_format_tag_t tag_of(const image_shape *shape) {
    if (shape->block == shape->channels || shape->block == 1)
        return shape->block == 1 ? dnnl_nchw : dnnl_nhwc;
    return shape->block == 8    ? dnnl_nChw8c
           : shape->block == 16 ? dnnl_nChw16c
                                : dnnl_format_tag_undef;
}

static bool supports(const kernel_variant *self, const kernel_problem *problem, int threads) {
    (void)threads;
    const image_geometry *g = &problem->image;
    return problem_is_convolution(problem) &&
           (problem->type == AUTOTUNE_F32 ||
            (problem->type == AUTOTUNE_BF16 && cpu_features() & CPU_AVX512)) &&
           tag_of(&g->x) != dnnl_format_tag_undef && tag_of(&g->y) != dnnl_format_tag_undef &&
           (!((const style *)self->data)->reorders_images || g->y.block == 1);
}

static autotune_status describe_tensor(convolution *self, tensor *t, int rank,
                                       const dnnl_dims_t sizes, autotune_type type,
                                       dnnl_format_tag_t tag) {
    CALL(layout_by_tag, &t->ours, rank, sizes, onednn_type(type), tag);
    CALL(layout_by_tag, &t->any, rank, sizes, onednn_type(type), dnnl_format_tag_any);
    CALL(dnnl_memory_create, &t->memory, VIEW(t->ours), self->engine, DNNL_MEMORY_NONE);
    return AUTOTUNE_OK;
}

static autotune_status choose(convolution *self, const kernel_problem *p, const style *how) {
    const image_geometry *g = &p->image;
    tensor *t = self->tensors;
    for (int i = Y; i <= X; i++) {
        const image_shape *shape = i == X ? &g->x : &g->y;
        TRY(describe_tensor(self, &t[i], 4,
                            (dnnl_dims_t){g->samples, shape->channels, shape->height, shape->width},
                            p->type, tag_of(shape)));
    }
    TRY(describe_tensor(
        self, &t[FILTER], 4,
        (dnnl_dims_t){g->y.channels, g->x.channels, g->window_height, g->window_width}, p->out_type,
        dnnl_ohwi));
    if (p->flags & WITH_BIAS)
        TRY(describe_tensor(self, &self->bias, 1, (dnnl_dims_t){g->y.channels}, AUTOTUNE_F32,
                            dnnl_a));
    /* A stride means nothing over one pixel, and makes oneDNN 2.6 read past it. */
    unsigned stride = image_pixels(&g->x) == 1 && g->padding == 0 ? 1 : g->stride;
    onednn_wish wish = {p->op,
                        how->reorders_images ? VIEW(t[Y].any) : VIEW(t[Y].ours),
                        how->reorders_images ? VIEW(t[X].any) : VIEW(t[X].ours),
                        VIEW(t[FILTER].any),
                        p->flags & WITH_BIAS ? VIEW(self->bias.ours) : NULL,
                        stride,
                        g->padding,
                        .runner_up = how->runner_up};
    return onednn_choose(&wish, &self->description);
}

static autotune_status add_reorder(convolution *self, tensor *t, const role *as, size_t *used) {
    layout_view theirs = dnnl_primitive_desc_query_md(self->description, as->query, 0);
    if (dnnl_memory_desc_equal(theirs, VIEW(t->ours)))
        return AUTOTUNE_OK;
    t->offset = round_up(*used, ALIGNMENT);
    *used = t->offset + dnnl_memory_desc_get_size(theirs);
    CALL(dnnl_memory_create, &t->staged, theirs, self->engine, DNNL_MEMORY_NONE);
    CALL(dnnl_reorder_primitive_desc_create, &t->reorder_description,
         as->operand ? VIEW(t->ours) : theirs, self->engine, as->operand ? theirs : VIEW(t->ours),
         self->engine, NULL);
    CALL(dnnl_primitive_create, &t->reorder, t->reorder_description);
    return AUTOTUNE_OK;
}

static autotune_status build(convolution *self, const kernel *owner) {
    TRY(onednn_engine(&self->engine));
    TRY(choose(self, &owner->problem, owner->variant->data));
    layout_view scratchpad =
        dnnl_primitive_desc_query_md(self->description, dnnl_query_scratchpad_md, 0);
    size_t used = dnnl_memory_desc_get_size(scratchpad);
    for (size_t i = 0; i < TENSORS; i++)
        TRY(add_reorder(self, &self->tensors[i], &roles[owner->problem.op - KERNEL_CONVOLUTION][i],
                        &used));
    CALL(dnnl_memory_create, &self->scratchpad, scratchpad, self->engine, DNNL_MEMORY_NONE);
    CALL(dnnl_primitive_create, &self->primitive, self->description);
    CALL(dnnl_stream_create, &self->stream, self->engine, dnnl_stream_default_flags);
    self->has_joined = true;
    return workspace_join(owner->engine, used + ALIGNMENT);
}

static autotune_status open_convolution(kernel *self) {
    self->plan = calloc(1, sizeof(convolution));
    if (!self->plan)
        return OUT_OF_MEMORY("a convolution");
    int callers_threads = onednn_swap_threads(self->engine->threads);
    autotune_status status = build(self->plan, self);
    onednn_swap_threads(callers_threads);
    return status;
}

static autotune_status run_reorder(const convolution *self, const tensor *t, bool inwards) {
    dnnl_exec_arg_t from_to[] = {{DNNL_ARG_FROM, inwards ? t->memory : t->staged},
                                 {DNNL_ARG_TO, inwards ? t->staged : t->memory}};
    if (t->reorder)
        CALL(dnnl_primitive_execute, t->reorder, self->stream, 2, from_to);
    return AUTOTUNE_OK;
}

static autotune_status execute(const convolution *self, const role *as, char *room,
                               void *const *operands) {
    dnnl_exec_arg_t arguments[TENSORS + 2] = {[TENSORS] = {DNNL_ARG_SCRATCHPAD, self->scratchpad},
                                              {DNNL_ARG_BIAS, self->bias.memory}};
    const tensor *result = self->tensors;
    CALL(dnnl_memory_set_data_handle, self->scratchpad, room);
    if (self->bias.memory)
        CALL(dnnl_memory_set_data_handle, self->bias.memory, operands[3]);
    for (size_t i = 0; i < TENSORS; i++) {
        const tensor *t = &self->tensors[i];
        arguments[i] = (dnnl_exec_arg_t){as[i].argument, t->staged ? t->staged : t->memory};
        CALL(dnnl_memory_set_data_handle, t->memory, operands[as[i].operand]);
        if (t->staged)
            CALL(dnnl_memory_set_data_handle, t->staged, room + t->offset);
        if (as[i].operand)
            TRY(run_reorder(self, t, true));
        else
            result = t;
    }
    CALL(dnnl_primitive_execute, self->primitive, self->stream,
         TENSORS + (self->bias.memory ? 2 : 1), arguments);
    TRY(run_reorder(self, result, false));
    CALL(dnnl_stream_wait, self->stream);
    return AUTOTUNE_OK;
}

static autotune_status run_convolution(const kernel *self, void *const *operands) {
    int callers_threads = onednn_swap_threads(self->engine->threads);
    autotune_status status = execute(self->plan, roles[self->problem.op - KERNEL_CONVOLUTION],
                                     workspace_of(self), operands);
    onednn_swap_threads(callers_threads);
    return status;
}

static void free_tensor(tensor *t) {
    dnnl_primitive_destroy(t->reorder);
    dnnl_primitive_desc_destroy(t->reorder_description);
    dnnl_memory_destroy(t->memory);
    dnnl_memory_destroy(t->staged);
    layout_free(&t->ours);
    layout_free(&t->any);
}

static void close_convolution(kernel *self) {
    convolution *plan = self->plan;
    if (!plan)
        return;
    if (plan->has_joined)
        workspace_leave(self->engine);
    dnnl_stream_destroy(plan->stream);
    dnnl_primitive_destroy(plan->primitive);
    dnnl_primitive_desc_destroy(plan->description);
    dnnl_memory_destroy(plan->scratchpad);
    for (size_t i = 0; i < TENSORS; i++)
        free_tensor(&plan->tensors[i]);
    free_tensor(&plan->bias);
    free(plan);
}

#define VARIANT(name, ...)                                                                         \
    {                                                                                              \
        name, supports, open_convolution, run_convolution, close_convolution,                      \
            &(const style){__VA_ARGS__}, onednn_is_poor_at,                                        \
    }

const kernel_variant onednn_convolution_variant = VARIANT("onednn", 0);
const kernel_variant onednn_second_convolution_variant =
    VARIANT("onednn-second", .runner_up = true);
const kernel_variant onednn_reordered_convolution_variant =
    VARIANT("onednn-reordered", .reorders_images = true);
