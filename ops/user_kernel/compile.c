/* compile.c - one variant through its compiler, and what the compiler's messages mean for it. */
#include "ops/user_kernel/variants.h"

#include "base/log.h"
#include "ops/user_kernel/inputs.h"

#include <string.h>

/* The C reference of a CUDA kernel shares its macros and headers, but no other option. */
static bool suits(const variant_set *set, const char *option) {
    return set->tools != &c_toolchain || set->source.spec->language == T1_C ||
           strncmp(option, "-D", 2) == 0 || strncmp(option, "-I", 2) == 0;
}

static const char **list_options(const variant *self) {
    const json_t *given = self->owner->source.options;
    size_t count = 0;
    const char **options =
        calloc(json_array_size(given) + json_object_size(self->config) + 2, sizeof *options);
    for (size_t i = 0; options && i < json_array_size(given); i++)
        if (suits(self->owner, json_string_value(json_array_get(given, i))))
            options[count++] = json_string_value(json_array_get(given, i));
    for (size_t i = 0; options && self->flags[i]; i++)
        options[count++] = self->flags[i];
    return options;
}

autotune_status variant_order(const variant *self, json_t *inputs, build_order *order) {
    const variant_set *set = self->owner;
    *order = (build_order){&set->source,       &set->device,         set->text,
                           list_options(self), set->timeout_seconds, inputs};
    return order->options ? AUTOTUNE_OK : OUT_OF_MEMORY("a compiler's options");
}

static hash key_of(const variant *self) {
    const variant_set *set = self->owner;
    hash key = set->inputs.sum;
    hash_text(&key, autotune_version());
    hash_text(&key, set->text);
    hash_text(&key, set->compiler);
    hash_text(&key, set->device.identity);
    for (size_t i = 0; self->flags[i]; i++)
        hash_text(&key, self->flags[i]);
    return key;
}

static bool quotes(const char *line, const char *name) {
    size_t length = strlen(name);
    for (const char *at = line; (at = strstr(at + 1, name));)
        if (strchr("\"'", at[-1]) && at[length] == at[-1])
            return true;
    return false;
}

/* A compiler only warns of it, and then builds the same code for every value. */
static autotune_status refuse_redefinition(const variant *self, const char *line) {
    const t1_spec *spec = self->owner->source.spec;
    for (size_t k = 0; k < spec->knob_count && strstr(line, "redefin"); k++)
        if (quotes(line, spec->knobs[k].name))
            return FAIL(AUTOTUNE_ERROR_WORKLOAD,
                        "the source defines the knob %s itself; put that #define under #ifndef",
                        spec->knobs[k].name);
    return AUTOTUNE_OK;
}

/* The first error is the cause. AUTOTUNE_LOG=debug shows the rest. */
static autotune_status read_log(const variant *self, autotune_status status, char *log) {
    kept_error outcome = {0};
    kept_error redefinition = {0};
    const char *cause = NULL;
    const char *first = NULL;
    char *rest = NULL;
    error_keep(&outcome, status);
    for (char *line = strtok_r(log, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        log_line(LOG_DEBUG, "%s", line);
        error_keep(&redefinition, refuse_redefinition(self, line));
        first = first ? first : line;
        if (!cause && (strstr(line, "error:") || strstr(line, "error ") ||
                       strstr(line, "undefined reference") || strstr(line, "cannot find")))
            cause = line;
    }
    if (status == AUTOTUNE_OK)
        return error_raise(&redefinition);
    if (cause)
        return FAIL(status, "it does not compile: %s", cause);
    return first ? FAIL(status, "%s: %s", outcome.message, first) : error_raise(&outcome);
}

/* A variant that rests on a file outside the fingerprint could win, and go on winning after that
 * file had changed. */
static autotune_status require_known(const variant_set *set, json_t *read) {
    const char *path = NULL;
    json_t *stamp = NULL;
    if (set->inputs.unknown.status != AUTOTUNE_OK)
        return FAIL(AUTOTUNE_ERROR_WORKLOAD, "the compiler does not tell what it links: %s",
                    set->inputs.unknown.message);
    json_object_foreach(read, path, stamp) {
        if (!json_object_get(set->inputs.files, path))
            return FAIL(AUTOTUNE_ERROR_WORKLOAD,
                        "it reads %s, where a change would go unseen; name that file in a plain "
                        "#include, even under #if 0",
                        path);
    }
    return AUTOTUNE_OK;
}

static autotune_status build(variant *self, json_t *read) {
    build_order order;
    char *log = NULL;
    TRY(variant_order(self, read, &order));
    autotune_status status = self->owner->tools->build(&order, &self->code, &log);
    if (log)
        status = read_log(self, status, log);
    free(log);
    free((void *)order.options);
    return status == AUTOTUNE_OK ? require_known(self->owner, read) : status;
}

autotune_status variant_compile(variant *self) {
    const variant_set *set = self->owner;
    hash key = key_of(self);
    bool keeps = set->inputs.files && !set->inputs.by_code;
    if (keeps && code_cache_read(&key, &self->code))
        return AUTOTUNE_OK;
    json_t *read = json_object();
    autotune_status status = read ? build(self, read) : OUT_OF_MEMORY("a kernel's inputs");
    json_decref(read);
    if (status == AUTOTUNE_OK && keeps && inputs_are_current(set->inputs.files))
        code_cache_write(&key, &self->code);
    return status;
}
