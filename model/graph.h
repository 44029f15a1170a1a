/* graph.h - a network as its user described it. Nodes come after their inputs. */
#ifndef MODEL_GRAPH_H
#define MODEL_GRAPH_H

#include "base/error.h"
#include "base/hash.h"

#include <autotune/model.h>
#include <stdbool.h>

enum { MOST_DIMENSIONS = 4, MOST_INPUTS = 5, NO_INPUT = -1 };

/* Far beyond any memory, and small enough that no size derived from it overflows. */
#define LARGEST_TENSOR ((size_t)1 << 40)

typedef enum graph_op {
    GRAPH_INPUT,
    GRAPH_PARAMETER,
    GRAPH_LINEAR,
    GRAPH_RELU,
    GRAPH_GELU,
    GRAPH_ADD,
    GRAPH_CROSS_ENTROPY,
    GRAPH_TOKENS,
    GRAPH_STATISTIC, /* named like a parameter, but updated by the op that reads it */
    GRAPH_DROPOUT,
    GRAPH_FLATTEN,
    GRAPH_EMBEDDING,
    GRAPH_LAYER_NORM,
    GRAPH_ATTENTION,
    GRAPH_CONVOLUTION,
    GRAPH_BATCH_NORM,
    GRAPH_MAX_POOL,
    GRAPH_AVERAGE_POOL,
    GRAPH_OPS
} graph_op;

typedef struct graph_node {
    graph_op op;
    int inputs[MOST_INPUTS];
    size_t rank, shape[MOST_DIMENSIONS];
    bool is_image; /* it is held in the order that the layout knob names */
    unsigned window_height, window_width, stride, padding;
    unsigned heads;
    bool causal;
    float rate, epsilon;
    /* Of a parameter or a statistic: */
    char *name;
    autotune_init init;
    double scale;
    /* Set by graph_seal(): */
    bool live;         /* the loss depends on it */
    bool trained;      /* it depends on a parameter */
    size_t offset;     /* of a parameter or a statistic among all of its kind, in elements */
    size_t spare_rows; /* of a parameter: zeros that its shape has gained, and no user sees */
} graph_node;

struct autotune_model {
    char *name;
    graph_node *nodes;
    size_t node_count;
    int input, loss; /* NO_INPUT until declared */
    /* Once sealed: */
    size_t weights_count, statistics_count; /* in elements, with the padding between tensors */
    size_t classes;                         /* the logits may have spare columns after them */
    size_t vocabulary;                      /* 0 unless the input is tokens */
    bool has_images;
    kept_error error;
};

/* Elements in a parameter, or in one sample of any other node. */
size_t node_elements(const graph_node *node);
size_t node_columns(const graph_node *node);
/* Elements that users see of a parameter or a statistic. They come first. */
size_t node_own_elements(const graph_node *node);

/* Appends a copy of a node. */
autotune_status graph_append(autotune_model *model, const graph_node *node);

/* A private copy of a finished model, with its parameters laid out. */
autotune_status graph_seal(const autotune_model *model, autotune_model **sealed);

const graph_node *graph_logits(const autotune_model *model);
/* Or a statistic. */
const graph_node *graph_find_parameter(const autotune_model *model, const char *name);

/* Of the ops, their shapes and how they connect. */
void graph_hash(const autotune_model *model, char text[HASH_TEXT_SIZE]);

#endif
