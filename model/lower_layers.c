/* lower_layers.c - the rules for the ops over sequences and images. */
#include "model/lowering.h"

/* An operand of the instruction that was emitted last. */
static int latest(const lowering *l, size_t operand) {
    const program *code = l->out;
    return code->out_of_memory ? NO_SLOT
                               : code->instructions[code->instruction_count - 1].operands[operand];
}

static kernel_problem embedding_problem(const lowering *l, kernel_op op, const graph_node *node) {
    const graph_node *positions = source(l, node, 2);
    kernel_problem problem = over(l, op, node);
    problem.out_type = op == KERNEL_EMBEDDING ? l->type : AUTOTUNE_F32;
    problem.depth = source(l, node, 1)->shape[0];
    problem.flags = positions ? WITH_POSITIONS : 0;
    problem.layer.length = (unsigned)node->shape[0];
    problem.layer.places = positions ? (unsigned)positions->shape[0] : 0;
    return problem;
}

int embedding_forward(lowering *l, const graph_node *node) {
    return EMIT(l->out, embedding_problem(l, KERNEL_EMBEDDING, node), NO_SLOT,
                value_as(l, source(l, node, 0), false), value_as(l, source(l, node, 1), false),
                value_as(l, source(l, node, 2), false));
}

void embedding_backward(lowering *l, const graph_node *node, int gradient) {
    int table = EMIT(l->out, embedding_problem(l, KERNEL_EMBEDDING_BACKWARD, node), NO_SLOT,
                     gradient, NO_SLOT, value_as(l, source(l, node, 0), false));
    int positions = latest(l, 4);
    accumulate(l, source(l, node, 1), table, false);
    if (source(l, node, 2))
        accumulate(l, source(l, node, 2), positions, false);
}

static kernel_problem attention_problem(const lowering *l, kernel_op op, const graph_node *node) {
    kernel_problem problem = over(l, op, node);
    problem.flags = (node->causal ? WITH_CAUSAL : 0U) | (l->how.precision->flags & WITH_TF32);
    problem.layer = (layer_settings){(unsigned)node->shape[0], node->heads};
    return problem;
}

int attention_forward(lowering *l, const graph_node *node) {
    int y = EMIT(l->out, attention_problem(l, KERNEL_ATTENTION, node), NO_SLOT,
                 value_as(l, source(l, node, 0), false));
    slots_of(l, node)->saved = latest(l, 2);
    return y;
}

void attention_backward(lowering *l, const graph_node *node, int gradient) {
    const graph_node *qkv = source(l, node, 0);
    accumulate(l, qkv,
               EMIT(l->out, attention_problem(l, KERNEL_ATTENTION_BACKWARD, node), NO_SLOT,
                    gradient, value_as(l, qkv, false), slots_of(l, node)->value,
                    slots_of(l, node)->saved),
               false);
}

static kernel_problem image_op(const lowering *l, kernel_op op, const graph_node *node) {
    image_geometry image = {(unsigned)l->samples,
                            image_of(l, source(l, node, 0), true),
                            image_of(l, node, true),
                            node->window_height,
                            node->window_width,
                            node->stride,
                            node->padding};
    kernel_problem problem = image_problem(op, l->type, image);
    problem.flags = problem_is_convolution(&problem) ? l->how.precision->flags & ROUNDING_FLAGS : 0;
    return problem;
}

static kernel_problem norm_problem(const lowering *l, const graph_node *node, bool backward) {
    kernel_problem problem =
        node->op == GRAPH_LAYER_NORM
            ? over(l, backward ? KERNEL_LAYER_NORM_BACKWARD : KERNEL_LAYER_NORM, node)
            : image_op(l, backward ? KERNEL_BATCH_NORM_BACKWARD : KERNEL_BATCH_NORM, node);
    problem.layer = (layer_settings){.rate = node->rate, .epsilon = node->epsilon};
    if (node->op == GRAPH_BATCH_NORM && l->goal == PURPOSE_EVALUATE)
        problem.flags = WITH_RUNNING;
    return problem;
}

int norm_forward(lowering *l, const graph_node *node) {
    int operands[MOST_OPERANDS] = {NO_SLOT, value_as(l, source(l, node, 0), node->is_image)};
    operands[NORM_SCALE] = master_copy(l, source(l, node, 1));
    operands[NORM_SHIFT] = master_copy(l, source(l, node, 2));
    operands[NORM_SAVED] = NO_SLOT;
    operands[NORM_RUNNING_MEAN] = master_copy(l, source(l, node, 3));
    operands[NORM_RUNNING_VARIANCE] = master_copy(l, source(l, node, 4));
    int y = program_emit(l->out, norm_problem(l, node, false), operands, MOST_OPERANDS);
    slots_of(l, node)->saved = latest(l, NORM_SAVED);
    return y;
}

void norm_backward(lowering *l, const graph_node *node, int gradient) {
    const graph_node *x = source(l, node, 0);
    int dx = EMIT(l->out, norm_problem(l, node, true), NO_SLOT, gradient, NO_SLOT,
                  value_as(l, x, node->is_image), master_copy(l, source(l, node, 1)),
                  slots_of(l, node)->saved);
    int dscale = latest(l, NORM_DSCALE);
    int dshift = latest(l, NORM_DSHIFT);
    accumulate(l, x, dx, node->is_image);
    accumulate(l, source(l, node, 1), dscale, false);
    accumulate(l, source(l, node, 2), dshift, false);
}

/* With channels last, a window of one pixel is a plain matrix product. */
static bool is_product(const kernel_problem *convolution) {
    const image_geometry *g = &convolution->image;
    return g->window_height * g->window_width == 1 && g->stride == 1 &&
           g->x.block == g->x.channels && g->y.block == g->y.channels;
}

int convolution_forward(lowering *l, const graph_node *node) {
    kernel_problem problem = image_op(l, KERNEL_CONVOLUTION, node);
    if (is_product(&problem))
        return emit_linear(l, node, problem.rows, true);
    problem.flags |= source(l, node, 2) ? WITH_BIAS : 0U;
    int x = value_as(l, source(l, node, 0), true);
    return EMIT(l->out, problem, NO_SLOT, x, value_as(l, source(l, node, 1), false),
                master_copy(l, source(l, node, 2)));
}

void convolution_backward(lowering *l, const graph_node *node, int gradient) {
    const graph_node *x = source(l, node, 0);
    const graph_node *filter = source(l, node, 1);
    kernel_problem problem = image_op(l, KERNEL_CONVOLUTION_FILTER, node);
    if (is_product(&problem)) {
        emit_linear_backward(l, node, problem.rows, true, gradient);
        return;
    }
    if (node->inputs[2] != NO_INPUT) {
        int rows = reorder(l, gradient, problem.image.y, problem.image.y.channels);
        accumulate(l, source(l, node, 2),
                   EMIT(l->out, over(l, KERNEL_COLUMN_SUM, node), NO_SLOT, rows), false);
    }
    accumulate(l, filter, EMIT(l->out, problem, NO_SLOT, gradient, value_as(l, x, true)), false);
    if (x->trained)
        accumulate(l, x,
                   EMIT(l->out, image_op(l, KERNEL_CONVOLUTION_DATA, node), NO_SLOT, gradient,
                        value_as(l, filter, false)),
                   true);
}

int pool_forward(lowering *l, const graph_node *node) {
    kernel_op op = node->op == GRAPH_MAX_POOL ? KERNEL_MAX_POOL : KERNEL_AVERAGE_POOL;
    int y = EMIT(l->out, image_op(l, op, node), NO_SLOT, value_as(l, source(l, node, 0), true));
    slots_of(l, node)->saved = latest(l, 2);
    return y;
}

void pool_backward(lowering *l, const graph_node *node, int gradient) {
    kernel_op op =
        node->op == GRAPH_MAX_POOL ? KERNEL_MAX_POOL_BACKWARD : KERNEL_AVERAGE_POOL_BACKWARD;
    accumulate(l, source(l, node, 0),
               EMIT(l->out, image_op(l, op, node), NO_SLOT, gradient, slots_of(l, node)->saved),
               true);
}
