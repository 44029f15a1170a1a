/* kernel.c - opening a user's kernel, and running its current variant. */
#include "ops/user_kernel/kernel.h"

#include "base/array.h"
#include "base/sized.h"
#include "device/cpu.h"

#include <sched.h>

/* More would have the strategy guess too far ahead of its results. */
enum { MOST_USUAL_JOBS = 16 };

static size_t usual_jobs(void) {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    return size_min((size_t)cpu_within_quota(cores), MOST_USUAL_JOBS);
}

static autotune_status prepare(autotune_kernel *self, const autotune_kernel_options *options) {
    const t1_spec *spec = &self->spec;
    json_t *config = NULL;
    TRY(variants_open(&self->variants, spec, &spec->kernel, options->device, options->stream));
    if (spec->reference.name)
        TRY(variants_open(&self->reference, spec, &spec->reference, NULL, NULL));
    TRY(user_space_find_default(spec, &config));
    TRY(variants_find(&self->variants, config, &self->usual));
    self->current = self->usual;
    return user_kernel_identify(self);
}

autotune_status autotune_kernel_open(const char *spec_path, const autotune_kernel_options *given,
                                     autotune_kernel **kernel) {
    autotune_kernel_options options;
    if (kernel)
        *kernel = NULL;
    if (!spec_path || !kernel)
        return INVALID("the spec's path, or the place for the kernel, is NULL");
    TRY(sized_read(&options, sizeof options, given, "autotune_kernel_options"));
    if (options.jobs > MOST_JOBS)
        return INVALID("options.jobs is %zu; it must be from 1 to %d", options.jobs, MOST_JOBS);
    autotune_kernel *self = calloc(1, sizeof *self);
    if (!self)
        return OUT_OF_MEMORY("a kernel");
    self->jobs = options.jobs ? options.jobs : usual_jobs();
    kept_error outcome = {0};
    autotune_status status = t1_read(&self->spec, spec_path);
    if (status == AUTOTUNE_OK && (status = prepare(self, &options)) != AUTOTUNE_OK)
        status = FAIL_WITHIN(status, "%s", spec_path);
    if (error_keep(&outcome, status) == AUTOTUNE_OK)
        *kernel = self;
    else
        autotune_kernel_close(self);
    return error_raise(&outcome);
}

void autotune_kernel_close(autotune_kernel *self) {
    if (!self)
        return;
    variants_close(&self->variants);
    variants_close(&self->reference);
    t1_free(&self->spec);
    json_decref(self->shortlists);
    free(self->signature);
    free(self->prefix);
    free(self);
}

autotune_status user_kernel_select(autotune_kernel *self, const autotune_config *config,
                                   const char *prefix) {
    json_t *own = NULL;
    variant *wanted = NULL;
    TRY(user_space_extract(&self->spec, config, prefix, &own));
    TRY(variants_find(&self->variants, own, &wanted));
    TRY(variants_load(&self->variants, wanted));
    self->current = wanted;
    return AUTOTUNE_OK;
}

autotune_status autotune_kernel_run(autotune_kernel *self, void *const *arguments, size_t count) {
    if (!self || (count && !arguments))
        return INVALID("the kernel or its list of arguments is NULL");
    const t1_spec *spec = &self->spec;
    const toolchain *tools = self->variants.tools;
    if (count != spec->argument_count)
        return INVALID("%s has %zu Arguments, not %zu", spec->path, spec->argument_count, count);
    for (size_t i = 0; i < count; i++)
        if (!arguments[i] && spec->arguments[i].memory != T1_LOCAL)
            return INVALID("the argument '%s' is NULL", spec->arguments[i].name);
    if (!self->current->loaded) {
        TRY(user_kernel_find_version(self));
        TRY(variants_load(&self->variants, self->current));
    }
    if (tools->bind)
        TRY(tools->bind(self->current->loaded, arguments));
    return tools->launch(self->current->loaded, arguments);
}

const char *autotune_kernel_header(const autotune_kernel *self) {
    return self ? self->current->header : NULL;
}

const char *const *autotune_kernel_flags(const autotune_kernel *self) {
    return self ? (const char *const *)self->current->flags : NULL;
}
