#include "model/graph.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

enum { PARAMETER_ALIGNMENT = 128 }; /* elements: 256 bytes in a 16-bit copy, as GPUs like */

autotune_model *autotune_model_new(const char *name) {
    autotune_model *model = calloc(1, sizeof *model);
    char *copy = strdup(name && *name ? name : "model");
    if (!model || !copy) {
        free(model);
        free(copy);
        autotune_set_error("out of memory for a model");
        return NULL;
    }
    model->name = copy;
    model->input = model->loss = NO_INPUT;
    return model;
}

void autotune_model_free(autotune_model *model) {
    if (!model)
        return;
    for (size_t i = 0; i < model->node_count; i++)
        free(model->nodes[i].name);
    free(model->nodes);
    free(model->name);
    free(model);
}

size_t node_elements(const graph_node *node) {
    size_t count = 1;
    for (size_t i = 0; i < node->rank; i++)
        count *= node->shape[i];
    return count;
}

size_t node_columns(const graph_node *node) {
    return node->rank ? node->shape[node->rank - 1] : 1;
}

autotune_status graph_append(autotune_model *model, const graph_node *node) {
    char *name = node->name ? strdup(node->name) : NULL;
    graph_node *slot = name || !node->name ? ARRAY_PUSH(model->nodes, model->node_count) : NULL;
    if (!slot) {
        free(name);
        return OUT_OF_MEMORY("a model");
    }
    *slot = *node;
    slot->name = name;
    if (node->op == GRAPH_INPUT)
        model->input = (int)model->node_count - 1;
    if (node->op == GRAPH_CROSS_ENTROPY)
        model->loss = (int)model->node_count - 1;
    return AUTOTUNE_OK;
}

static void mark_dependencies(autotune_model *model) {
    graph_node *nodes = model->nodes;
    nodes[model->loss].live = true;
    for (size_t n = model->node_count; n-- > 0;)
        for (size_t i = 0; i < MOST_INPUTS && nodes[n].inputs[i] != NO_INPUT; i++)
            nodes[nodes[n].inputs[i]].live |= nodes[n].live;
    for (size_t n = 0; n < model->node_count; n++) {
        nodes[n].trained = nodes[n].op == GRAPH_PARAMETER;
        for (size_t i = 0; i < MOST_INPUTS && nodes[n].inputs[i] != NO_INPUT; i++)
            nodes[n].trained |= nodes[nodes[n].inputs[i]].trained;
    }
}

static autotune_status fill_sealed(autotune_model *sealed, const autotune_model *model) {
    for (size_t n = 0; n < model->node_count; n++)
        TRY(graph_append(sealed, &model->nodes[n]));
    if (sealed->loss == NO_INPUT)
        return INVALID("it has no loss; end it with autotune_model_cross_entropy()");
    mark_dependencies(sealed);
    for (graph_node *node = sealed->nodes; node < sealed->nodes + sealed->node_count; node++) {
        if (node->op != GRAPH_PARAMETER)
            continue;
        if (!node->live)
            return INVALID("the loss does not depend on parameter '%s'", node->name);
        node->offset = sealed->weights_count;
        sealed->weights_count += round_up(node_elements(node), PARAMETER_ALIGNMENT);
        if (sealed->weights_count > LARGEST_TENSOR)
            return INVALID("it has too many parameters");
    }
    return sealed->weights_count ? AUTOTUNE_OK : INVALID("it has no parameters to train");
}

autotune_status graph_seal(const autotune_model *model, autotune_model **sealed) {
    *sealed = NULL;
    if (!model)
        return INVALID("the model is NULL");
    TRY(error_raise(&model->error));
    *sealed = autotune_model_new(model->name);
    autotune_status status = *sealed ? fill_sealed(*sealed, model) : AUTOTUNE_ERROR_MEMORY;
    if (status == AUTOTUNE_OK)
        return status;
    autotune_model_free(*sealed);
    *sealed = NULL;
    return FAIL_WITHIN(status, "model '%s'", model->name);
}

const graph_node *graph_logits(const autotune_model *model) {
    return &model->nodes[model->nodes[model->loss].inputs[0]];
}

const graph_node *graph_find_parameter(const autotune_model *model, const char *name) {
    for (size_t n = 0; n < model->node_count; n++)
        if (model->nodes[n].name && strcmp(model->nodes[n].name, name) == 0)
            return &model->nodes[n];
    return NULL;
}

void graph_hash(const autotune_model *model, char text[HASH_TEXT_SIZE]) {
    hash sum = {0};
    for (const graph_node *node = model->nodes; node < model->nodes + model->node_count; node++) {
        hash_number(&sum, node->op);
        hash_number(&sum, node->rank);
        for (size_t i = 0; i < node->rank; i++)
            hash_number(&sum, node->shape[i]);
        for (size_t i = 0; i < MOST_INPUTS; i++)
            hash_number(&sum, (uint64_t)node->inputs[i]);
    }
    hash_format(&sum, text);
}
