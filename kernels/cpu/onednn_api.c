#include "kernels/cpu/onednn_api.h"

#include <dnnl_debug.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

autotune_status onednn_checked(dnnl_status_t code, const char *function) {
    if (code == dnnl_success)
        return AUTOTUNE_OK;
    return FAIL(code == dnnl_out_of_memory ? AUTOTUNE_ERROR_MEMORY : AUTOTUNE_ERROR_DEVICE,
                "oneDNN: %s: %s", function, dnnl_status2str(code));
}

dnnl_data_type_t onednn_type(autotune_type type) {
    return type == AUTOTUNE_BF16 ? dnnl_bf16 : dnnl_f32;
}

static dnnl_engine_t cpu_engine;
static dnnl_status_t engine_status;

static void create_engine(void) {
    engine_status = dnnl_engine_create(&cpu_engine, dnnl_cpu, 0);
}

autotune_status onednn_engine(dnnl_engine_t *engine) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_engine);
    *engine = cpu_engine;
    return onednn_checked(engine_status, "dnnl_engine_create");
}

int onednn_swap_threads(int threads) {
    int before = omp_get_max_threads();
    omp_set_num_threads(threads);
    return before;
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

void layout_free(layout *self) {
    if (*self)
        dnnl_memory_desc_destroy(*self);
}

static dnnl_status_t append_relu(dnnl_post_ops_t ops) {
    return dnnl_post_ops_append_eltwise(ops, dnnl_eltwise_relu, 0, 0);
}

static dnnl_status_t describe_first(dnnl_primitive_desc_t *chosen, const onednn_wish *w,
                                    dnnl_primitive_attr_t attributes) {
    dnnl_dims_t strides = {w->stride, w->stride};
    dnnl_dims_t dense = {0};
    dnnl_dims_t padding = {w->padding, w->padding};
    switch (w->op) {
    case KERNEL_CONVOLUTION:
        return dnnl_convolution_forward_primitive_desc_create(
            chosen, cpu_engine, dnnl_forward_training, dnnl_convolution_direct, w->x, w->weights,
            w->bias, w->y, strides, dense, padding, padding, attributes);
    case KERNEL_CONVOLUTION_DATA:
        return dnnl_convolution_backward_data_primitive_desc_create(
            chosen, cpu_engine, dnnl_convolution_direct, w->x, w->weights, w->y, strides, dense,
            padding, padding, NULL, attributes);
    case KERNEL_CONVOLUTION_FILTER:
        return dnnl_convolution_backward_weights_primitive_desc_create(
            chosen, cpu_engine, dnnl_convolution_direct, w->x, w->weights, NULL, w->y, strides,
            dense, padding, padding, NULL, attributes);
    default:
        return dnnl_matmul_primitive_desc_create(chosen, cpu_engine, w->x, w->weights, w->bias,
                                                 w->y, attributes);
    }
}

static dnnl_status_t describe(dnnl_primitive_desc_t *chosen, const onednn_wish *wish,
                              dnnl_primitive_attr_t attributes) {
    dnnl_status_t code = describe_first(chosen, wish, attributes);
    char first[IMPLEMENTATION_NAME_SIZE] = "";
    if (code == dnnl_success)
        name_of(*chosen, first);
    while (code == dnnl_success && wish->runner_up && is_still(first, *chosen))
        code = dnnl_primitive_desc_next_impl(*chosen);
    return code;
}

#else

void layout_free(layout *self) {
    (void)self;
}

static dnnl_status_t append_relu(dnnl_post_ops_t ops) {
    return dnnl_post_ops_append_eltwise(ops, 1, dnnl_eltwise_relu, 0, 0);
}

typedef union operation {
    dnnl_matmul_desc_t product;
    dnnl_convolution_desc_t convolution;
} operation;

static dnnl_status_t describe_operation(operation *op, const onednn_wish *w) {
    dnnl_dims_t strides = {w->stride, w->stride};
    dnnl_dims_t padding = {w->padding, w->padding};
    switch (w->op) {
    case KERNEL_CONVOLUTION:
        return dnnl_convolution_forward_desc_init(&op->convolution, dnnl_forward_training,
                                                  dnnl_convolution_direct, w->x, w->weights,
                                                  w->bias, w->y, strides, padding, padding);
    case KERNEL_CONVOLUTION_DATA:
        return dnnl_convolution_backward_data_desc_init(&op->convolution, dnnl_convolution_direct,
                                                        w->x, w->weights, w->y, strides, padding,
                                                        padding);
    case KERNEL_CONVOLUTION_FILTER:
        return dnnl_convolution_backward_weights_desc_init(
            &op->convolution, dnnl_convolution_direct, w->x, w->weights, NULL, w->y, strides,
            padding, padding);
    default:
        return dnnl_matmul_desc_init(&op->product, w->x, w->weights, w->bias, w->y);
    }
}

static dnnl_status_t describe(dnnl_primitive_desc_t *chosen, const onednn_wish *wish,
                              dnnl_primitive_attr_t attributes) {
    operation op;
    dnnl_primitive_desc_iterator_t candidates = NULL;
    dnnl_status_t code = describe_operation(&op, wish);
    if (code == dnnl_success)
        code = dnnl_primitive_desc_iterator_create(&candidates, &op, attributes, cpu_engine, NULL);
    char first[IMPLEMENTATION_NAME_SIZE] = "";
    if (code == dnnl_success)
        *chosen = dnnl_primitive_desc_iterator_fetch(candidates);
    if (*chosen)
        name_of(*chosen, first);
    while (*chosen && wish->runner_up && is_still(first, *chosen)) {
        dnnl_primitive_desc_destroy(*chosen);
        code = dnnl_primitive_desc_iterator_next(candidates);
        *chosen = code == dnnl_success ? dnnl_primitive_desc_iterator_fetch(candidates) : NULL;
    }
    dnnl_primitive_desc_iterator_destroy(candidates);
    return code == dnnl_success && !*chosen ? dnnl_out_of_memory : code;
}

#endif

static autotune_status choose_with(const onednn_wish *wish, dnnl_primitive_desc_t *chosen,
                                   dnnl_primitive_attr_t *attributes, dnnl_post_ops_t *post_ops) {
    CALL(dnnl_primitive_attr_create, attributes);
    /* So that a run allocates nothing, and products can run side by side. */
    CALL(dnnl_primitive_attr_set_scratchpad_mode, *attributes, dnnl_scratchpad_mode_user);
    /* Whatever ONEDNN_DEFAULT_FPMATH_MODE says, fp32 means fp32. */
#if DNNL_VERSION_MAJOR > 2 || DNNL_VERSION_MINOR >= 4
    CALL(dnnl_primitive_attr_set_fpmath_mode, *attributes, dnnl_fpmath_mode_strict);
#endif
    if (wish->relu) {
        CALL(dnnl_post_ops_create, post_ops);
        CALL(append_relu, *post_ops);
        CALL(dnnl_primitive_attr_set_post_ops, *attributes, *post_ops);
    }
    CALL(describe, chosen, wish, *attributes);
    char name[IMPLEMENTATION_NAME_SIZE];
    if (strncmp(name_of(*chosen, name), "ref", 3) == 0)
        return FAIL(AUTOTUNE_ERROR_DEVICE, "oneDNN has only its reference code for this");
    return AUTOTUNE_OK;
}

autotune_status onednn_choose(const onednn_wish *wish, dnnl_primitive_desc_t *chosen) {
    dnnl_primitive_attr_t attributes = NULL;
    dnnl_post_ops_t post_ops = NULL;
    autotune_status status = choose_with(wish, chosen, &attributes, &post_ops);
    dnnl_primitive_attr_destroy(attributes);
    dnnl_post_ops_destroy(post_ops);
    return status;
}
