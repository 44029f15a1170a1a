/* models.h - the built-in models, described through the public graph API. Their parameters are
 * named as in torchvision's ResNets and in the public GPT-2. */
#ifndef CLI_MODELS_H
#define CLI_MODELS_H

#include <autotune/model.h>

typedef enum input_kind { INPUT_FLAT_IMAGE, INPUT_IMAGE, INPUT_TOKENS } input_kind;

typedef struct builtin_model {
    const char *name;
    size_t batch;
    input_kind input;
    size_t shape[3]; /* an image's channels, height and width; or tokens, 1 and 1 */
    size_t classes;
    autotune_tensor (*logits)(autotune_model *model, const struct builtin_model *self);
} builtin_model;

#define BUILTIN_NAMES "mlp, resnet18, resnet18-imagenet, resnet50, gpt-tiny or gpt2"

autotune_status builtin_find(const char *wanted, const builtin_model **found);

/* Of one sample. */
size_t builtin_inputs(const builtin_model *self);
size_t builtin_labels(const builtin_model *self);

/* NULL without memory. */
autotune_model *builtin_build(const builtin_model *self);

#endif
