/* builder.h - what the public calls that add nodes to a graph share. */
#ifndef MODEL_BUILDER_H
#define MODEL_BUILDER_H

#include "model/graph.h"

enum { SHAPE_TEXT_SIZE = 96 };

graph_node new_node(graph_op op);
/* A parameter or a statistic, still without its name and shape. */
graph_node named_node(graph_op op, autotune_init init, double scale);

const char *shape_text(const graph_node *node, char text[SHAPE_TEXT_SIZE]);
autotune_status set_shape(graph_node *node, size_t rank, const size_t *shape);

/* Connects input `slot` of a node, and gives the node at the other end. */
autotune_status link_input(const autotune_model *model, graph_node *node, size_t slot,
                           autotune_tensor tensor, const char *role, bool parameter,
                           const graph_node **source);
/* As input 2 of a node whose input 1 is its weight. `bias` may be 0. */
autotune_status link_bias(const autotune_model *model, graph_node *node, autotune_tensor bias);
/* Connects input 0, and gives the node its shape. */
autotune_status describe_map(const autotune_model *model, graph_node *node, autotune_tensor x,
                             const char *role);

/* Appends the node, or has the model keep the error. */
autotune_tensor finish_node(autotune_model *model, const char *call, const graph_node *node,
                            autotune_status status);

/* Appends a node like `like`, named LAYER.PART. */
autotune_tensor add_layer_part(autotune_model *model, const char *layer, const char *part,
                               graph_node like, size_t rank, const size_t *shape);

#endif
