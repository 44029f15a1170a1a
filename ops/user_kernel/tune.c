/* tune.c - a user's kernel as a workload, in which a step is one launch. */
#include "ops/user_kernel/answers.h"

#include "base/sized.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

typedef struct tuning {
    autotune_kernel *kernel;
    argument_data data;
    answers answers;
    void *copies[T1_MOST_ARGUMENTS]; /* on the device, of integers that are updated in place */
} tuning;

static int apply(void *user, const autotune_config *config) {
    tuning *self = user;
    const toolchain *tools = self->kernel->variants.tools;
    TRY(user_kernel_select(self->kernel, config, ""));
    return tools->bind ? (int)tools->bind(self->kernel->current->loaded, self->data.pointers) : 0;
}

static int step(void *user) {
    tuning *self = user;
    return (int)self->kernel->variants.tools->launch(self->kernel->current->loaded,
                                                     self->data.pointers);
}

static void prepare(void *user, const autotune_config *const *configs, size_t count) {
    autotune_kernel *kernel = ((tuning *)user)->kernel;
    variant *batch[MOST_JOBS];
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        json_t *own = NULL;
        found += user_space_extract(&kernel->spec, configs[i], "", &own) == AUTOTUNE_OK &&
                 variants_find(&kernel->variants, own, &batch[found]) == AUTOTUNE_OK;
    }
    variants_compile(batch, found);
}

static int verify(void *user) {
    tuning *self = user;
    return (int)answers_verify(&self->answers, &self->data);
}

/* State of bytes is restored but never compared, so such integers are compared through a copy. */
static bool needs_copy(const t1_argument *argument) {
    return argument->read && argument->written && argument->type->element == AUTOTUNE_BYTES;
}

static void list_argument(tuning *self, size_t index, autotune_buffers *list) {
    const t1_argument *each = &self->data.spec->arguments[index];
    void *data = self->data.pointers[index];
    device *on = self->data.on;
    size_t bytes = t1_bytes(each);
    bool whole = each->type->element == AUTOTUNE_BYTES;
    /* Inputs are restored too, or a variant that wrote to them would spoil all later trials. */
    if (!each->written) {
        autotune_buffers_add(list, each->name, data, bytes, AUTOTUNE_BYTES, AUTOTUNE_STATE);
        return;
    }
    autotune_buffers_add(list, each->name, data, whole ? bytes : each->count, each->type->element,
                         each->read ? AUTOTUNE_STATE : AUTOTUNE_OUTPUT);
    if (needs_copy(each)) {
        bool copied = on->kind->write(on, self->copies[index], data, bytes) == AUTOTUNE_OK;
        autotune_buffers_add(list, each->name, copied ? self->copies[index] : NULL, bytes,
                             AUTOTUNE_BYTES, AUTOTUNE_OUTPUT);
    }
    answers_relax_check(self->data.spec, index, list);
}

static void buffers(void *user, autotune_buffers *list) {
    tuning *self = user;
    for (size_t i = 0; i < self->data.spec->argument_count; i++)
        if (self->data.spec->arguments[i].memory == T1_VECTOR)
            list_argument(self, i, list);
}

static autotune_status make_data(tuning *self) {
    const t1_spec *spec = &self->kernel->spec;
    device *on = &self->kernel->variants.device;
    TRY(argument_data_make(&self->data, spec, on));
    for (size_t i = 0; i < spec->argument_count; i++)
        if (needs_copy(&spec->arguments[i]))
            TRY(on->kind->allocate(on, t1_bytes(&spec->arguments[i]), &self->copies[i]));
    return AUTOTUNE_OK;
}

/* The tuner speaks of steps and buffers; the cure is in the spec. */
static autotune_status advise(autotune_status status) {
    char message[ERROR_MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s", autotune_last_error());
    char *aside = strstr(message, " (each step must write its outputs whole");
    if (aside)
        return FAIL(status,
                    "%.*s; make it ReadWrite if the kernel reads it or leaves some of it alone, "
                    "and mind that Random numbers may be negative",
                    (int)(aside - message), message);
    if (strstr(message, "it changes nothing that is compared"))
        return FAIL(status, "the default variant writes nothing but zeros, so any variant would "
                            "pass; check each argument's AccessType and FillType");
    return status;
}

static autotune_status search_kernel(tuning *self, autotune_space *space,
                                     const autotune_options *options, autotune_result **result) {
    autotune_kernel *kernel = self->kernel;
    const t1_spec *spec = &kernel->spec;
    const device *on = &kernel->variants.device;
    char device_name[32];
    snprintf(device_name, sizeof device_name, "%s:%d", on->kind->name, on->ordinal);
    TRY(user_kernel_find_version(kernel));
    TRY(user_space_declare(spec, kernel->usual->config, "", space));
    TRY(make_data(self));
    autotune_workload work = {
        .size = sizeof work,
        .signature = kernel->signature,
        .space = space,
        .user = self,
        .apply = apply,
        .step = step,
        .buffers = buffers,
        .device = device_name,
        .stream = on->stream,
        .version = kernel->version,
        .prepare = prepare,
        .prepare_count = kernel->jobs,
        .verify = spec->answer_count || spec->reference.name ? verify : NULL,
    };
    autotune_status status = autotune_search(&work, options, result);
    return status == AUTOTUNE_ERROR_WORKLOAD ? advise(status) : status;
}

static autotune_status read_options(autotune_kernel *kernel, const autotune_options *given,
                                    autotune_options *options) {
    TRY(sized_read(options, sizeof *options, given, "autotune_options"));
    options->size = sizeof *options;
    if (options->budget_seconds == 0 && !text_from_environment("AUTOTUNE_BUDGET"))
        options->budget_seconds = kernel->spec.budget_seconds;
    if (options->trial_timeout_seconds > 0)
        kernel->variants.timeout_seconds = options->trial_timeout_seconds;
    return AUTOTUNE_OK;
}

autotune_status autotune_kernel_tune(autotune_kernel *kernel, const autotune_options *given,
                                     autotune_result **result) {
    autotune_options options;
    if (result)
        *result = NULL;
    if (!kernel)
        return INVALID("the kernel is NULL");
    TRY(read_options(kernel, given, &options));
    tuning self = {kernel, .answers = {kernel, options.atol, options.rtol}};
    autotune_space *space = autotune_space_new();
    autotune_status status =
        space ? search_kernel(&self, space, &options, result) : AUTOTUNE_ERROR_MEMORY;
    kept_error outcome = {0};
    if (status != AUTOTUNE_OK)
        error_keep(&outcome, FAIL_WITHIN(status, "%s", kernel->spec.path));
    autotune_space_free(space);
    for (size_t i = 0; i < kernel->spec.argument_count; i++)
        if (self.copies[i])
            self.data.on->kind->release(self.data.on, self.copies[i]);
    answers_free(&self.answers);
    argument_data_free(&self.data);
    return error_raise(&outcome);
}
