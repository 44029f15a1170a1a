/* fingerprint.c - a hash of all that goes into any variant of a source, known before one is built.
 * compile.c holds each build to it. */
#include "ops/user_kernel/variants.h"

#include "ops/user_kernel/includes.h"
#include "ops/user_kernel/inputs.h"

#include <string.h>

typedef autotune_status question(variant_set *self, const build_order *order, json_t *folders);

/* Takes over `config`. */
static autotune_status ask(variant_set *self, json_t *config, question *put, json_t *folders) {
    variant *about = NULL;
    build_order order;
    TRY(variants_find(self, config, &about));
    TRY(variant_order(about, self->inputs.files, &order));
    autotune_status status = put(self, &order, folders);
    free((void *)order.options);
    return status;
}

/* Options that do not link will be told of by the first build, in the compiler's own words. */
static autotune_status survey(variant_set *self, const build_order *order, json_t *folders) {
    autotune_status status = self->tools->survey(order, folders);
    if (status != AUTOTUNE_ERROR_WORKLOAD)
        return status;
    error_keep(&self->inputs.unknown, status);
    return AUTOTUNE_OK;
}

/* Where a compiler cannot name its headers, what it makes of them stands for them. */
static autotune_status probe(variant_set *self, const build_order *order, json_t *folders) {
    (void)folders;
    compiled_code code = {0};
    char *log = NULL;
    autotune_status status = self->tools->list_headers ? self->tools->list_headers(order)
                                                       : self->tools->build(order, &code, &log);
    if (code.bytes)
        hash_bytes(&self->inputs.sum, code.bytes, code.size);
    free(code.bytes);
    free(log);
    return status == AUTOTUNE_ERROR_WORKLOAD ? AUTOTUNE_OK : status;
}

/* Any knob may have a part in the name of a header. */
static autotune_status probe_each_value(variant_set *self, const json_t *usual) {
    const t1_spec *spec = self->source.spec;
    for (const t1_knob *knob = spec->knobs; knob < spec->knobs + spec->knob_count; knob++) {
        for (size_t i = 0; i < json_array_size(knob->values); i++) {
            json_t *setting = json_array_get(knob->values, i);
            if (!json_equal(setting, json_object_get(usual, knob->name)))
                TRY(ask(self, json_put(json_shallow_copy(usual), knob->name, json_incref(setting)),
                        probe, NULL));
        }
    }
    return AUTOTUNE_OK;
}

/* What the linker has named is no source, and is kept apart until the sources have been read. */
static autotune_status follow_includes(variant_set *self, const json_t *folders, bool *computed) {
    json_t *headers = json_object();
    include_findings found;
    autotune_status status = includes_follow(&self->source, folders, headers, &found);
    const char *path = NULL;
    json_t *stamp = NULL;
    json_object_foreach(headers, path, stamp) {
        if (status == AUTOTUNE_OK && json_object_set_nocheck(self->inputs.files, path, stamp) != 0)
            status = OUT_OF_MEMORY("a kernel's inputs");
    }
    json_decref(headers);
    *computed = found.has_computed_name;
    return status;
}

static autotune_status gather(variant_set *self, const json_t *usual, json_t *folders) {
    const user_source *source = &self->source;
    bool computed = false;
    if (!self->inputs.files || !folders)
        return OUT_OF_MEMORY("a kernel's inputs");
    TRY(ask(self, json_shallow_copy(usual), survey, folders));
    TRY(follow_includes(self, folders, &computed));
    self->inputs.by_code = computed && !self->tools->list_headers;
    if (computed || self->tools->list_headers)
        TRY(ask(self, json_shallow_copy(usual), probe, NULL));
    if (computed)
        TRY(probe_each_value(self, usual));
    for (size_t i = 0; i < json_array_size(source->spec->options); i++)
        hash_text(&self->inputs.sum, json_string_value(json_array_get(source->spec->options, i)));
    hash_text(&self->inputs.sum, source->function->name);
    hash_text(&self->inputs.sum, source->text);
    inputs_hash(self->inputs.files, &self->inputs.sum);
    return AUTOTUNE_OK;
}

autotune_status variants_fingerprint(variant_set *self, const json_t *usual) {
    if (self->inputs.files)
        return AUTOTUNE_OK;
    json_t *folders = json_array();
    self->inputs.files = json_object();
    autotune_status status = gather(self, usual, folders);
    json_decref(folders);
    if (status != AUTOTUNE_OK) {
        json_decref(self->inputs.files);
        memset(&self->inputs, 0, sizeof self->inputs);
    }
    return status;
}
