/* weights_file.h - safetensors weights, ours or another program's, matched against a model. Errors
 * name the tensor; the caller names the file. */
#ifndef MODEL_WEIGHTS_FILE_H
#define MODEL_WEIGHTS_FILE_H

#include "formats/shards.h"
#include "model/trainer.h"

/* The metadata that only our checkpoints have. */
#define CHECKPOINT_STATE_KEY "autotune.state"

typedef struct placed_tensor {
    const safetensors *file;
    const stored_tensor *tensor; /* NULL: there is none */
} placed_tensor;

typedef struct weights_file {
    shards stored;
    placed_tensor *weights; /* for each node of the model */
    bool has_conv1d;        /* GPT-2's layers are [in, out], as transformers holds them */
} weights_file;

/* What comes before a parameter's name, for its part of a home. */
const char *weights_file_home_prefix(home where);

/* Fails unless the file has exactly the model's weights and statistics. Close it in any case. */
autotune_status weights_file_open(weights_file *self, const char *path,
                                  const autotune_model *sealed);
/* Puts the file's name before any error, and returns `status`. */
autotune_status weights_file_close(weights_file *self, autotune_status status);

/* NULL if there is none, or if the weights are sharded, as our checkpoints never are. */
const char *weights_file_metadata(const weights_file *self, const char *key);

/* Whether the file has all that belongs in a home. HOME_WEIGHTS includes the statistics. */
autotune_status weights_file_check(const weights_file *self, const autotune_model *sealed,
                                   home where);
autotune_status weights_file_load(const weights_file *self, autotune_trainer *trainer, home where);

static inline bool node_lives_in(const graph_node *node, home where) {
    return node->op == GRAPH_PARAMETER || (node->op == GRAPH_STATISTIC && where == HOME_WEIGHTS);
}

/* A tensor's shape as users see it. It has no name yet. */
stored_tensor node_as_stored(const graph_node *node);

#endif
