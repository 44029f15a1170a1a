/* stand_in.c - a smaller problem that stands in for one that the fp64 reference cannot afford. */
#include "ops/verify.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

/* Keeps the remainder, on which the choice of vector width and algorithm depends. */
static size_t shrunk(size_t size, size_t about) {
    return size > 2 * about ? about + size % 64 : size;
}

static kernel_problem shrink_images(const kernel_problem *problem) {
    image_geometry g = problem->image;
    bool whole = g.y.height * g.y.width == 1;
    unsigned channels = (unsigned)shrunk(g.x.channels, 64);
    g.samples = (unsigned)size_min(g.samples, 2);
    g.x.height = whole ? g.x.height : (unsigned)size_min(g.x.height, g.window_height + 8);
    g.x.width = whole ? g.x.width : (unsigned)size_min(g.x.width, g.window_width + 8);
    g.x.block = g.x.block == g.x.channels ? channels : g.x.block;
    g.y.block = g.y.block == g.y.channels ? channels : g.y.block;
    g.x.channels = g.y.channels = channels;
    kernel_problem smaller = image_problem(problem->op, problem->type, g);
    smaller.flags = problem->flags;
    smaller.layer = problem->layer;
    smaller.rule = problem->rule;
    return smaller;
}

static kernel_problem shrink(const kernel_problem *problem) {
    if (problem_is_over_images(problem))
        return shrink_images(problem);
    kernel_problem smaller = *problem;
    layer_settings *layer = &smaller.layer;
    smaller.rows = shrunk(problem->rows, 128);
    smaller.depth = shrunk(problem->depth, 128);
    smaller.columns = shrunk(problem->columns, problem->rows == 1 ? 1 << 16 : 512);
    if (layer->length) {
        layer->length = (unsigned)shrunk(layer->length, 64);
        layer->places = layer->places ? layer->length + (layer->places > problem->layer.length) : 0;
        smaller.rows = size_min(2, problem->rows / problem->layer.length) * layer->length;
    }
    if (layer->heads) {
        layer->heads = (unsigned)size_min(layer->heads, 2);
        smaller.columns = problem->columns / problem->layer.heads * layer->heads;
    }
    if (problem->depth &&
        (problem->op == KERNEL_CROSS_ENTROPY || problem->op == KERNEL_CROSS_ENTROPY_BACKWARD))
        smaller.depth = smaller.columns - (problem->columns - problem->depth);
    return smaller;
}

static bool spots_suffice(const kernel_problem *problem) {
    return (problem_is_convolution(problem) || problem->op == KERNEL_MATMUL) &&
           !(problem->flags &
             (WITH_GELU | WITH_A_SUM | WITH_RESIDUAL | WITH_GELU_SLOPE | WITH_UPDATE));
}

void verify_warm(const kernel *subject) {
    if (spots_suffice(&subject->problem))
        return;
    kernel_problem smaller = shrink(&subject->problem);
    kernel_warm(subject->engine, &smaller, subject->variant->name);
}

autotune_status verify_at_any_size(const kernel *subject, json_t *passed) {
    const kernel_problem *problem = &subject->problem;
    if (problem_is_convolution(problem) || problem->op == KERNEL_MATMUL)
        TRY(verify_spots(subject));
    if (spots_suffice(problem))
        return AUTOTUNE_OK;
    kernel_problem smaller = shrink(problem);
    char name[2 * PROBLEM_NAME_SIZE];
    problem_name(&smaller, name);
    text_append(name, sizeof name, " %s, whole", subject->name);
    if (json_object_get(passed, name))
        return AUTOTUNE_OK;
    kernel small;
    autotune_status status = kernel_open(&small, subject->engine, &smaller, subject->name);
    if (status == AUTOTUNE_ERROR_DEVICE) /* this variant has nothing for that size */
        status = kernel_open(&small, subject->engine, &smaller, DEFAULT_VARIANT);
    TRY(status);
    status = verify_results(&small);
    kernel_close(&small);
    if (status == AUTOTUNE_OK)
        json_object_set_new(passed, name, json_true()); /* or else it runs again */
    return status;
}
