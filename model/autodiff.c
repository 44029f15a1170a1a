/* autodiff.c - a graph to kernel calls: forward in order, then reverse-mode gradients. */
#include "model/lowering.h"

#include "base/element.h"

#include <stdlib.h>

/* In the node's own order. */
static int input_value(lowering *l, const graph_node *node, size_t input) {
    return value_as(l, source(l, node, input), node->is_image);
}

static void pass_back(lowering *l, const graph_node *node, size_t input, int gradient) {
    accumulate(l, source(l, node, input), gradient, node->is_image);
}

static int input_forward(lowering *l, const graph_node *node) {
    int given = program_add_slot(l->out, HOME_INPUT, 0);
    kernel_problem cast = over(l, KERNEL_CAST, node);
    cast.type = AUTOTUNE_F32;
    return l->type == AUTOTUNE_F32 || node->op == GRAPH_TOKENS ? given
                                                               : EMIT(l->out, cast, NO_SLOT, given);
}

static int parameter_forward(lowering *l, const graph_node *node) {
    if (node->op == GRAPH_STATISTIC || !reads_cast_copy(l->how, node))
        return master_copy(l, node);
    return program_add_slot(l->out, HOME_CAST_WEIGHTS, node->offset * element_size(l->type));
}

/* Whatever makes a result writes it straight to its home, unless it is one of several to average.
 */
static void deliver(lowering *l, int result, size_t count, home where, size_t offset) {
    kernel_problem blend = {KERNEL_BLEND, AUTOTUNE_F32, AUTOTUNE_F32, 1, count, .flags = 0};
    if (l->goal == PURPOSE_ACCUMULATE)
        EMIT(l->out, blend, program_add_slot(l->out, where, offset), result, l->control);
    else if (!l->out->out_of_memory)
        l->out->slots[result] = (slot){where, offset, 0};
}

static void parameter_backward(lowering *l, const graph_node *node, int gradient) {
    deliver(l, gradient, node_elements(node), HOME_GRADIENTS, node->offset * sizeof(float));
}

static int linear_forward(lowering *l, const graph_node *node) {
    return emit_linear(l, node, over(l, KERNEL_MATMUL, node).rows, false);
}

static void linear_backward(lowering *l, const graph_node *node, int gradient) {
    emit_linear_backward(l, node, over(l, KERNEL_MATMUL, node).rows, false, gradient);
}

static int relu_forward(lowering *l, const graph_node *node) {
    return EMIT(l->out, over(l, KERNEL_RELU, node), NO_SLOT, input_value(l, node, 0));
}

/* From the output, so that the input need not be kept and the ReLU can fuse into its producer. */
static void relu_backward(lowering *l, const graph_node *node, int gradient) {
    pass_back(l, node, 0,
              EMIT(l->out, over(l, KERNEL_RELU_BACKWARD, node), NO_SLOT, gradient,
                   slots_of(l, node)->value));
}

static int gelu_forward(lowering *l, const graph_node *node) {
    return EMIT(l->out, over(l, KERNEL_GELU, node), NO_SLOT, input_value(l, node, 0));
}

static void gelu_backward(lowering *l, const graph_node *node, int gradient) {
    pass_back(l, node, 0,
              EMIT(l->out, over(l, KERNEL_GELU_BACKWARD, node), NO_SLOT, gradient,
                   input_value(l, node, 0)));
}

static int add_forward(lowering *l, const graph_node *node) {
    int a = input_value(l, node, 0);
    return EMIT(l->out, over(l, KERNEL_ADD, node), NO_SLOT, a, input_value(l, node, 1));
}

static void add_backward(lowering *l, const graph_node *node, int gradient) {
    pass_back(l, node, 0, gradient);
    pass_back(l, node, 1, gradient);
}

static int flatten_forward(lowering *l, const graph_node *node) {
    return input_value(l, node, 0);
}

static void flatten_backward(lowering *l, const graph_node *node, int gradient) {
    pass_back(l, node, 0, gradient);
}

/* In the plain order, so that the layout does not change the mask. */
static int drop(lowering *l, const graph_node *node, int values) {
    kernel_problem problem = over(l, KERNEL_DROPOUT, node);
    problem.layer =
        (layer_settings){.stream = (unsigned)(node - l->graph->nodes), .rate = node->rate};
    return l->goal == PURPOSE_EVALUATE ? values
                                       : EMIT(l->out, problem, NO_SLOT, values, l->control);
}

static int dropout_forward(lowering *l, const graph_node *node) {
    return drop(l, node, input_value(l, node, 0));
}

static void dropout_backward(lowering *l, const graph_node *node, int gradient) {
    pass_back(l, node, 0, drop(l, node, gradient));
}

static const struct {
    forward_rule *forward;
    backward_rule *backward;
} rules[GRAPH_OPS] = {
    [GRAPH_INPUT] = {input_forward, NULL},
    [GRAPH_TOKENS] = {input_forward, NULL},
    [GRAPH_PARAMETER] = {parameter_forward, parameter_backward},
    [GRAPH_STATISTIC] = {parameter_forward, NULL},
    [GRAPH_LINEAR] = {linear_forward, linear_backward},
    [GRAPH_RELU] = {relu_forward, relu_backward},
    [GRAPH_GELU] = {gelu_forward, gelu_backward},
    [GRAPH_ADD] = {add_forward, add_backward},
    [GRAPH_DROPOUT] = {dropout_forward, dropout_backward},
    [GRAPH_FLATTEN] = {flatten_forward, flatten_backward},
    [GRAPH_EMBEDDING] = {embedding_forward, embedding_backward},
    [GRAPH_LAYER_NORM] = {norm_forward, norm_backward},
    [GRAPH_ATTENTION] = {attention_forward, attention_backward},
    [GRAPH_CONVOLUTION] = {convolution_forward, convolution_backward},
    [GRAPH_BATCH_NORM] = {norm_forward, norm_backward},
    [GRAPH_MAX_POOL] = {pool_forward, pool_backward},
    [GRAPH_AVERAGE_POOL] = {pool_forward, pool_backward},
    [GRAPH_CROSS_ENTROPY] = {loss_forward, loss_backward},
};

void lower_graph(program *self, const autotune_model *graph, recipe how, purpose goal,
                 size_t samples) {
    lowering l = {self,
                  graph,
                  how,
                  goal,
                  how.precision->type,
                  samples,
                  calloc(graph->node_count, sizeof(node_slots))};
    if (!l.slots) {
        self->out_of_memory = true;
        return;
    }
    if (goal != PURPOSE_EVALUATE && can_chunk_loss(graph, samples, how.loss_chunk))
        l.chunked = graph_logits(graph);
    l.labels = program_add_slot(self, HOME_LABELS, 0);
    l.control = program_add_slot(self, HOME_CONTROL, 0);
    for (size_t n = 0; n < graph->node_count; n++) {
        const graph_node *node = &graph->nodes[n];
        l.slots[n] = (node_slots){NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT};
        if (node->live && node != l.chunked)
            l.slots[n].value = rules[node->op].forward(&l, node);
    }
    if (goal == PURPOSE_EVALUATE)
        self->logits = value_as(&l, graph_logits(graph), false);
    for (size_t n = graph->node_count;
         goal != PURPOSE_EVALUATE && !self->out_of_memory && n-- > 0;) {
        const graph_node *node = &graph->nodes[n];
        if (node->live && node->trained && node != l.chunked)
            rules[node->op].backward(&l, node, l.slots[n].gradient);
    }
    deliver(&l, l.slots[graph->loss].value, 1, HOME_LOSS, 0);
    free(l.slots);
}
