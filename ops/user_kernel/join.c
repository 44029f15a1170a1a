/* join.c - a kernel's knobs in the search of a whole step. */
#include "ops/user_kernel/kernel.h"

#include "base/log.h"
#include "base/text.h"
#include "formats/t1_reader.h"

#include <string.h>

/* Alone, a kernel finds its data in cache. In a step it may not, so near misses go through. */
static const double near_miss = 0.9;

static int can_launch(void *user, const autotune_config *config) {
    const autotune_kernel *self = user;
    unsigned shape[T1_SHAPE_SIZE];
    json_t *own = NULL;
    /* Without its knobs the kernel is not in the step; autotune_space_when() can make it so. */
    bool allowed = self->spec.language != T1_CUDA ||
                   user_space_extract(&self->spec, config, self->prefix, &own) != AUTOTUNE_OK ||
                   t1_shape(&self->spec, own, shape) == AUTOTUNE_OK;
    json_decref(own);
    return allowed;
}

autotune_status autotune_kernel_join(autotune_kernel *self, autotune_space *space,
                                     const char *prefix) {
    if (!self || !space)
        return INVALID("the kernel or the space is NULL");
    prefix = prefix ? prefix : "";
    if (*prefix && !t1_is_identifier(prefix))
        return INVALID("the prefix '%.100s' must be letters, digits and '_'", prefix);
    if (self->prefix && strcmp(self->prefix, prefix) != 0)
        return INVALID("the kernel has joined a space as '%s'; open it again for another prefix",
                       self->prefix);
    if (!self->prefix && !(self->prefix = strdup(prefix)))
        return OUT_OF_MEMORY("a prefix");
    TRY(user_kernel_find_version(self));
    TRY(user_space_declare(&self->spec, self->usual->config, prefix, space));
    /* A filter's name is part of the cache key, which is how an edit comes to be noticed. */
    char name[ERROR_MESSAGE_SIZE];
    snprintf(name, sizeof name, "%s can launch; %s", self->spec.kernel.name, self->version);
    text_make_utf8(name);
    return autotune_space_filter(space, name, can_launch, self);
}

autotune_status autotune_kernel_apply(autotune_kernel *self, const autotune_config *config) {
    if (!self || !config)
        return INVALID("the kernel or the configuration is NULL");
    if (!self->prefix)
        return INVALID("the kernel has joined no space; call autotune_kernel_join() first");
    return user_kernel_select(self, config, self->prefix);
}

static bool lists(const char *values, const char *text) {
    size_t length = strlen(text);
    for (const char *at = values; (at = strstr(at, text)); at++)
        if ((at == values || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

static json_t *add_values(json_t *shortlists, const json_t *config) {
    const char *knob = NULL;
    const json_t *setting = NULL;
    json_object_foreach((json_t *)config, knob, setting) {
        const char *values = json_text_at(shortlists, knob);
        const char *text = json_string_value(setting);
        if (!lists(values, text))
            shortlists = json_put(shortlists, knob,
                                  json_sprintf("%s%s%s", values, *values ? "," : "", text));
    }
    return shortlists;
}

/* An answer that no search stands behind narrows nothing. */
static json_t *read_shortlists(const autotune_result *result) {
    json_t *verdict = json_loads(autotune_result_json(result), 0, NULL);
    json_t *shortlists = json_object();
    const json_t *finalists = json_object_get(verdict, "finalists");
    if (strcmp(json_text_at(verdict, "source"), "baseline") != 0)
        shortlists = add_values(shortlists, json_object_get(verdict, "config"));
    for (size_t i = 0; i < json_array_size(finalists); i++) {
        const json_t *each = json_array_get(finalists, i);
        if (json_number_at(each, "speedup") >= near_miss * json_number_at(verdict, "speedup"))
            shortlists = add_values(shortlists, json_object_get(each, "config"));
    }
    json_decref(verdict);
    return shortlists;
}

static bool has_knob(const t1_spec *spec, const char *name) {
    for (size_t k = 0; k < spec->knob_count; k++)
        if (strcmp(spec->knobs[k].name, name) == 0)
            return true;
    return false;
}

const char *autotune_kernel_shortlist(autotune_kernel *self, const char *knob) {
    if (!self || !self->prefix || !knob || strncmp(knob, self->prefix, strlen(self->prefix)) != 0)
        return NULL;
    knob += strlen(self->prefix);
    if (!self->shortlists && has_knob(&self->spec, knob)) {
        autotune_result *result = NULL;
        if (autotune_kernel_tune(self, NULL, &result) != AUTOTUNE_OK)
            LOG_WARNING("every value of the kernel's knobs stays in the running: %s",
                        autotune_last_error());
        self->shortlists = read_shortlists(result);
        autotune_result_free(result);
    }
    return json_string_value(json_object_get(self->shortlists, knob));
}
