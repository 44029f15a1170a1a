/* compile.c - one variant through its compiler, and what the compiler's messages mean for it. */
#include "ops/user_kernel/variants.h"

#include "base/log.h"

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

static hash key_of(const variant *self) {
    const variant_set *set = self->owner;
    hash key = set->source.sum;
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

autotune_status variant_compile(variant *self) {
    const variant_set *set = self->owner;
    hash key = key_of(self);
    if (!set->source.untraced && code_cache_read(&key, &self->code))
        return AUTOTUNE_OK;
    const char **options = list_options(self);
    if (!options)
        return OUT_OF_MEMORY("a compiler's options");
    char *log = NULL;
    build_order order = {&set->source, &set->device, set->text, options, set->timeout_seconds};
    autotune_status status = set->tools->build(&order, &self->code, &log);
    if (log)
        status = read_log(self, status, log);
    free(log);
    free(options);
    if (status == AUTOTUNE_OK && user_source_is_current(&set->source))
        code_cache_write(&key, &self->code);
    return status;
}
