/* lowering.h - what the rules that turn a graph's nodes into kernel calls share. */
#ifndef MODEL_LOWERING_H
#define MODEL_LOWERING_H

#include "model/program.h"

typedef struct node_slots {
    int value, gradient; /* in the node's own order */
    int reordered;       /* the value in the other order, once something has asked for it */
    int saved;           /* what its backward op needs besides */
} node_slots;

typedef struct lowering {
    program *out;
    const autotune_model *graph;
    recipe how;
    purpose goal;
    autotune_type type;
    size_t samples;
    node_slots *slots;
    int labels, control;
    const graph_node *chunked; /* the last layer, if the loss lowers it; else NULL */
} lowering;

typedef int forward_rule(lowering *l, const graph_node *node);
typedef void backward_rule(lowering *l, const graph_node *node, int gradient);

static inline const graph_node *source(const lowering *l, const graph_node *node, size_t input) {
    return node->inputs[input] == NO_INPUT ? NULL : &l->graph->nodes[node->inputs[input]];
}

static inline node_slots *slots_of(const lowering *l, const graph_node *node) {
    return &l->slots[node - l->graph->nodes];
}

/* An elementwise op over a tensor in the shape of `like`. Parameters' gradients are always fp32. */
kernel_problem over(const lowering *l, kernel_op op, const graph_node *like);

/* A node's shape as an image: in the layout knob's order, or else in the plain one. */
image_shape image_of(const lowering *l, const graph_node *node, bool as_image);

/* A node's value in one of those two orders. NULL has NO_SLOT. */
int value_as(lowering *l, const graph_node *node, bool as_image);
/* A parameter or a statistic, in fp32. */
int master_copy(const lowering *l, const graph_node *node);

int reorder(lowering *l, int slot_index, image_shape from, unsigned block);

/* Adds to a node's gradient one that is in either order. */
void accumulate(lowering *l, const graph_node *node, int gradient, bool as_image);

/* A product with the node's weight and bias, over `rows` rows of x; and its gradients. */
int emit_linear(lowering *l, const graph_node *node, size_t rows, bool as_image);
void emit_linear_backward(lowering *l, const graph_node *node, size_t rows, bool as_image,
                          int gradient);

/* lower_loss.c */
forward_rule loss_forward;
backward_rule loss_backward;

/* lower_layers.c */
forward_rule embedding_forward, attention_forward, norm_forward, convolution_forward, pool_forward;
backward_rule embedding_backward, attention_backward, norm_backward, convolution_backward,
    pool_backward;

#endif
