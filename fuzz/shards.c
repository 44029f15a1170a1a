/* shards.c - the index of sharded weights, and other programs' names for tensors. */
#include "formats/shards.h"
#include "fuzz/target.h"
#include "model/weight_names.h"

#include <limits.h>

static char folder[] = "/tmp/fuzz-shards-XXXXXX";
static char shard[PATH_MAX], index_path[PATH_MAX];
static autotune_model *model;

static autotune_status fetch(void *user, size_t index, float *values) {
    (void)user;
    *values = (float)index;
    return AUTOTUNE_OK;
}

static void clean_up(void) {
    unlink(shard);
    unlink(index_path);
    rmdir(folder);
}

/* A folder with a shard named "one", and an index that leads to the input. */
static void set_up(const char *input) {
    const stored_tensor tensors[] = {{"fc.bias"}, {"bn1.bias"}};
    if (!mkdtemp(folder) || atexit(clean_up) != 0)
        abort();
    snprintf(shard, sizeof shard, "%s/one", folder);
    snprintf(index_path, sizeof index_path, "%s/model.safetensors.index.json", folder);
    if (symlink(input, index_path) != 0 ||
        safetensors_write(shard, &(tensor_source){tensors, 2, NULL, fetch}) != AUTOTUNE_OK)
        abort();
    model = autotune_model_new("names");
    autotune_model_parameter(model, "layer1.0.bn1.bias", 1, (size_t[]){1}, AUTOTUNE_INIT_NORMAL, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *input = as_file(data, size);
    if (!model)
        set_up(input);
    shards all;
    autotune_status status = shards_open(&all, folder);
    expect_a_cause(status);
    if (status == AUTOTUNE_OK && all.count != 1)
        abort();
    shards_close(&all);
    char *name = strndup((const char *)data, size);
    if (!name)
        abort();
    weight_named(model, name);
    free(name);
    return 0;
}
