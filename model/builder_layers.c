/* builder_layers.c - the public calls for the ops over sequences and images. */
#include "model/builder.h"

#include "base/array.h"

/* Where a max pool's choice lies must fit a bf16 exactly. */
enum { LARGEST_MAX_WINDOW = 16, LARGEST_STEP = 1 << 16 };

static autotune_status describe_embedding(const autotune_model *model, graph_node *node,
                                          autotune_tensor tokens, autotune_tensor table,
                                          autotune_tensor positions) {
    const graph_node *in = NULL;
    const graph_node *rows = NULL;
    const graph_node *places = NULL;
    char text[SHAPE_TEXT_SIZE];
    TRY(link_input(model, node, 0, tokens, "tokens", false, &in));
    TRY(link_input(model, node, 1, table, "table", true, &rows));
    if (rows->rank != 2)
        return INVALID("table '%s' is [%s], not [tokens, features]", rows->name,
                       shape_text(rows, text));
    if (positions)
        TRY(link_input(model, node, 2, positions, "positions", true, &places));
    if (places && (places->rank != 2 || places->shape[0] < in->shape[0] ||
                   places->shape[1] != rows->shape[1]))
        return INVALID("positions '%s' is [%s], not [%zu or more, %zu]", places->name,
                       shape_text(places, text), in->shape[0], rows->shape[1]);
    return set_shape(node, 2, (size_t[]){in->shape[0], rows->shape[1]});
}

autotune_tensor autotune_model_embedding(autotune_model *model, autotune_tensor tokens,
                                         autotune_tensor table, autotune_tensor positions) {
    graph_node node = new_node(GRAPH_EMBEDDING);
    return finish_node(model, "embedding", &node,
                       describe_embedding(model, &node, tokens, table, positions));
}

static autotune_status describe_attention(const autotune_model *model, graph_node *node,
                                          autotune_tensor qkv, size_t heads) {
    char text[SHAPE_TEXT_SIZE];
    TRY(describe_map(model, node, qkv, "qkv"));
    if (node->rank != 2 || node->shape[1] % 3 != 0)
        return INVALID("qkv is [%s], not [tokens, 3 * features]", shape_text(node, text));
    node->shape[1] /= 3;
    if (heads == 0 || node->shape[1] % heads != 0)
        return INVALID("%zu features cannot be shared among %zu heads", node->shape[1], heads);
    node->heads = (unsigned)heads;
    return AUTOTUNE_OK;
}

autotune_tensor autotune_model_attention(autotune_model *model, autotune_tensor qkv, size_t heads,
                                         int causal) {
    graph_node node = new_node(GRAPH_ATTENTION);
    node.causal = causal;
    return finish_node(model, "attention", &node, describe_attention(model, &node, qkv, heads));
}

static autotune_status describe_norm(const autotune_model *model, graph_node *node,
                                     const char *name, autotune_tensor x, double epsilon,
                                     double momentum) {
    char text[SHAPE_TEXT_SIZE];
    if (!name || !*name)
        return INVALID("it has no name");
    TRY(describe_map(model, node, x, "x"));
    if (node->op == GRAPH_BATCH_NORM && node->rank != 1 && node->rank != 3)
        return INVALID("x is [%s], which is neither an image nor a vector", shape_text(node, text));
    if (!(epsilon >= 0 && epsilon <= 1 && momentum >= 0 && momentum <= 1))
        return INVALID("epsilon and momentum must be from 0 to 1");
    node->is_image = node->op == GRAPH_BATCH_NORM && node->rank == 3;
    node->epsilon = epsilon > 0 ? (float)epsilon : 1e-5F;
    node->rate = momentum > 0 ? (float)momentum : 0.1F;
    return AUTOTUNE_OK;
}

static autotune_tensor add_norm(autotune_model *model, graph_op op, const char *name,
                                autotune_tensor x, double epsilon, double momentum) {
    static const struct {
        const char *name;
        graph_op op;
        double value;
    } parts[] = {{"weight", GRAPH_PARAMETER, 1},
                 {"bias", GRAPH_PARAMETER, 0},
                 {"running_mean", GRAPH_STATISTIC, 0},
                 {"running_var", GRAPH_STATISTIC, 1}};
    bool by_row = op == GRAPH_LAYER_NORM;
    graph_node node = new_node(op);
    autotune_status status = describe_norm(model, &node, name, x, epsilon, momentum);
    size_t features = by_row ? node_columns(&node) : node.shape[0];
    for (size_t i = 0; status == AUTOTUNE_OK && i < (by_row ? 2 : COUNT_OF(parts)); i++) {
        graph_node like = named_node(parts[i].op, AUTOTUNE_INIT_CONSTANT, parts[i].value);
        node.inputs[i + 1] = add_layer_part(model, name, parts[i].name, like, 1, &features) - 1;
        if (node.inputs[i + 1] == NO_INPUT)
            return 0;
    }
    return finish_node(model, by_row ? "layer_norm" : "batch_norm", &node, status);
}

autotune_tensor autotune_model_layer_norm(autotune_model *model, const char *name,
                                          autotune_tensor x, double epsilon) {
    return add_norm(model, GRAPH_LAYER_NORM, name, x, epsilon, 0);
}

autotune_tensor autotune_model_batch_norm(autotune_model *model, const char *name,
                                          autotune_tensor x, double epsilon, double momentum) {
    return add_norm(model, GRAPH_BATCH_NORM, name, x, epsilon, momentum);
}

static autotune_status describe_image(const autotune_model *model, graph_node *node,
                                      autotune_tensor x) {
    char text[SHAPE_TEXT_SIZE];
    TRY(describe_map(model, node, x, "x"));
    node->is_image = true;
    return node->rank == 3
               ? AUTOTUNE_OK
               : INVALID("x is [%s], not [channels, height, width]", shape_text(node, text));
}

/* From x's shape to y's. */
static autotune_status slide(graph_node *node, size_t channels, size_t height, size_t width,
                             size_t stride, size_t padding) {
    if (stride == 0 || stride > LARGEST_STEP)
        return INVALID("the stride cannot be %zu", stride);
    if (padding >= size_max(height, width) || padding > LARGEST_STEP)
        return INVALID("a padding of %zu is too wide for a window of %zux%zu", padding, height,
                       width);
    if (height > node->shape[1] + 2 * padding || width > node->shape[2] + 2 * padding)
        return INVALID("a window of %zux%zu does not fit an image of %zux%zu", height, width,
                       node->shape[1], node->shape[2]);
    node->window_height = (unsigned)height;
    node->window_width = (unsigned)width;
    node->stride = (unsigned)stride;
    node->padding = (unsigned)padding;
    return set_shape(node, 3,
                     (size_t[]){channels, (node->shape[1] + 2 * padding - height) / stride + 1,
                                (node->shape[2] + 2 * padding - width) / stride + 1});
}

static autotune_status describe_convolution(const autotune_model *model, graph_node *node,
                                            autotune_tensor weight, size_t stride, size_t padding) {
    const graph_node *w = NULL;
    char text[SHAPE_TEXT_SIZE];
    TRY(link_input(model, node, 1, weight, "weight", true, &w));
    if (w->rank != 4 || w->shape[1] != node->shape[0])
        return INVALID("weight '%s' is [%s], not [out, %zu, height, width]", w->name,
                       shape_text(w, text), node->shape[0]);
    return slide(node, w->shape[0], w->shape[2], w->shape[3], stride, padding);
}

autotune_tensor autotune_model_convolution(autotune_model *model, autotune_tensor x,
                                           autotune_tensor weight, autotune_tensor bias,
                                           size_t stride, size_t padding) {
    graph_node node = new_node(GRAPH_CONVOLUTION);
    autotune_status status = describe_image(model, &node, x);
    if (status == AUTOTUNE_OK)
        status = describe_convolution(model, &node, weight, stride, padding);
    if (status == AUTOTUNE_OK)
        status = link_bias(model, &node, bias);
    return finish_node(model, "convolution", &node, status);
}

static autotune_status describe_pool(const autotune_model *model, graph_node *node,
                                     autotune_tensor x, size_t window, size_t stride,
                                     size_t padding) {
    TRY(describe_image(model, node, x));
    if (node->op == GRAPH_AVERAGE_POOL && window == 0)
        return slide(node, node->shape[0], node->shape[1], node->shape[2], 1, 0);
    if (node->op == GRAPH_MAX_POOL && (window == 0 || window > LARGEST_MAX_WINDOW))
        return INVALID("the window is %zu; it must be from 1 to %d", window, LARGEST_MAX_WINDOW);
    return slide(node, node->shape[0], window, window, stride, padding);
}

autotune_tensor autotune_model_max_pool(autotune_model *model, autotune_tensor x, size_t window,
                                        size_t stride, size_t padding) {
    graph_node node = new_node(GRAPH_MAX_POOL);
    return finish_node(model, "max_pool", &node,
                       describe_pool(model, &node, x, window, stride, padding));
}

autotune_tensor autotune_model_average_pool(autotune_model *model, autotune_tensor x, size_t window,
                                            size_t stride, size_t padding) {
    graph_node node = new_node(GRAPH_AVERAGE_POOL);
    return finish_node(model, "average_pool", &node,
                       describe_pool(model, &node, x, window, stride, padding));
}
