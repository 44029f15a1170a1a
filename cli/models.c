#include "cli/models.h"

#include "base/array.h"
#include "base/error.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

typedef struct name {
    char text[64];
} name;

static name join(const char *prefix, const char *part) {
    name joined;
    snprintf(joined.text, sizeof joined.text, "%s%s", prefix, part);
    return joined;
}

static autotune_tensor mlp(autotune_model *model, const builtin_model *self) {
    autotune_tensor x = autotune_model_input(model, 1, (size_t[]){builtin_inputs(self)});
    x = autotune_model_relu(model, autotune_model_dense(model, "fc1", x, 1024));
    x = autotune_model_relu(model, autotune_model_dense(model, "fc2", x, 1024));
    return autotune_model_dense(model, "fc3", x, self->classes);
}

typedef struct image {
    autotune_tensor tensor;
    size_t channels;
} image;

static image convolve(autotune_model *model, const char *prefix, const char *filter,
                      const char *norm, image x, size_t channels, size_t window, size_t stride) {
    autotune_tensor weight = autotune_model_parameter(
        model, join(prefix, filter).text, 4, (size_t[]){channels, x.channels, window, window},
        AUTOTUNE_INIT_UNIFORM, 1 / sqrt((double)(x.channels * window * window)));
    autotune_tensor y = autotune_model_convolution(model, x.tensor, weight, 0, stride, window / 2);
    return (image){autotune_model_batch_norm(model, join(prefix, norm).text, y, 0, 0), channels};
}

static image rectify(autotune_model *model, image x) {
    return (image){autotune_model_relu(model, x.tensor), x.channels};
}

/* A bottleneck has its stride on the 3x3 convolution. */
static image residual(autotune_model *model, const char *prefix, image x, size_t width,
                      size_t stride, bool bottleneck) {
    image y = convolve(model, prefix, "conv1.weight", "bn1", x, width, bottleneck ? 1 : 3,
                       bottleneck ? 1 : stride);
    y = convolve(model, prefix, "conv2.weight", "bn2", rectify(model, y), width, 3,
                 bottleneck ? stride : 1);
    if (bottleneck)
        y = convolve(model, prefix, "conv3.weight", "bn3", rectify(model, y), 4 * width, 1, 1);
    if (stride > 1 || x.channels != y.channels)
        x = convolve(model, prefix, "downsample.0.weight", "downsample.1", x, y.channels, 1,
                     stride);
    return rectify(model, (image){autotune_model_add(model, y.tensor, x.tensor), y.channels});
}

/* Small images keep their size in the stem. */
static autotune_tensor resnet(autotune_model *model, const builtin_model *self,
                              const size_t depths[4], bool bottleneck) {
    bool large = self->shape[1] > 64;
    image x = {autotune_model_input(model, 3, self->shape), self->shape[0]};
    x = rectify(model,
                convolve(model, "", "conv1.weight", "bn1", x, 64, large ? 7 : 3, large ? 2 : 1));
    if (large)
        x.tensor = autotune_model_max_pool(model, x.tensor, 3, 2, 1);
    for (size_t stage = 0; stage < 4; stage++) {
        for (size_t i = 0; i < depths[stage]; i++) {
            char prefix[32];
            snprintf(prefix, sizeof prefix, "layer%zu.%zu.", stage + 1, i);
            x = residual(model, prefix, x, (size_t)64 << stage, stage && !i ? 2 : 1, bottleneck);
        }
    }
    autotune_tensor means = autotune_model_average_pool(model, x.tensor, 0, 0, 0);
    return autotune_model_dense(model, "fc", autotune_model_flatten(model, means), self->classes);
}

static autotune_tensor resnet18(autotune_model *model, const builtin_model *self) {
    return resnet(model, self, (size_t[]){2, 2, 2, 2}, false);
}

static autotune_tensor resnet50(autotune_model *model, const builtin_model *self) {
    return resnet(model, self, (size_t[]){3, 4, 6, 3}, true);
}

static autotune_tensor transformer_block(autotune_model *model, const char *prefix,
                                         autotune_tensor x, size_t width, size_t heads) {
    autotune_tensor y = autotune_model_layer_norm(model, join(prefix, "ln_1").text, x, 0);
    y = autotune_model_dense(model, join(prefix, "attn.c_attn").text, y, 3 * width);
    y = autotune_model_attention(model, y, heads, 1);
    y = autotune_model_dense(model, join(prefix, "attn.c_proj").text, y, width);
    x = autotune_model_add(model, x, y);
    y = autotune_model_layer_norm(model, join(prefix, "ln_2").text, x, 0);
    y = autotune_model_dense(model, join(prefix, "mlp.c_fc").text, y, 4 * width);
    y = autotune_model_gelu(model, y);
    y = autotune_model_dense(model, join(prefix, "mlp.c_proj").text, y, width);
    return autotune_model_add(model, x, y);
}

static autotune_tensor gpt(autotune_model *model, const builtin_model *self, size_t layers,
                           size_t width, size_t heads) {
    autotune_tensor table = autotune_model_parameter(
        model, "wte.weight", 2, (size_t[]){self->classes, width}, AUTOTUNE_INIT_NORMAL, 0.02);
    autotune_tensor positions = autotune_model_parameter(
        model, "wpe.weight", 2, (size_t[]){self->shape[0], width}, AUTOTUNE_INIT_NORMAL, 0.02);
    autotune_tensor x = autotune_model_tokens(model, self->shape[0]);
    x = autotune_model_embedding(model, x, table, positions);
    for (size_t i = 0; i < layers; i++) {
        char prefix[32];
        snprintf(prefix, sizeof prefix, "h.%zu.", i);
        x = transformer_block(model, prefix, x, width, heads);
    }
    return autotune_model_linear(model, autotune_model_layer_norm(model, "ln_f", x, 0), table, 0);
}

static autotune_tensor gpt_tiny(autotune_model *model, const builtin_model *self) {
    return gpt(model, self, 4, 256, 4);
}

static autotune_tensor gpt2(autotune_model *model, const builtin_model *self) {
    return gpt(model, self, 12, 768, 12);
}

static const builtin_model models[] = {
    {"mlp", 128, INPUT_FLAT_IMAGE, {1, 28, 28}, 10, mlp},
    {"resnet18", 32, INPUT_IMAGE, {3, 32, 32}, 10, resnet18},
    {"resnet18-imagenet", 4, INPUT_IMAGE, {3, 224, 224}, 1000, resnet18},
    {"resnet50", 4, INPUT_IMAGE, {3, 224, 224}, 1000, resnet50},
    {"gpt-tiny", 8, INPUT_TOKENS, {128, 1, 1}, 8192, gpt_tiny},
    {"gpt2", 8, INPUT_TOKENS, {1024, 1, 1}, 50257, gpt2},
};

autotune_status builtin_find(const char *wanted, const builtin_model **found) {
    for (*found = models; *found < models + COUNT_OF(models); ++*found)
        if (strcmp((*found)->name, wanted) == 0)
            return AUTOTUNE_OK;
    return INVALID("unknown model '%s'; use " BUILTIN_NAMES, wanted);
}

size_t builtin_inputs(const builtin_model *self) {
    return self->shape[0] * self->shape[1] * self->shape[2];
}

size_t builtin_labels(const builtin_model *self) {
    return self->input == INPUT_TOKENS ? self->shape[0] : 1;
}

autotune_model *builtin_build(const builtin_model *self) {
    autotune_model *model = autotune_model_new(self->name);
    autotune_model_cross_entropy(model, self->logits(model, self));
    return model;
}
