#include "model/knobs.h"

#include "base/array.h"
#include "base/text.h"
#include "ops/tune_op.h"

#include <stdlib.h>
#include <string.h>

const precision precisions[] = {
    {"fp32", AUTOTUNE_F32}, {"tf32", AUTOTUNE_F32}, {"bf16", AUTOTUNE_BF16},
    {"fp16", AUTOTUNE_F16}, {NULL, AUTOTUNE_F32},
};

/* In the order of compile_mode and optimizer_form. */
static const char *const compile_modes[] = {"eager", "default", "reduce-overhead", "max-autotune",
                                            NULL};
static const char *const optimizer_forms[] = {"per-tensor", "foreach", "fused", NULL};

static autotune_status add_named(autotune_space *space, const char *knob,
                                 const char *const *names) {
    char values[128] = "";
    for (size_t i = 0; names[i]; i++)
        text_append(values, sizeof values, "%s%s", i ? "," : "", names[i]);
    return autotune_space_add(space, knob, values);
}

const kernel_problem *knobs_find_op(const model_knobs *self, const char *name) {
    char each[PROBLEM_NAME_SIZE];
    for (size_t i = 0; i < self->op_count; i++)
        if (strcmp(problem_name(&self->ops[i], each), name) == 0)
            return &self->ops[i];
    return NULL;
}

/* Only products get a knob: the other ops wait on memory, and the widest vectors serve them. */
static autotune_status add_op(model_knobs *self, const engine *on, const kernel_problem *problem,
                              const precision *under) {
    char name[PROBLEM_NAME_SIZE];
    char variants[VARIANT_LIST_SIZE];
    char condition[96];
    if (problem->op != KERNEL_MATMUL || knobs_find_op(self, problem_name(problem, name)))
        return AUTOTUNE_OK;
    kernel_problem *kept = ARRAY_PUSH(self->ops, self->op_count);
    if (!kept)
        return OUT_OF_MEMORY("a model's knobs");
    *kept = *problem;
    snprintf(condition, sizeof condition, "precision == '%s' and compile == '%s'", under->name,
             compile_modes[COMPILE_MAX_AUTOTUNE]);
    TRY(autotune_space_add(self->space, name,
                           engine_variant_names(on, problem, variants, sizeof variants)));
    return autotune_space_when(self->space, name, condition);
}

static autotune_status add_ops(model_knobs *self, const autotune_trainer *trainer,
                               const precision *under) {
    program step;
    recipe how = {under->type, COMPILE_MAX_AUTOTUNE, FORM_FUSED};
    autotune_status status = program_compile(&step, trainer->graph, &trainer->rule, how,
                                             PURPOSE_TRAIN, trainer->batch_size);
    for (size_t n = 0; n < step.instruction_count && status == AUTOTUNE_OK; n++)
        status = add_op(self, &trainer->engine, &step.instructions[n].problem, under);
    program_free(&step);
    return status;
}

/* A constraint, so that banning the value is fine on any machine and pinning it says why not. */
static autotune_status leave_out(autotune_space *space, const precision *refused,
                                 const char *reason) {
    char rule[256];
    snprintf(rule, sizeof rule, "precision != '%s' # %s", refused->name, reason);
    return autotune_space_require(space, rule);
}

autotune_status knobs_declare(model_knobs *self, const autotune_trainer *trainer) {
    *self = (model_knobs){.space = autotune_space_new()};
    if (!self->space)
        return AUTOTUNE_ERROR_MEMORY;
    const char *names[COUNT_OF(precisions)];
    for (size_t i = 0; i < COUNT_OF(precisions); i++)
        names[i] = precisions[i].name;
    TRY(add_named(self->space, "precision", names));
    TRY(add_named(self->space, "compile", compile_modes));
    TRY(add_named(self->space, "optimizer", optimizer_forms));
    for (const precision *each = precisions; each->name; each++) {
        const char *reason = trainer->engine.backend->refuses_precision(each->name);
        TRY(reason ? leave_out(self->space, each, reason) : add_ops(self, trainer, each));
    }
    return AUTOTUNE_OK;
}

void knobs_free(model_knobs *self) {
    autotune_space_free(self->space);
    free(self->ops);
}

autotune_status knobs_apply(const model_knobs *self, const autotune_config *config,
                            autotune_trainer *trainer) {
    recipe how = {
        .compile = (compile_mode)text_index(compile_modes, autotune_config_get(config, "compile")),
        .form =
            (optimizer_form)text_index(optimizer_forms, autotune_config_get(config, "optimizer")),
    };
    for (const precision *each = precisions; each->name; each++)
        if (strcmp(each->name, autotune_config_get(config, "precision")) == 0)
            how.type = each->type;
    json_t *variants = json_object();
    for (size_t i = 0; i < self->op_count; i++) {
        char name[PROBLEM_NAME_SIZE];
        const char *variant = autotune_config_get(config, problem_name(&self->ops[i], name));
        if (variant)
            variants = json_put(variants, name, json_string(variant));
    }
    return variants ? trainer_configure(trainer, how, variants) : OUT_OF_MEMORY("a configuration");
}
