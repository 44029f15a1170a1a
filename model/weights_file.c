#include "model/weights_file.h"

#include "base/array.h"
#include "base/text.h"
#include "model/weight_names.h"

#include <stdlib.h>
#include <string.h>

#define MOMENTS_PREFIX "optimizer."

const char *weights_file_home_prefix(home where) {
    if (where == HOME_WEIGHTS)
        return "";
    return where == HOME_FIRST_MOMENTS ? MOMENTS_PREFIX "first_moment."
                                       : MOMENTS_PREFIX "second_moment.";
}

stored_tensor node_as_stored(const graph_node *node) {
    stored_tensor tensor = {.rank = node->rank, .count = node_own_elements(node)};
    memcpy(tensor.shape, node->shape, node->rank * sizeof *node->shape);
    tensor.shape[0] -= node->spare_rows;
    return tensor;
}

const char *weights_file_metadata(const weights_file *self, const char *key) {
    return self->stored.count == 1 ? safetensors_metadata(self->stored.files, key) : NULL;
}

static bool is_transposed(const weights_file *self, const graph_node *node) {
    return self->has_conv1d && node->rank == 2 &&
           (text_ends_with(node->name, ".c_attn.weight") ||
            text_ends_with(node->name, ".c_proj.weight") ||
            text_ends_with(node->name, ".c_fc.weight"));
}

static autotune_status find_moment(const weights_file *self, home where, const graph_node *node,
                                   placed_tensor *found) {
    char *name = NULL;
    if (asprintf(&name, "%s%s", weights_file_home_prefix(where), node->name) < 0)
        return OUT_OF_MEMORY("a tensor's name");
    *found = (placed_tensor){self->stored.files, safetensors_find(self->stored.files, name)};
    free(name);
    return AUTOTUNE_OK;
}

static autotune_status locate(const weights_file *self, const autotune_model *sealed, home where,
                              const graph_node *node, placed_tensor *found) {
    *found = self->weights[node - sealed->nodes];
    if (where != HOME_WEIGHTS)
        TRY(find_moment(self, where, node, found));
    const stored_tensor *tensor = found->tensor;
    if (!tensor)
        return INVALID("it has no tensor '%s%s'%s", weights_file_home_prefix(where), node->name,
                       strstr(self->stored.path, "-of-0")
                           ? "; if it is one shard of several, name their folder or their index"
                           : "");
    stored_tensor wanted = node_as_stored(node);
    if (is_transposed(self, node))
        wanted = (stored_tensor){.rank = 2, .shape = {wanted.shape[1], wanted.shape[0]}};
    char texts[2][STORED_SHAPE_TEXT_SIZE];
    if (tensor->rank != wanted.rank ||
        memcmp(tensor->shape, wanted.shape, sizeof wanted.shape) != 0)
        return INVALID("tensor '%s' is [%s], but the model needs [%s]", tensor->name,
                       stored_shape_text(tensor->rank, tensor->shape, texts[0]),
                       stored_shape_text(wanted.rank, wanted.shape, texts[1]));
    if (tensor->type == AUTOTUNE_BYTES)
        return INVALID("tensor '%s' is %s, not F32, F16, BF16 or F64", tensor->name, tensor->dtype);
    return AUTOTUNE_OK;
}

autotune_status weights_file_check(const weights_file *self, const autotune_model *sealed,
                                   home where) {
    placed_tensor found;
    for (size_t n = 0; n < sealed->node_count; n++)
        if (node_lives_in(&sealed->nodes[n], where))
            TRY(locate(self, sealed, where, &sealed->nodes[n], &found));
    return AUTOTUNE_OK;
}

/* Some writers repeat GPT-2's tied table as its head. */
static autotune_status check_tied(placed_tensor head, placed_tensor table) {
    size_t count = table.tensor->count;
    bool same = head.tensor->count == count;
    float *values = calloc(2 * count + 1, sizeof *values);
    autotune_status status = values ? safetensors_read(table.file, table.tensor, values)
                                    : OUT_OF_MEMORY(head.tensor->name);
    if (status == AUTOTUNE_OK && same)
        status = safetensors_read(head.file, head.tensor, values + count);
    for (size_t i = 0; status == AUTOTUNE_OK && same && i < count; i++)
        same = values[i] == values[count + i];
    free(values);
    TRY(status);
    return same ? AUTOTUNE_OK
                : INVALID("tensor '%s' differs from '%s', but the model ties the two",
                          head.tensor->name, table.tensor->name);
}

typedef struct leftovers {
    placed_tensor head; /* of a model that ties it to its table */
    const char *stray;  /* the first tensor that the model has no place for */
} leftovers;

static autotune_status place(weights_file *self, const autotune_model *sealed, placed_tensor found,
                             leftovers *left) {
    const char *name = found.tensor->name;
    const graph_node *node = weight_named(sealed, name);
    placed_tensor *spot = node ? &self->weights[node - sealed->nodes] : NULL;
    if (!spot && text_ends_with(name, "lm_head.weight"))
        spot = &left->head;
    if (spot && spot->tensor)
        return INVALID("tensors '%s' and '%s' stand for the same one", spot->tensor->name, name);
    if (spot)
        *spot = found;
    else if (!left->stray && !text_starts_with(name, MOMENTS_PREFIX) && !weight_is_spare(name))
        left->stray = name;
    return AUTOTUNE_OK;
}

static placed_tensor *spot_named(weights_file *self, const autotune_model *sealed,
                                 const char *name) {
    const graph_node *node = graph_find_parameter(sealed, name);
    return node ? &self->weights[node - sealed->nodes] : NULL;
}

static autotune_status match(weights_file *self, const autotune_model *sealed) {
    leftovers left = {0};
    for (size_t f = 0; f < self->stored.count; f++) {
        const safetensors *file = &self->stored.files[f];
        for (size_t i = 0; i < file->count; i++)
            TRY(place(self, sealed, (placed_tensor){file, &file->tensors[i]}, &left));
    }
    /* Of two tied names, safetensors' save_model() keeps the first in the alphabet. */
    placed_tensor *table = spot_named(self, sealed, "wte.weight");
    if (table && !table->tensor)
        *table = left.head;
    /* One of GPT-2's layers is square, so its own shape cannot tell which way round it lies. */
    const placed_tensor *first = spot_named(self, sealed, "h.0.attn.c_attn.weight");
    const stored_tensor *qkv = first ? first->tensor : NULL;
    self->has_conv1d = qkv && qkv->rank == 2 && qkv->shape[1] == 3 * qkv->shape[0] &&
                       !weights_file_metadata(self, CHECKPOINT_STATE_KEY);
    TRY(weights_file_check(self, sealed, HOME_WEIGHTS));
    if (left.head.tensor && !table)
        left.stray = left.head.tensor->name;
    if (left.stray) /* a deeper network has every tensor of a shallower one */
        return INVALID("model '%s' has no place for tensor '%s'", sealed->name, left.stray);
    return table && table->tensor && left.head.tensor && left.head.tensor != table->tensor
               ? check_tied(left.head, *table)
               : AUTOTUNE_OK;
}

autotune_status weights_file_open(weights_file *self, const char *path,
                                  const autotune_model *sealed) {
    *self = (weights_file){0};
    TRY(shards_open(&self->stored, path));
    self->weights = calloc(sealed->node_count, sizeof *self->weights);
    return self->weights ? match(self, sealed) : OUT_OF_MEMORY("a list of tensors");
}

autotune_status weights_file_close(weights_file *self, autotune_status status) {
    if (status != AUTOTUNE_OK && self->stored.path)
        status = FAIL_WITHIN(status, "%s", self->stored.path);
    shards_close(&self->stored);
    free(self->weights);
    self->weights = NULL;
    return status;
}

static void transpose(const stored_tensor *tensor, const float *from, float *to) {
    for (size_t i = 0; i < tensor->shape[0]; i++)
        for (size_t j = 0; j < tensor->shape[1]; j++)
            to[j * tensor->shape[0] + i] = *from++;
}

static autotune_status load_node(const weights_file *self, autotune_trainer *trainer, home where,
                                 const graph_node *node) {
    placed_tensor found;
    TRY(locate(self, trainer->graph, where, node, &found));
    const stored_tensor *tensor = found.tensor;
    size_t shift = is_transposed(self, node) ? tensor->count : 0;
    float *values = calloc(shift + tensor->count, sizeof *values);
    if (!values)
        return OUT_OF_MEMORY(tensor->name);
    autotune_status status = safetensors_read(found.file, tensor, values + shift);
    if (shift)
        transpose(tensor, values + shift, values);
    if (status == AUTOTUNE_OK)
        status = trainer_write_tensor(trainer, where, node, values);
    free(values);
    return status;
}

autotune_status weights_file_load(const weights_file *self, autotune_trainer *trainer, home where) {
    for (size_t n = 0; n < trainer->graph->node_count; n++)
        if (node_lives_in(&trainer->graph->nodes[n], where))
            TRY(load_node(self, trainer, where, &trainer->graph->nodes[n]));
    return AUTOTUNE_OK;
}
