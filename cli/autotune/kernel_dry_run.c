/* kernel_dry_run.c - what a spec asks for, found without its source, its device or a compiler. */
#include "cli/autotune/kernel.h"

#include "base/log.h"
#include "base/text.h"
#include "cli/output.h"
#include "search/walk.h"

#include <unistd.h>

enum { COUNTING_EFFORT = 30 * WALK_LONG_EFFORT };

typedef struct survey {
    t1_spec spec;
    json_t *usual;
    autotune_space *declared, *space;
    walk all;
    size_t count;
    unsigned shape[T1_SHAPE_SIZE];
} survey;

static autotune_status count_space(survey *self, const char *pins) {
    const t1_spec *spec = &self->spec;
    TRY(user_space_find_default(spec, &self->usual));
    if (spec->language == T1_CUDA && t1_shape(spec, self->usual, self->shape) != AUTOTUNE_OK)
        return FAIL_WITHIN(AUTOTUNE_ERROR_INVALID, "%s", "the default variant");
    TRY(user_space_declare(spec, self->usual, "", self->declared));
    TRY(space_resolve(self->declared, pins, &self->space));
    TRY(walk_open(&self->all, self->space));
    self->all.effort_left = COUNTING_EFFORT;
    for (bool found = true; found; self->count += found)
        TRY(walk_next(&self->all, &found));
    return AUTOTUNE_OK;
}

static json_t *survey_to_json(const survey *self) {
    const t1_spec *spec = &self->spec;
    json_t *knobs = json_object();
    json_t *listed = json_array();
    for (size_t k = 0; k < spec->knob_count; k++)
        knobs = json_put(knobs, spec->knobs[k].name, json_incref(spec->knobs[k].values));
    for (size_t i = 0; i < spec->argument_count; i++) {
        const t1_argument *each = &spec->arguments[i];
        listed = json_push(listed,
                           json_pack("{ss ss sI sb}", "name", each->name, "type", each->type->name,
                                     "count", (json_int_t)each->count, "written", each->written));
    }
    return json_pack("{ss ss so sO sO so so so}", "kernel", spec->kernel.name, "language",
                     t1_language_names[spec->language], "knobs", knobs, "conditions",
                     spec->conditions, "default", self->usual, "configurations",
                     self->all.finished ? json_integer((json_int_t)self->count) : json_null(),
                     "arguments", listed, "launch", kernel_shape_to_json(self->shape));
}

static void print_survey(const survey *self) {
    const t1_spec *spec = &self->spec;
    print_field("kernel", "%s, in %s", spec->kernel.name, t1_language_names[spec->language]);
    for (size_t k = 0; k < spec->knob_count; k++) {
        const t1_knob *each = &spec->knobs[k];
        char values[512] = "";
        for (size_t i = 0; i < json_array_size(each->values); i++)
            text_append(values, sizeof values, " %s",
                        json_string_value(json_array_get(each->values, i)));
        print_field(k ? "" : "default", "%s=%s, of%s", each->name,
                    json_text_at(self->usual, each->name), values);
    }
    for (size_t i = 0; i < json_array_size(spec->conditions); i++)
        print_field(i ? "" : "conditions", "%s",
                    json_string_value(json_array_get(spec->conditions, i)));
    for (size_t i = 0; i < spec->argument_count; i++) {
        const t1_argument *each = &spec->arguments[i];
        const char *label = i ? "" : "arguments";
        if (each->memory == T1_LOCAL)
            print_field(label, "%s: %s %s, in shared memory", each->name, each->local_size,
                        each->type->name);
        else
            print_field(label, "%s: %zu %s%s", each->name, each->count, each->type->name,
                        each->written ? ", checked" : "");
    }
    if (spec->language == T1_CUDA)
        kernel_print_shape(self->shape);
    print_field("space", "%s%zu configurations", self->all.finished ? "" : "at least ",
                self->count);
}

static autotune_status describe(survey *self, const arguments *given) {
    const t1_spec *spec = &self->spec;
    TRY(t1_read(&self->spec, given->operand));
    autotune_status status = count_space(self, given->pins);
    if (status != AUTOTUNE_OK)
        return FAIL_WITHIN(status, "%s", given->operand);
    if (spec->language != T1_C && spec->language != T1_CUDA)
        LOG_WARNING("only C and CUDA kernels can be tuned, and this is %s",
                    t1_language_names[spec->language]);
    else if (access(spec->kernel.path, R_OK) != 0)
        LOG_WARNING("tuning needs %s, which cannot be read", spec->kernel.path);
    if (!given->flags[FLAG_JSON].text) {
        print_survey(self);
        return AUTOTUNE_OK;
    }
    json_t *object = survey_to_json(self);
    status = print_json(object);
    json_decref(object);
    return status;
}

autotune_status kernel_describe_spec(const arguments *given) {
    survey self = {.declared = autotune_space_new()};
    autotune_status status = self.declared ? describe(&self, given) : AUTOTUNE_ERROR_MEMORY;
    walk_close(&self.all);
    autotune_space_free(self.space);
    autotune_space_free(self.declared);
    json_decref(self.usual);
    t1_free(&self.spec);
    return status;
}
