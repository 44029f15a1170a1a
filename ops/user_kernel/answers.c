#include "ops/user_kernel/answers.h"

#include "base/element.h"

#include <math.h>
#include <string.h>

static const t1_answer *find_answer(const t1_spec *spec, size_t argument) {
    for (size_t i = 0; i < spec->answer_count; i++)
        if (spec->answers[i].target == argument)
            return &spec->answers[i];
    return NULL;
}

/* Two variants may err on opposite sides of the answer. No bound follows for what is updated in
 * place, whose later launches start from different values, or for integers' bytes. */
void answers_relax_check(const t1_spec *spec, size_t argument, autotune_buffers *list) {
    const t1_argument *of = &spec->arguments[argument];
    const t1_answer *given = find_answer(spec, argument);
    if (!given || given->threshold <= 0)
        return;
    double apart = 2 * given->threshold;
    bool relative = given->method == T1_EACH_RELATIVE_ERROR;
    if (of->read || of->type->element == AUTOTUNE_BYTES || (relative && given->threshold >= 1))
        autotune_buffers_tolerance(list, of->name, INFINITY, 0);
    else if (relative)
        autotune_buffers_tolerance(list, of->name, 0, apart / (1 - given->threshold));
    else
        autotune_buffers_tolerance(list, of->name, apart, 0);
}

static autotune_status run_reference(answers *self, argument_data *data) {
    const t1_spec *spec = &self->kernel->spec;
    variant_set *set = &self->kernel->reference;
    variant *plain = NULL;
    TRY(variants_find(set, json_incref(self->kernel->usual->config), &plain));
    TRY(variants_load(set, plain));
    TRY(argument_data_make(data, spec, &set->device));
    TRY(set->tools->launch(plain->loaded, data->pointers));
    for (size_t i = 0; i < spec->argument_count; i++) {
        if (!spec->arguments[i].written || self->expected[i])
            continue;
        self->expected[i] = malloc(t1_bytes(&spec->arguments[i]));
        if (!self->expected[i])
            return OUT_OF_MEMORY("its results");
        memcpy(self->expected[i], data->pointers[i], t1_bytes(&spec->arguments[i]));
    }
    return AUTOTUNE_OK;
}

static autotune_status make_answers(answers *self) {
    const t1_spec *spec = &self->kernel->spec;
    answers_free(self);
    for (size_t i = 0; i < spec->answer_count; i++) {
        const t1_answer *each = &spec->answers[i];
        autotune_status status = argument_on_host(&spec->arguments[each->target], &each->fill,
                                                  &self->expected[each->target]);
        if (status != AUTOTUNE_OK)
            return FAIL_WITHIN(status, "ReferenceArguments[%zu]", i);
    }
    argument_data data = {0};
    autotune_status status = spec->reference.name ? run_reference(self, &data) : AUTOTUNE_OK;
    argument_data_free(&data);
    self->made = status == AUTOTUNE_OK;
    return self->made ? status : FAIL_WITHIN(status, "%s", "ReferenceKernel");
}

/* An element may be off by `absolute + relative * |expected|`, and all together by `total`. */
typedef struct limits {
    double absolute, relative, total;
} limits;

static double root_mean_square(const t1_argument *of, const void *data) {
    double squares = 0;
    for (size_t i = 0; i < of->count; i++) {
        double number = t1_load(of->type, data, i);
        squares += isfinite(number) ? number * number : 0;
    }
    return sqrt(squares / (double)of->count);
}

static limits limits_for(const answers *self, size_t index) {
    const t1_argument *of = &self->kernel->spec.arguments[index];
    const t1_answer *given = find_answer(&self->kernel->spec, index);
    if (given && given->threshold >= 0 && given->method == T1_SUM_OF_ERRORS)
        return (limits){given->threshold, 0, given->threshold};
    if (given && given->threshold >= 0)
        return given->method == T1_EACH_ERROR ? (limits){given->threshold, 0, INFINITY}
                                              : (limits){0, given->threshold, INFINITY};
    if (self->atol > 0 || self->rtol > 0)
        return (limits){self->atol, self->rtol, INFINITY};
    if (of->type->element == AUTOTUNE_BYTES)
        return (limits){0, 0, INFINITY};
    /* The least that the check against the default variant allows an element. */
    double share = fmax(0x1p-10, 4 * element_epsilon(of->type->element));
    return (limits){share * root_mean_square(of, self->expected[index]), share, INFINITY};
}

static autotune_status compare(const t1_argument *of, const char *got, const char *expected,
                               limits allowed) {
    size_t size = of->type->size;
    double total = 0;
    for (size_t i = 0; i < of->count; i++) {
        if (memcmp(got + i * size, expected + i * size, size) == 0)
            continue;
        double is = t1_load(of->type, got, i);
        double should = t1_load(of->type, expected, i);
        /* Large integers that differ may be the same double. */
        double error =
            of->type->element == AUTOTUNE_BYTES ? fmax(fabs(is - should), 1) : fabs(is - should);
        double limit = allowed.absolute + (should == 0 ? 0 : allowed.relative * fabs(should));
        if (!(error <= limit) || !isfinite(should))
            return FAIL(AUTOTUNE_ERROR_WORKLOAD,
                        "'%s': element %zu is %.7g, and the reference has %.7g; the limit is %.3g",
                        of->name, i, is, should, limit);
        total += error;
    }
    return total <= allowed.total
               ? AUTOTUNE_OK
               : FAIL(AUTOTUNE_ERROR_WORKLOAD,
                      "'%s': its differences from the reference add up to %.3g; the limit is %.3g",
                      of->name, total, allowed.total);
}

static autotune_status verify_one(const answers *self, const argument_data *data, size_t index) {
    const t1_argument *of = &data->spec->arguments[index];
    char *got = malloc(t1_bytes(of));
    autotune_status status =
        got ? data->on->kind->read(data->on, got, data->pointers[index], t1_bytes(of))
            : OUT_OF_MEMORY("a kernel's results");
    if (status == AUTOTUNE_OK)
        status = compare(of, got, self->expected[index], limits_for(self, index));
    free(got);
    return status;
}

autotune_status answers_verify(answers *self, const argument_data *data) {
    if (!self->made)
        TRY(make_answers(self));
    for (size_t i = 0; i < data->spec->argument_count; i++)
        if (self->expected[i])
            TRY(verify_one(self, data, i));
    return AUTOTUNE_OK;
}

void answers_free(answers *self) {
    for (size_t i = 0; i < T1_MOST_ARGUMENTS; i++)
        free(self->expected[i]);
    *self = (answers){self->kernel, self->atol, self->rtol};
}
