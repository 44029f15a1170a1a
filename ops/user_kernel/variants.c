#include "ops/user_kernel/variants.h"

#include "base/text.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

static const double usual_timeout_seconds = 300;

static autotune_status choose_toolchain(variant_set *self, t1_language language) {
    self->tools = language == T1_C ? &c_toolchain : NULL;
#ifdef AUTOTUNE_CUDA
    self->tools = language == T1_CUDA ? &cuda_toolchain : self->tools;
#else
    if (language == T1_CUDA)
        return FAIL(AUTOTUNE_ERROR_DEVICE,
                    "the kernel is CUDA, and this build has no CUDA back end");
#endif
    return self->tools ? AUTOTUNE_OK
                       : INVALID("Language is %s; only C and CUDA kernels can be tuned",
                                 t1_language_names[language]);
}

/* With the file's own name and lines in the compiler's messages. */
autotune_status variants_read_source(variant_set *self, const t1_spec *spec,
                                     const t1_function *function) {
    size_t size = 0;
    TRY(user_source_read(&self->source, spec, function));
    FILE *out = open_memstream(&self->text, &size);
    if (!out)
        return OUT_OF_MEMORY("a kernel's source");
    fputs("#line 1 \"", out);
    for (const char *at = user_source_name(&self->source); *at; at++)
        fputc((unsigned char)*at < ' ' || strchr("\"\\?", *at) ? '_' : *at, out);
    fprintf(out, "\"\n%s\n\n#line 1 \"the call with the spec's Arguments\"\n", self->source.text);
    self->tools->write_glue(&self->source, out);
    return fclose(out) == 0 && self->text ? AUTOTUNE_OK : OUT_OF_MEMORY("a kernel's source");
}

autotune_status variants_open(variant_set *self, const t1_spec *spec, const t1_function *function,
                              const char *device_name, void *stream) {
    t1_language language = function == &spec->reference ? T1_C : spec->language;
    const char *timeout = text_from_environment("AUTOTUNE_TRIAL_TIMEOUT");
    *self = (variant_set){0};
    if (!timeout || !text_to_real(timeout, &self->timeout_seconds) || self->timeout_seconds <= 0)
        self->timeout_seconds = usual_timeout_seconds;
    TRY(choose_toolchain(self, language));
    const char *kind = self->tools->device_kind;
    if (device_name && (strcspn(device_name, ":") != strlen(kind) ||
                        strncmp(device_name, kind, strlen(kind)) != 0))
        return INVALID("a %s kernel runs on %s, not on '%s'", t1_language_names[language], kind,
                       device_name);
    TRY(variants_read_source(self, spec, function));
    TRY(device_open(&self->device, device_name ? device_name : kind, stream));
    return self->tools->describe(self->compiler, sizeof self->compiler);
}

static void variant_free(variant *self) {
    if (self->loaded)
        self->owner->tools->unload(self->loaded);
    for (size_t i = 0; self->flags && self->flags[i]; i++)
        free(self->flags[i]);
    free(self->flags);
    free(self->header);
    free(self->code.bytes);
    json_decref(self->config);
    free(self);
}

void variants_close(variant_set *self) {
    for (variant *next = NULL; self->first; self->first = next) {
        next = self->first->next;
        variant_free(self->first);
    }
    free(self->text);
    json_decref(self->inputs.files);
    user_source_free(&self->source);
    device_close(&self->device);
    *self = (variant_set){0};
}

autotune_status variants_find(variant_set *self, json_t *config, variant **found) {
    variant *made = self->first;
    while (made && !json_equal(made->config, config))
        made = made->next;
    if (made) {
        json_decref(config);
        *found = made;
        return AUTOTUNE_OK;
    }
    made = config ? calloc(1, sizeof *made) : NULL;
    if (!made) {
        json_decref(config);
        return OUT_OF_MEMORY("a variant");
    }
    made->owner = self;
    made->next = self->first;
    made->config = config;
    if (self->tools != &c_toolchain)
        error_keep(&made->failure, t1_shape(self->source.spec, config, made->shape));
    autotune_status status = variant_write_defines(made);
    if (status == AUTOTUNE_OK)
        *found = self->first = made;
    else
        variant_free(made);
    return status;
}

static bool needs_compiling(const variant *self) {
    return !self->code.bytes && !self->loaded && self->failure.status == AUTOTUNE_OK;
}

static void *compile_one(void *argument) {
    variant *self = argument;
    if (needs_compiling(self))
        error_keep(&self->failure, variant_compile(self));
    return NULL;
}

/* The threads take no signals, which are the program's. What gets no thread waits for its load. */
void variants_compile(variant *const *list, size_t count) {
    pthread_t threads[MOST_JOBS];
    size_t started = 0;
    sigset_t all;
    sigset_t earlier;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &earlier);
    for (size_t i = 0; i < count && i < MOST_JOBS; i++)
        if (needs_compiling(list[i]))
            started += pthread_create(&threads[started], NULL, compile_one, list[i]) == 0;
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    while (started)
        pthread_join(threads[--started], NULL);
}

autotune_status variants_load(variant_set *self, variant *wanted) {
    compile_one(wanted);
    TRY(error_raise(&wanted->failure));
    if (wanted->loaded)
        return AUTOTUNE_OK;
    TRY(self->tools->load(&self->source, &self->device, &wanted->code, wanted->shape,
                          &wanted->loaded));
    free(wanted->code.bytes);
    wanted->code = (compiled_code){0};
    return AUTOTUNE_OK;
}
