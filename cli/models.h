/* models.h - the built-in models, described through the public graph API. */
#ifndef CLI_MODELS_H
#define CLI_MODELS_H

#include <autotune/model.h>

typedef struct builtin_model {
    const char *name;
    size_t batch, features, classes;
    autotune_tensor (*logits)(autotune_model *model, autotune_tensor input, size_t classes);
} builtin_model;

autotune_status builtin_find(const char *name, const builtin_model **found);

/* NULL without memory. */
autotune_model *builtin_build(const builtin_model *self);

#endif
