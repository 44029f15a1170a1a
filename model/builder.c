/* builder.c - the public calls that add nodes to a graph, and the shapes that each allows. */
#include "model/builder.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

graph_node new_node(graph_op op) {
    return (graph_node){.op = op, .inputs = {NO_INPUT, NO_INPUT, NO_INPUT, NO_INPUT, NO_INPUT}};
}

const char *shape_text(const graph_node *node, char text[SHAPE_TEXT_SIZE]) {
    text[0] = '\0';
    for (size_t i = 0; i < node->rank; i++)
        text_append(text, SHAPE_TEXT_SIZE, "%s%zu", i ? ", " : "", node->shape[i]);
    return text;
}

autotune_status set_shape(graph_node *node, size_t rank, const size_t *shape) {
    if (!shape || rank < 1 || rank > MOST_DIMENSIONS)
        return INVALID("a shape needs 1 to %d dimensions", MOST_DIMENSIONS);
    size_t count = 1;
    for (size_t i = 0; i < rank; i++) {
        if (shape[i] == 0 || shape[i] > INT32_MAX || shape[i] > LARGEST_TENSOR / count)
            return INVALID("dimension %zu cannot be %zu", i, shape[i]);
        count *= shape[i];
        node->shape[i] = shape[i];
    }
    node->rank = rank;
    return AUTOTUNE_OK;
}

autotune_status link_input(const autotune_model *model, graph_node *node, size_t slot,
                           autotune_tensor tensor, const char *role, bool parameter,
                           const graph_node **source) {
    if (!model)
        return INVALID("the model is NULL");
    if (tensor < 1 || (size_t)tensor > model->node_count)
        return INVALID("%s (%d) is not a tensor of this model", role, (int)tensor);
    *source = &model->nodes[tensor - 1];
    if ((*source)->op == GRAPH_CROSS_ENTROPY)
        return INVALID("%s is the loss, which feeds nothing", role);
    if (((*source)->op == GRAPH_PARAMETER) != parameter)
        return INVALID("%s must %sbe a parameter", role, parameter ? "" : "not ");
    if ((*source)->op == GRAPH_STATISTIC)
        return INVALID("%s is a running statistic, which feeds only its batch norm", role);
    if (!parameter && ((*source)->op == GRAPH_TOKENS) != (node->op == GRAPH_EMBEDDING))
        return node->op == GRAPH_EMBEDDING
                   ? INVALID("%s must come from autotune_model_tokens()", role)
                   : INVALID("%s is tokens, which only an embedding reads", role);
    node->inputs[slot] = tensor - 1;
    return AUTOTUNE_OK;
}

autotune_tensor finish_node(autotune_model *model, const char *call, const graph_node *node,
                            autotune_status status) {
    if (!model) {
        autotune_set_error("the model is NULL");
        return 0;
    }
    if (status == AUTOTUNE_OK)
        status = graph_append(model, node);
    if (status == AUTOTUNE_OK)
        return (autotune_tensor)model->node_count;
    error_keep(&model->error, FAIL_WITHIN(status, "model '%s', tensor %zu (%s)", model->name,
                                          model->node_count + 1, call));
    return 0;
}

static autotune_tensor add_input(autotune_model *model, graph_op op, size_t rank,
                                 const size_t *shape) {
    graph_node node = new_node(op);
    bool taken = model && model->input != NO_INPUT;
    return finish_node(model, "input", &node,
                       taken ? INVALID("it already has an input") : set_shape(&node, rank, shape));
}

autotune_tensor autotune_model_input(autotune_model *model, size_t rank, const size_t *shape) {
    return add_input(model, GRAPH_INPUT, rank, shape);
}

autotune_tensor autotune_model_tokens(autotune_model *model, size_t length) {
    return add_input(model, GRAPH_TOKENS, 1, &length);
}

static autotune_status describe_parameter(const autotune_model *model, const graph_node *node) {
    if (!node->name || !*node->name)
        return INVALID("it has no name");
    if (model && graph_find_parameter(model, node->name))
        return INVALID("duplicate parameter '%s'", node->name);
    if (node->init < AUTOTUNE_INIT_CONSTANT || node->init > AUTOTUNE_INIT_NORMAL)
        return INVALID("'%s': %d is no autotune_init", node->name, (int)node->init);
    return isfinite(node->scale) ? AUTOTUNE_OK
                                 : INVALID("'%s': its scale is not finite", node->name);
}

graph_node named_node(graph_op op, autotune_init init, double scale) {
    graph_node node = new_node(op);
    node.init = init;
    node.scale = scale;
    return node;
}

static autotune_tensor add_named(autotune_model *model, graph_node *node, size_t rank,
                                 const size_t *shape) {
    autotune_status status = describe_parameter(model, node);
    if (status == AUTOTUNE_OK && set_shape(node, rank, shape) != AUTOTUNE_OK)
        status = FAIL_WITHIN(AUTOTUNE_ERROR_INVALID, "'%s'", node->name);
    return finish_node(model, "parameter", node, status);
}

autotune_tensor autotune_model_parameter(autotune_model *model, const char *name, size_t rank,
                                         const size_t *shape, autotune_init init, double scale) {
    graph_node node = named_node(GRAPH_PARAMETER, init, scale);
    node.name = (char *)name;
    return add_named(model, &node, rank, shape);
}

autotune_status link_bias(const autotune_model *model, graph_node *node, autotune_tensor bias) {
    const graph_node *w = &model->nodes[node->inputs[1]];
    const graph_node *b = NULL;
    char text[SHAPE_TEXT_SIZE];
    if (!bias)
        return AUTOTUNE_OK;
    TRY(link_input(model, node, 2, bias, "bias", true, &b));
    if (b->rank != 1 || b->shape[0] != w->shape[0])
        return INVALID("bias '%s' is [%s], but weight '%s' gives %zu features", b->name,
                       shape_text(b, text), w->name, w->shape[0]);
    return AUTOTUNE_OK;
}

static autotune_status describe_linear(const autotune_model *model, graph_node *node,
                                       autotune_tensor x, autotune_tensor weight,
                                       autotune_tensor bias) {
    const graph_node *in = NULL;
    const graph_node *w = NULL;
    char text[SHAPE_TEXT_SIZE];
    TRY(link_input(model, node, 0, x, "x", false, &in));
    TRY(link_input(model, node, 1, weight, "weight", true, &w));
    if (w->rank != 2 || w->shape[1] != node_columns(in))
        return INVALID("weight '%s' is [%s], but x has %zu features", w->name, shape_text(w, text),
                       node_columns(in));
    TRY(link_bias(model, node, bias));
    size_t shape[MOST_DIMENSIONS];
    memcpy(shape, in->shape, sizeof shape);
    shape[in->rank - 1] = w->shape[0];
    return set_shape(node, in->rank, shape);
}

autotune_tensor autotune_model_linear(autotune_model *model, autotune_tensor x,
                                      autotune_tensor weight, autotune_tensor bias) {
    graph_node node = new_node(GRAPH_LINEAR);
    return finish_node(model, "linear", &node, describe_linear(model, &node, x, weight, bias));
}

autotune_tensor add_layer_part(autotune_model *model, const char *layer, const char *part,
                               graph_node like, size_t rank, const size_t *shape) {
    if (asprintf(&like.name, "%s.%s", layer, part) < 0)
        return finish_node(model, "parameter", NULL, OUT_OF_MEMORY("a name"));
    autotune_tensor tensor = add_named(model, &like, rank, shape);
    free(like.name);
    return tensor;
}

autotune_tensor autotune_model_dense(autotune_model *model, const char *name, autotune_tensor x,
                                     size_t features) {
    graph_node unused = new_node(GRAPH_LINEAR);
    const graph_node *in = NULL;
    autotune_status status = name && *name ? link_input(model, &unused, 0, x, "x", false, &in)
                                           : INVALID("it has no name");
    if (status != AUTOTUNE_OK)
        return finish_node(model, "dense", NULL, status);
    const size_t shape[] = {features, node_columns(in)};
    graph_node like =
        named_node(GRAPH_PARAMETER, AUTOTUNE_INIT_UNIFORM, 1 / sqrt((double)shape[1]));
    autotune_tensor weight = add_layer_part(model, name, "weight", like, 2, shape);
    autotune_tensor bias = weight ? add_layer_part(model, name, "bias", like, 1, shape) : 0;
    return bias ? autotune_model_linear(model, x, weight, bias) : 0;
}

autotune_status describe_map(const autotune_model *model, graph_node *node, autotune_tensor x,
                             const char *role) {
    const graph_node *in = NULL;
    TRY(link_input(model, node, 0, x, role, false, &in));
    node->is_image =
        in->is_image && (node->op == GRAPH_RELU || node->op == GRAPH_GELU || node->op == GRAPH_ADD);
    return set_shape(node, in->rank, in->shape);
}

autotune_tensor autotune_model_relu(autotune_model *model, autotune_tensor x) {
    graph_node node = new_node(GRAPH_RELU);
    return finish_node(model, "relu", &node, describe_map(model, &node, x, "x"));
}

autotune_tensor autotune_model_gelu(autotune_model *model, autotune_tensor x) {
    graph_node node = new_node(GRAPH_GELU);
    return finish_node(model, "gelu", &node, describe_map(model, &node, x, "x"));
}

static autotune_status describe_add(const autotune_model *model, graph_node *node,
                                    autotune_tensor a, autotune_tensor b) {
    const graph_node *other = NULL;
    char left[SHAPE_TEXT_SIZE];
    char right[SHAPE_TEXT_SIZE];
    TRY(describe_map(model, node, a, "a"));
    TRY(link_input(model, node, 1, b, "b", false, &other));
    if (strcmp(shape_text(node, left), shape_text(other, right)) != 0)
        return INVALID("a is [%s], but b is [%s]", left, right);
    node->is_image |= other->is_image;
    return AUTOTUNE_OK;
}

autotune_tensor autotune_model_add(autotune_model *model, autotune_tensor a, autotune_tensor b) {
    graph_node node = new_node(GRAPH_ADD);
    return finish_node(model, "add", &node, describe_add(model, &node, a, b));
}

autotune_tensor autotune_model_dropout(autotune_model *model, autotune_tensor x, double rate) {
    graph_node node = new_node(GRAPH_DROPOUT);
    autotune_status status = describe_map(model, &node, x, "x");
    if (status == AUTOTUNE_OK && !(rate >= 0 && rate <= 0.999))
        status = INVALID("the rate is %g; it must be from 0 to 0.999", rate);
    if (status == AUTOTUNE_OK && rate == 0)
        return x;
    node.rate = status == AUTOTUNE_OK ? (float)rate : 0;
    return finish_node(model, "dropout", &node, status);
}

autotune_tensor autotune_model_flatten(autotune_model *model, autotune_tensor x) {
    graph_node node = new_node(GRAPH_FLATTEN);
    autotune_status status = describe_map(model, &node, x, "x");
    if (status == AUTOTUNE_OK)
        status = set_shape(&node, 1, (size_t[]){node_elements(&node)});
    return finish_node(model, "flatten", &node, status);
}

static autotune_status describe_loss(const autotune_model *model, graph_node *node,
                                     autotune_tensor logits) {
    const graph_node *in = NULL;
    TRY(link_input(model, node, 0, logits, "logits", false, &in));
    if (model->loss != NO_INPUT)
        return INVALID("it already has a loss");
    return node_columns(in) > 1 ? AUTOTUNE_OK : INVALID("the logits need two classes or more");
}

autotune_tensor autotune_model_cross_entropy(autotune_model *model, autotune_tensor logits) {
    graph_node node = new_node(GRAPH_CROSS_ENTROPY);
    return finish_node(model, "cross_entropy", &node, describe_loss(model, &node, logits));
}
