#include "cli/models.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

#include <string.h>

static autotune_tensor mlp(autotune_model *model, autotune_tensor input, size_t classes) {
    autotune_tensor x = autotune_model_relu(model, autotune_model_dense(model, "fc1", input, 1024));
    x = autotune_model_relu(model, autotune_model_dense(model, "fc2", x, 1024));
    return autotune_model_dense(model, "fc3", x, classes);
}

static const builtin_model models[] = {{"mlp", 128, 784, 10, mlp}};

autotune_status builtin_find(const char *name, const builtin_model **found) {
    char known[128] = "";
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        *found = &models[i];
        if (strcmp(models[i].name, name) == 0)
            return AUTOTUNE_OK;
        text_append(known, sizeof known, "%s%s", i ? ", " : "", models[i].name);
    }
    return INVALID("unknown model '%s'; the models are: %s", name, known);
}

autotune_model *builtin_build(const builtin_model *self) {
    autotune_model *model = autotune_model_new(self->name);
    autotune_tensor input = autotune_model_input(model, 1, &self->features);
    autotune_model_cross_entropy(model, self->logits(model, input, self->classes));
    return model;
}
