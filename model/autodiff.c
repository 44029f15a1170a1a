/* autodiff.c - a graph to kernel calls: forward in order, then reverse-mode gradients. */
#include "model/program.h"

#include "base/element.h"

#include <stdlib.h>

typedef struct node_slots {
    int value, gradient;
} node_slots;

typedef struct lowering {
    program *out;
    const autotune_model *graph;
    recipe how;
    autotune_type type;
    size_t samples;
    node_slots *slots;
    int labels;
} lowering;

static const graph_node *source(const lowering *l, const graph_node *node, size_t input) {
    return &l->graph->nodes[node->inputs[input]];
}

static int value_of(const lowering *l, const graph_node *node) {
    return l->slots[node - l->graph->nodes].value;
}

static int input_value(const lowering *l, const graph_node *node, size_t input) {
    return node->inputs[input] == NO_INPUT ? NO_SLOT : l->slots[node->inputs[input]].value;
}

/* An op over a tensor in the shape of `like`. Parameters' gradients are always fp32. */
static kernel_problem over(const lowering *l, kernel_op op, const graph_node *like) {
    bool parameter = like->op == GRAPH_PARAMETER;
    autotune_type type = parameter ? AUTOTUNE_F32 : l->type;
    size_t columns = node_columns(like);
    size_t rows = (parameter ? 1 : l->samples) * node_elements(like) / columns;
    return (kernel_problem){op, type, type, rows, columns, .flags = 0};
}

static kernel_problem product(const lowering *l, const graph_node *like, size_t depth,
                              unsigned flags) {
    kernel_problem problem = over(l, KERNEL_MATMUL, like);
    problem.type = l->type;
    problem.depth = depth;
    problem.flags = flags | (l->how.precision->flags & WITH_TF32);
    return problem;
}

/* A node that is used several times gets the sum of its gradients. */
static void accumulate(lowering *l, const graph_node *node, int gradient) {
    int *total = &l->slots[node - l->graph->nodes].gradient;
    *total = *total == NO_SLOT ? gradient
                               : EMIT(l->out, over(l, KERNEL_ADD, node), NO_SLOT, *total, gradient);
}

static int input_forward(lowering *l, const graph_node *node) {
    int given = program_add_slot(l->out, HOME_INPUT, 0);
    kernel_problem cast = over(l, KERNEL_CAST, node);
    cast.type = AUTOTUNE_F32;
    return l->type == AUTOTUNE_F32 ? given : EMIT(l->out, cast, NO_SLOT, given);
}

/* Biases stay fp32 unless the back end's products want them in their own type. */
bool reads_cast_copy(recipe how, const graph_node *parameter) {
    return how.precision->type != AUTOTUNE_F32 &&
           (parameter->rank > 1 || how.optional_flags & WITH_NARROW_BIAS);
}

static int parameter_forward(lowering *l, const graph_node *node) {
    if (!reads_cast_copy(l->how, node))
        return program_add_slot(l->out, HOME_WEIGHTS, node->offset * sizeof(float));
    return program_add_slot(l->out, HOME_CAST_WEIGHTS, node->offset * element_size(l->type));
}

/* Whatever makes the final sum writes it straight to where the optimizer reads. */
static void parameter_backward(lowering *l, const graph_node *node, int gradient) {
    l->out->slots[gradient] = (slot){HOME_GRADIENTS, node->offset * sizeof(float), 0};
}

static int linear_forward(lowering *l, const graph_node *node) {
    unsigned flags = WITH_B_TRANSPOSED;
    if (node->inputs[2] != NO_INPUT)
        flags |= WITH_BIAS | (reads_cast_copy(l->how, source(l, node, 2)) ? WITH_NARROW_BIAS : 0U);
    return EMIT(l->out, product(l, node, node_columns(source(l, node, 0)), flags), NO_SLOT,
                input_value(l, node, 0), input_value(l, node, 1), input_value(l, node, 2));
}

static void linear_backward(lowering *l, const graph_node *node, int gradient) {
    const graph_node *x = source(l, node, 0);
    const graph_node *weight = source(l, node, 1);
    kernel_problem sum = over(l, KERNEL_COLUMN_SUM, node);
    if (node->inputs[2] != NO_INPUT)
        accumulate(l, source(l, node, 2), EMIT(l->out, sum, NO_SLOT, gradient));
    accumulate(l, weight,
               EMIT(l->out, product(l, weight, sum.rows, WITH_A_TRANSPOSED), NO_SLOT, gradient,
                    value_of(l, x)));
    if (x->trained)
        accumulate(
            l, x,
            EMIT(l->out, product(l, x, sum.columns, 0), NO_SLOT, gradient, value_of(l, weight)));
}

static int relu_forward(lowering *l, const graph_node *node) {
    return EMIT(l->out, over(l, KERNEL_RELU, node), NO_SLOT, input_value(l, node, 0));
}

/* From the output, so that the input need not be kept and the ReLU can fuse into its producer. */
static void relu_backward(lowering *l, const graph_node *node, int gradient) {
    accumulate(
        l, source(l, node, 0),
        EMIT(l->out, over(l, KERNEL_RELU_BACKWARD, node), NO_SLOT, gradient, value_of(l, node)));
}

static int gelu_forward(lowering *l, const graph_node *node) {
    return EMIT(l->out, over(l, KERNEL_GELU, node), NO_SLOT, input_value(l, node, 0));
}

static void gelu_backward(lowering *l, const graph_node *node, int gradient) {
    accumulate(l, source(l, node, 0),
               EMIT(l->out, over(l, KERNEL_GELU_BACKWARD, node), NO_SLOT, gradient,
                    input_value(l, node, 0)));
}

static int add_forward(lowering *l, const graph_node *node) {
    return EMIT(l->out, over(l, KERNEL_ADD, node), NO_SLOT, input_value(l, node, 0),
                input_value(l, node, 1));
}

static void add_backward(lowering *l, const graph_node *node, int gradient) {
    for (size_t i = 0; i < 2; i++)
        if (source(l, node, i)->trained)
            accumulate(l, source(l, node, i), gradient);
}

static int loss_forward(lowering *l, const graph_node *node) {
    return EMIT(l->out, over(l, KERNEL_CROSS_ENTROPY, source(l, node, 0)),
                program_add_slot(l->out, HOME_LOSS, 0), input_value(l, node, 0), l->labels);
}

static void loss_backward(lowering *l, const graph_node *node, int gradient) {
    (void)gradient; /* it is 1, or the loss scale */
    kernel_problem backward = over(l, KERNEL_CROSS_ENTROPY_BACKWARD, source(l, node, 0));
    backward.flags = l->how.precision->flags & WITH_LOSS_SCALE;
    accumulate(l, source(l, node, 0),
               EMIT(l->out, backward, NO_SLOT, input_value(l, node, 0), l->labels, NO_SLOT,
                    program_add_slot(l->out, HOME_CONTROL, 0)));
}

static const struct {
    int (*forward)(lowering *l, const graph_node *node);
    void (*backward)(lowering *l, const graph_node *node, int gradient);
} rules[GRAPH_OPS] = {
    [GRAPH_INPUT] = {input_forward, NULL},
    [GRAPH_PARAMETER] = {parameter_forward, parameter_backward},
    [GRAPH_LINEAR] = {linear_forward, linear_backward},
    [GRAPH_RELU] = {relu_forward, relu_backward},
    [GRAPH_GELU] = {gelu_forward, gelu_backward},
    [GRAPH_ADD] = {add_forward, add_backward},
    [GRAPH_CROSS_ENTROPY] = {loss_forward, loss_backward},
};

void lower_graph(program *self, const autotune_model *graph, recipe how, bool training,
                 size_t samples) {
    lowering l = {self,
                  graph,
                  how,
                  how.precision->type,
                  samples,
                  calloc(graph->node_count, sizeof(node_slots)),
                  program_add_slot(self, HOME_LABELS, 0)};
    if (!l.slots) {
        self->out_of_memory = true;
        return;
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        const graph_node *node = &graph->nodes[n];
        l.slots[n] =
            (node_slots){node->live ? rules[node->op].forward(&l, node) : NO_SLOT, NO_SLOT};
    }
    if (!training)
        self->logits = value_of(&l, graph_logits(graph));
    for (size_t n = graph->node_count; training && !self->out_of_memory && n-- > 0;) {
        const graph_node *node = &graph->nodes[n];
        if (node->live && node->trained)
            rules[node->op].backward(&l, node, l.slots[n].gradient);
    }
    free(l.slots);
}
