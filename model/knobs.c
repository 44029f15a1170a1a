#include "model/knobs.h"

#include "base/array.h"
#include "base/text.h"
#include "ops/tune_op.h"

#include <stdlib.h>
#include <string.h>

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

static tuned_op *find_op(const model_knobs *self, const char *name) {
    char each[PROBLEM_NAME_SIZE];
    for (size_t i = 0; i < self->op_count; i++)
        if (strcmp(problem_name(&self->ops[i].problem, each), name) == 0)
            return &self->ops[i];
    return NULL;
}

const kernel_problem *knobs_find_op(const model_knobs *self, const char *name) {
    const tuned_op *op = find_op(self, name);
    return op ? &op->problem : NULL;
}

/* An op's knob exists under each precision whose step has that op. */
static autotune_status note_op(model_knobs *self, const kernel_problem *problem, size_t under) {
    char name[PROBLEM_NAME_SIZE];
    tuned_op *op = find_op(self, problem_name(problem, name));
    if (!op)
        op = ARRAY_PUSH(self->ops, self->op_count);
    if (!op)
        return OUT_OF_MEMORY("a model's knobs");
    op->problem = *problem;
    op->precisions |= 1U << under;
    return AUTOTUNE_OK;
}

static autotune_status note_ops(model_knobs *self, const autotune_trainer *trainer, size_t under) {
    const backend *kernels = trainer->engine.backend;
    program step;
    recipe how = {&precisions[under], COMPILE_MAX_AUTOTUNE, FORM_FUSED, kernels->optional_flags};
    autotune_status status = program_compile(&step, trainer->graph, &trainer->rule, how,
                                             PURPOSE_TRAIN, trainer->batch_size);
    for (size_t n = 0; n < step.instruction_count && status == AUTOTUNE_OK; n++)
        if (kernels->is_worth_tuning(&step.instructions[n].problem))
            status = note_op(self, &step.instructions[n].problem, under);
    program_free(&step);
    return status;
}

static autotune_status add_op(autotune_space *space, const engine *on, const tuned_op *op) {
    char name[PROBLEM_NAME_SIZE];
    char variants[VARIANT_LIST_SIZE];
    char condition[160] = "precision in (";
    for (size_t i = 0; i < PRECISIONS; i++)
        if (op->precisions & 1U << i)
            text_append(condition, sizeof condition, "'%s',", precisions[i].name);
    text_append(condition, sizeof condition, ") and compile == '%s'",
                compile_modes[COMPILE_MAX_AUTOTUNE]);
    if (op->problem.op == KERNEL_UPDATE)
        text_append(condition, sizeof condition, " and optimizer == '%s'",
                    optimizer_forms[FORM_FUSED]);
    TRY(autotune_space_add(space, problem_name(&op->problem, name),
                           engine_variant_names(on, &op->problem, variants, sizeof variants)));
    return autotune_space_when(space, name, condition);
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
    const char *names[PRECISIONS + 1] = {0};
    for (size_t i = 0; i < PRECISIONS; i++)
        names[i] = precisions[i].name;
    TRY(add_named(self->space, "precision", names));
    TRY(add_named(self->space, "compile", compile_modes));
    TRY(add_named(self->space, "optimizer", optimizer_forms));
    /* Ops are tuned in the order of their knobs until the time for that is spent, so those of the
     * precision that is likeliest to win come first. */
    const size_t order[PRECISIONS] = {PRECISION_BF16, PRECISION_TF32, PRECISION_FP16,
                                      PRECISION_FP32};
    const engine *on = &trainer->engine;
    for (size_t place = 0; place < PRECISIONS; place++) {
        size_t i = order[place];
        const char *reason = on->backend->refuses_precision(on, precisions[i].name);
        TRY(reason ? leave_out(self->space, &precisions[i], reason) : note_ops(self, trainer, i));
    }
    for (size_t i = 0; i < self->op_count; i++)
        TRY(add_op(self->space, on, &self->ops[i]));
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
    for (const precision *each = precisions; each < precisions + PRECISIONS; each++)
        if (strcmp(each->name, autotune_config_get(config, "precision")) == 0)
            how.precision = each;
    json_t *variants = json_object();
    for (size_t i = 0; i < self->op_count; i++) {
        char name[PROBLEM_NAME_SIZE];
        const char *variant =
            autotune_config_get(config, problem_name(&self->ops[i].problem, name));
        if (variant)
            variants = json_put(variants, name, json_string(variant));
    }
    return variants ? trainer_configure(trainer, how, variants) : OUT_OF_MEMORY("a configuration");
}
