#include "model/weights_file.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool ends_with(const char *text, const char *end) {
    size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

static const stored_tensor *find(const weights_file *self, const char *prefix, const char *name) {
    for (size_t i = 0; i < self->stored.count; i++) {
        const stored_tensor *tensor = &self->stored.tensors[i];
        if (starts_with(tensor->name, prefix) && strcmp(tensor->name + strlen(prefix), name) == 0)
            return tensor;
    }
    return NULL;
}

static bool is_transposed(const weights_file *self, const graph_node *node) {
    return self->has_conv1d && node->rank == 2 &&
           (ends_with(node->name, ".c_attn.weight") || ends_with(node->name, ".c_proj.weight") ||
            ends_with(node->name, ".c_fc.weight"));
}

static autotune_status locate(const weights_file *self, home where, const graph_node *node,
                              const stored_tensor **found) {
    const char *prefix = where == HOME_WEIGHTS ? self->prefix : weights_file_home_prefix(where);
    const stored_tensor *tensor = *found = find(self, prefix, node->name);
    if (!tensor)
        return INVALID("it has no tensor '%s%s'", prefix, node->name);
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
    const stored_tensor *tensor = NULL;
    for (size_t n = 0; n < sealed->node_count; n++)
        if (node_lives_in(&sealed->nodes[n], where))
            TRY(locate(self, where, &sealed->nodes[n], &tensor));
    return AUTOTUNE_OK;
}

/* One of GPT-2's layers is square, so its own shape cannot tell which way round it lies. */
static void recognise_writer(weights_file *self, const autotune_model *sealed) {
    static const char *const wrappers[] = {"", "transformer.", "module.", "_orig_mod."};
    const graph_node *first = sealed->nodes;
    while (!first->name)
        first++;
    for (size_t i = COUNT_OF(wrappers); i-- > 0;)
        self->prefix = find(self, wrappers[i], first->name) ? wrappers[i] : self->prefix;
    const stored_tensor *qkv = find(self, self->prefix, "h.0.attn.c_attn.weight");
    self->has_conv1d = qkv && qkv->rank == 2 && qkv->shape[1] == 3 * qkv->shape[0] &&
                       !safetensors_metadata(&self->stored, CHECKPOINT_STATE_KEY);
}

/* Some writers repeat GPT-2's tied table as its head. */
static autotune_status check_tied(const weights_file *self, const stored_tensor *head,
                                  const stored_tensor *table) {
    bool same = head->count == table->count;
    float *values = calloc(2 * table->count + 1, sizeof *values);
    autotune_status status =
        values ? safetensors_read(&self->stored, table, values) : OUT_OF_MEMORY(head->name);
    if (status == AUTOTUNE_OK && same)
        status = safetensors_read(&self->stored, head, values + table->count);
    for (size_t i = 0; status == AUTOTUNE_OK && same && i < table->count; i++)
        same = values[i] == values[table->count + i];
    free(values);
    TRY(status);
    return same ? AUTOTUNE_OK
                : INVALID("tensor '%s' differs from '%s', but the model ties the two", head->name,
                          table->name);
}

/* A deeper network has every tensor of a shallower one, and would load as nonsense. */
static autotune_status check_used(const weights_file *self, const autotune_model *sealed,
                                  const stored_tensor *tensor) {
    const char *name = tensor->name;
    if (starts_with(name, self->prefix) &&
        graph_find_parameter(sealed, name + strlen(self->prefix)))
        return AUTOTUNE_OK;
    if (starts_with(name, MOMENTS_PREFIX) || ends_with(name, ".num_batches_tracked") ||
        ends_with(name, ".attn.bias") || ends_with(name, ".attn.masked_bias")) /* causal masks */
        return AUTOTUNE_OK;
    const stored_tensor *table = find(self, self->prefix, "wte.weight");
    if (table && ends_with(name, "lm_head.weight"))
        return check_tied(self, tensor, table);
    return INVALID("model '%s' has no place for tensor '%s'", sealed->name, name);
}

autotune_status weights_file_open(weights_file *self, const char *path,
                                  const autotune_model *sealed) {
    *self = (weights_file){.stored.descriptor = -1, .prefix = ""};
    struct stat found;
    bool is_folder = stat(path, &found) == 0 && S_ISDIR(found.st_mode);
    const char *inside = ends_with(path, "/") ? "model.safetensors" : "/model.safetensors";
    char *whole = NULL;
    if (asprintf(&whole, "%s%s", path, is_folder ? inside : "") < 0)
        return OUT_OF_MEMORY(path);
    self->path = whole;
    TRY(safetensors_open(&self->stored, whole));
    recognise_writer(self, sealed);
    TRY(weights_file_check(self, sealed, HOME_WEIGHTS));
    for (size_t i = 0; i < self->stored.count; i++)
        TRY(check_used(self, sealed, &self->stored.tensors[i]));
    return AUTOTUNE_OK;
}

autotune_status weights_file_close(weights_file *self, autotune_status status) {
    if (status != AUTOTUNE_OK && self->path)
        status = FAIL_WITHIN(status, "%s", self->path);
    safetensors_close(&self->stored);
    free(self->path);
    self->path = NULL;
    return status;
}

static void transpose(const stored_tensor *tensor, const float *from, float *to) {
    for (size_t i = 0; i < tensor->shape[0]; i++)
        for (size_t j = 0; j < tensor->shape[1]; j++)
            to[j * tensor->shape[0] + i] = *from++;
}

static autotune_status load_node(const weights_file *self, autotune_trainer *trainer, home where,
                                 const graph_node *node) {
    const stored_tensor *tensor = NULL;
    TRY(locate(self, where, node, &tensor));
    size_t shift = is_transposed(self, node) ? tensor->count : 0;
    float *values = calloc(shift + tensor->count, sizeof *values);
    if (!values)
        return OUT_OF_MEMORY(tensor->name);
    autotune_status status = safetensors_read(&self->stored, tensor, values + shift);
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
