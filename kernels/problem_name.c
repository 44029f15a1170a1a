#include "kernels/problem.h"

#include "base/array.h"
#include "base/element.h"
#include "base/text.h"

#include <stdio.h>

const char *kernel_op_name(kernel_op op) {
    static const char *const names[KERNEL_OPS] = {"matmul",
                                                  "cast",
                                                  "relu",
                                                  "gelu",
                                                  "add",
                                                  "relu_backward",
                                                  "gelu_backward",
                                                  "column_sum",
                                                  "cross_entropy",
                                                  "cross_entropy_backward",
                                                  "sum_squares",
                                                  "advance",
                                                  "update",
                                                  "chain",
                                                  "blend",
                                                  "dropout",
                                                  "fold_norm",
                                                  "embedding",
                                                  "embedding_backward",
                                                  "attention",
                                                  "attention_backward",
                                                  "layer_norm",
                                                  "layer_norm_backward",
                                                  "batch_norm",
                                                  "batch_norm_backward",
                                                  "reorder",
                                                  "convolution",
                                                  "convolution_data",
                                                  "convolution_filter",
                                                  "max_pool",
                                                  "max_pool_backward",
                                                  "average_pool",
                                                  "average_pool_backward"};
    return names[op];
}

static void append_matrix(const kernel_problem *problem, char name[PROBLEM_NAME_SIZE]) {
    text_append(name, PROBLEM_NAME_SIZE, "_%zux%zu", problem->rows, problem->columns);
    if (problem->depth)
        text_append(name, PROBLEM_NAME_SIZE, "x%zu", problem->depth);
    if (problem->layer.length)
        text_append(name, PROBLEM_NAME_SIZE, "_t%u", problem->layer.length);
    if (problem->all_rows)
        text_append(name, PROBLEM_NAME_SIZE, "_of%zu", problem->all_rows);
    if (problem->layer.heads)
        text_append(name, PROBLEM_NAME_SIZE, "h%u", problem->layer.heads);
}

static void append_layout(const image_shape *shape, char name[PROBLEM_NAME_SIZE]) {
    if (shape->block == shape->channels || shape->block == 1)
        text_append(name, PROBLEM_NAME_SIZE, shape->block == shape->channels ? "_nhwc" : "_nchw");
    else
        text_append(name, PROBLEM_NAME_SIZE, "_nchw%uc", shape->block);
}

/* Such as "_32x64x16x16_nhwc_3x3s2p1_128_nhwc": x, the window, and y's channels. */
static void append_images(const kernel_problem *problem, char name[PROBLEM_NAME_SIZE]) {
    const image_geometry *g = &problem->image;
    text_append(name, PROBLEM_NAME_SIZE, "_%ux%ux%ux%u", g->samples, g->x.channels, g->x.height,
                g->x.width);
    append_layout(&g->x, name);
    if (problem->op >= KERNEL_CONVOLUTION)
        text_append(name, PROBLEM_NAME_SIZE, "_%ux%us%up%u", g->window_height, g->window_width,
                    g->stride, g->padding);
    if (problem_is_convolution(problem))
        text_append(name, PROBLEM_NAME_SIZE, "_%u", g->y.channels);
    if (problem_is_convolution(problem) || problem->op == KERNEL_REORDER)
        append_layout(&g->y, name);
}

const char *problem_name(const kernel_problem *problem, char name[PROBLEM_NAME_SIZE]) {
    static const char *const flag_names[] = {
        "at",     "bt",       "bias",  "relu",    "sum",    "gradient",  "first", "second",
        "decay",  "step",     "cast",  "tf32",    "narrow", "gelu",      "asum",  "of",
        "scaled", "addend",   "kept",  "running", "causal", "positions", "mask",  "residual",
        "slope",  "deferred", "gains", "update",  "folded", "int16"};
    snprintf(name, PROBLEM_NAME_SIZE, "%s_%s", kernel_op_name(problem->op),
             element_name(problem->type));
    if (problem->out_type != problem->type)
        text_append(name, PROBLEM_NAME_SIZE, "_%s", element_name(problem->out_type));
    (problem_is_over_images(problem) ? append_images : append_matrix)(problem, name);
    for (size_t i = 0; i < COUNT_OF(flag_names); i++)
        if (problem->flags & 1U << i)
            text_append(name, PROBLEM_NAME_SIZE, "_%s", flag_names[i]);
    for (size_t i = 0; i < problem->chain.length; i++) {
        const chain_link *link = &problem->chain.links[i];
        text_append(name, PROBLEM_NAME_SIZE, "_%s%s%.0d%s", kernel_op_name(link->op),
                    link->relu ? "r" : "", link->other, link->store ? "k" : "");
    }
    if (problem->chain.sums)
        text_append(name, PROBLEM_NAME_SIZE, "_sum");
    return name;
}
