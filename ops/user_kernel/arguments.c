#include "ops/user_kernel/arguments.h"

#include "base/error.h"

autotune_status argument_on_host(const t1_argument *argument, const t1_fill *fill, void **data) {
    *data = malloc(t1_bytes(argument));
    autotune_status status =
        *data ? t1_make_data(argument, fill, *data)
              : FAIL(AUTOTUNE_ERROR_MEMORY, "out of memory for its %zu bytes", t1_bytes(argument));
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "argument '%s'", argument->name);
}

static autotune_status make_one(const t1_argument *argument, device *on, void **pointer) {
    if (argument->memory == T1_SCALAR)
        return argument_on_host(argument, &argument->fill, pointer);
    void *host = NULL;
    autotune_status status = argument_on_host(argument, &argument->fill, &host);
    if (status == AUTOTUNE_OK)
        status = on->kind->allocate(on, t1_bytes(argument), pointer);
    if (status == AUTOTUNE_OK)
        status = on->kind->write(on, *pointer, host, t1_bytes(argument));
    free(host);
    return status;
}

autotune_status argument_data_make(argument_data *self, const t1_spec *spec, device *on) {
    *self = (argument_data){spec, on};
    for (size_t i = 0; i < spec->argument_count; i++)
        if (spec->arguments[i].memory != T1_LOCAL)
            TRY(make_one(&spec->arguments[i], on, &self->pointers[i]));
    return AUTOTUNE_OK;
}

void argument_data_free(argument_data *self) {
    for (size_t i = 0; self->spec && i < self->spec->argument_count; i++) {
        if (self->spec->arguments[i].memory == T1_SCALAR)
            free(self->pointers[i]);
        else if (self->pointers[i])
            self->on->kind->release(self->on, self->pointers[i]);
    }
    *self = (argument_data){0};
}
