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

size_t node_own_elements(const graph_node *node) {
    return node_elements(node) / node->shape[0] * (node->shape[0] - node->spare_rows);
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
    if (node->op == GRAPH_INPUT || node->op == GRAPH_TOKENS)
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

static void note_sizes(autotune_model *model) {
    model->classes = node_columns(graph_logits(model));
    for (const graph_node *node = model->nodes; node < model->nodes + model->node_count; node++) {
        model->has_images |= node->live && node->is_image;
        if (node->op != GRAPH_EMBEDDING || !node->live)
            continue;
        size_t rows = model->nodes[node->inputs[1]].shape[0];
        model->vocabulary = model->vocabulary ? size_min(model->vocabulary, rows) : rows;
    }
}

/* Whether only `last` and embeddings read a node. */
static bool may_gain_rows(const autotune_model *model, int index, const graph_node *last) {
    for (const graph_node *node = model->nodes; node < model->nodes + model->node_count; node++)
        for (size_t i = 0; index != NO_INPUT && i < MOST_INPUTS; i++)
            if (node->inputs[i] == index && node->live && node != last &&
                !(node->op == GRAPH_EMBEDDING && i == 1))
                return false;
    return true;
}

/* Tensor cores need rows of whole vectors, which GPT-2's 50,257 classes are not. */
static void pad_classes(autotune_model *model) {
    enum { VECTOR = 8, TILE = 64 };
    graph_node *logits = &model->nodes[model->nodes[model->loss].inputs[0]];
    if (logits->op != GRAPH_LINEAR || model->classes < TILE || model->classes % VECTOR == 0 ||
        !may_gain_rows(model, logits->inputs[1], logits) ||
        !may_gain_rows(model, logits->inputs[2], logits))
        return;
    size_t padded = logits->shape[logits->rank - 1] = round_up(model->classes, TILE);
    for (size_t i = 1; i <= 2 && logits->inputs[i] != NO_INPUT; i++) {
        model->nodes[logits->inputs[i]].shape[0] = padded;
        model->nodes[logits->inputs[i]].spare_rows = padded - model->classes;
    }
}

static autotune_status fill_sealed(autotune_model *sealed, const autotune_model *model) {
    for (size_t n = 0; n < model->node_count; n++)
        TRY(graph_append(sealed, &model->nodes[n]));
    if (sealed->loss == NO_INPUT)
        return INVALID("it has no loss; end it with autotune_model_cross_entropy()");
    mark_dependencies(sealed);
    note_sizes(sealed);
    pad_classes(sealed);
    for (graph_node *node = sealed->nodes; node < sealed->nodes + sealed->node_count; node++) {
        if (!node->name)
            continue;
        if (!node->live)
            return INVALID("the loss does not depend on parameter '%s'", node->name);
        size_t *total =
            node->op == GRAPH_PARAMETER ? &sealed->weights_count : &sealed->statistics_count;
        node->offset = *total;
        *total += round_up(node_elements(node), PARAMETER_ALIGNMENT);
        if (*total > LARGEST_TENSOR)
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
        const unsigned settings[] = {node->window_height, node->window_width, node->stride,
                                     node->padding,       node->heads,        node->causal};
        hash_bytes(&sum, settings, sizeof settings);
    }
    hash_format(&sum, text);
}
