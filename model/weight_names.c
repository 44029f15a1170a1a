#include "model/weight_names.h"

#include "base/array.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 512 };

/* What holds a model as a member: a task's head, DistributedDataParallel, Lightning. */
static const char *const owners[] = {"transformer.", "resnet.", "timm_model.", "module.", "model."};

/* These may wrap any layer. */
static const char *const wrappers[] = {"_orig_mod.", "_checkpoint_wrapped_module.",
                                       "_fsdp_wrapped_module."};

static bool take(const char **text, const char *start) {
    bool found = text_starts_with(*text, start);
    *text += found ? strlen(start) : 0;
    return found;
}

static bool take_any(const char **text, const char *const *starts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (take(text, starts[i]))
            return true;
    return false;
}

/* As in "stages.3.". */
static bool take_index(const char **text, const char *start, unsigned long *index) {
    char *end = NULL;
    if (!take(text, start))
        return false;
    *index = strtoul(*text, &end, 10);
    *text = end;
    return take(text, ".");
}

/* From the names of transformers' ResNet to those of torchvision and timm, which are ours. */
static bool rename_resnet(const char *at, char name[LONGEST_NAME]) {
    unsigned long stage = 0;
    unsigned long block = 0;
    unsigned long layer = 0;
    bool shortcut = false;
    *name = '\0';
    if (take(&at, "classifier.1.")) {
        text_append(name, LONGEST_NAME, "fc.%s", at);
        return true;
    }
    if (!take(&at, "embedder.embedder.")) {
        if (!take_index(&at, "encoder.stages.", &stage) || !take_index(&at, "layers.", &block))
            return false;
        shortcut = take(&at, "shortcut.");
        if (!shortcut && !take_index(&at, "layer.", &layer))
            return false;
        text_append(name, LONGEST_NAME, "layer%lu.%lu.", stage + 1, block);
    }
    bool is_norm = take(&at, "normalization.");
    if (!is_norm && !take(&at, "convolution."))
        return false;
    if (shortcut)
        text_append(name, LONGEST_NAME, "downsample.%d.%s", is_norm, at);
    else
        text_append(name, LONGEST_NAME, "%s%lu.%s", is_norm ? "bn" : "conv", layer + 1, at);
    return true;
}

static void unwrap(const char *stored, char name[LONGEST_NAME]) {
    while (*stored)
        if (!take_any(&stored, wrappers, COUNT_OF(wrappers)))
            *name++ = *stored++;
    *name = '\0';
}

const graph_node *weight_named(const autotune_model *model, const char *stored) {
    char bare[LONGEST_NAME];
    char renamed[LONGEST_NAME];
    const graph_node *found = graph_find_parameter(model, stored);
    if (found || strlen(stored) >= LONGEST_NAME)
        return found;
    unwrap(stored, bare);
    const char *name = bare;
    do
        found = graph_find_parameter(model, name);
    while (!found && take_any(&name, owners, COUNT_OF(owners)));
    return found || !rename_resnet(name, renamed) ? found : graph_find_parameter(model, renamed);
}

bool weight_is_spare(const char *stored) {
    return text_ends_with(stored, ".num_batches_tracked") ||
           text_ends_with(stored, ".attn.bias") || /* these two are causal masks */
           text_ends_with(stored, ".attn.masked_bias");
}
