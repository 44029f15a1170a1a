#include "model/knobs.h"

#include "base/array.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* In the order of compile_mode, optimizer_form and image_layout. */
static const char *const compile_modes[] = {"eager", "default", "reduce-overhead", "max-autotune",
                                            NULL};
static const char *const optimizer_forms[] = {"per-tensor", "foreach", "fused", NULL};
static const char *const layouts[] = {"nchw", "nhwc", "blocked", NULL};

/* From the baseline to the likeliest winner, since a search tries a knob's last value first. */
static const size_t precision_order[PRECISIONS] = {PRECISION_FP32, PRECISION_INT16, PRECISION_TF32,
                                                   PRECISION_FP16, PRECISION_BF16};

static autotune_status add_named(autotune_space *space, const char *knob,
                                 const char *const *names) {
    char values[128] = "";
    for (size_t i = 0; names[i]; i++)
        text_append(values, sizeof values, "%s%s", i ? "," : "", names[i]);
    return autotune_space_add(space, knob, values);
}

static tuned_op *find_op(const model_knobs *self, const char *name) {
    for (size_t i = 0; i < self->op_count; i++)
        if (strcmp(self->ops[i].name, name) == 0)
            return &self->ops[i];
    return NULL;
}

const char *knobs_shortlist(model_knobs *self, const engine *on, const char *knob) {
    const tuned_op *op = find_op(self, knob);
    if (!op)
        return thrift_shortlist(&self->savings, knob);
    free(self->shortlist);
    return self->shortlist = engine_kernel_names(on, &op->problem, false);
}

static unsigned setting_bit(size_t precision_index, image_layout layout) {
    return 1U << (precision_index * LAYOUTS + layout);
}

static autotune_status note_op(model_knobs *self, const kernel_problem *problem, unsigned setting) {
    char name[PROBLEM_NAME_SIZE];
    tuned_op *op = find_op(self, executor_op_name(problem, name));
    if (!op)
        op = ARRAY_PUSH(self->ops, self->op_count);
    if (!op)
        return OUT_OF_MEMORY("a model's knobs");
    op->problem = *problem;
    memcpy(op->name, name, strlen(name) + 1);
    if (!(op->settings & ~setting))
        op->work += problem_flops(problem) + (double)problem->rows * (double)problem->columns;
    op->settings |= setting;
    return AUTOTUNE_OK;
}

static int most_work_first(const void *a, const void *b) {
    const tuned_op *left = a;
    const tuned_op *right = b;
    return left->work != right->work ? (left->work < right->work) - (left->work > right->work)
                                     : strcmp(left->name, right->name);
}

static autotune_status note_ops(model_knobs *self, const autotune_trainer *trainer,
                                size_t precision_index, image_layout layout) {
    program step;
    size_t known = self->op_count;
    recipe how = {&precisions[precision_index],
                  COMPILE_MAX_AUTOTUNE,
                  FORM_FUSED,
                  layout,
                  .micro_batch = self->savings.micro_batch,
                  .loss_chunk = self->savings.loss_chunk};
    autotune_status status = trainer_compile_pass(trainer, how, &step);
    for (size_t n = 0; n < step.instruction_count && status == AUTOTUNE_OK; n++)
        if (trainer->engine.backend->is_worth_tuning(&step.instructions[n].problem))
            status =
                note_op(self, &step.instructions[n].problem, setting_bit(precision_index, layout));
    program_free(&step);
    if (self->op_count > known)
        qsort(self->ops + known, self->op_count - known, sizeof *self->ops, most_work_first);
    return status;
}

/* An op's knob exists under each precision and layout whose step has that op. */
static autotune_status add_op(const model_knobs *self, const autotune_trainer *trainer,
                              const tuned_op *op) {
    autotune_space *space = self->space;
    char condition[1024] = "";
    const char *joint = "(";
    for (size_t i = 0; i < (size_t)PRECISIONS * LAYOUTS; i++) {
        if (!(op->settings & 1U << i))
            continue;
        text_append(condition, sizeof condition, "%sprecision == '%s'", joint,
                    precisions[i / LAYOUTS].name);
        if (trainer->graph->has_images)
            text_append(condition, sizeof condition, " and layout == '%s'", layouts[i % LAYOUTS]);
        joint = " or ";
    }
    text_append(condition, sizeof condition, ") and compile == '%s'",
                compile_modes[COMPILE_MAX_AUTOTUNE]);
    if (op->problem.op == KERNEL_UPDATE)
        text_append(condition, sizeof condition, " and optimizer == '%s'",
                    optimizer_forms[FORM_FUSED]);
    thrift_require_first(&self->savings, condition, sizeof condition);
    char *kernels = engine_kernel_names(&trainer->engine, &op->problem, true);
    autotune_status status =
        kernels ? autotune_space_add(space, op->name, kernels) : OUT_OF_MEMORY("a model's knobs");
    free(kernels);
    TRY(status);
    TRY(autotune_space_part(space, op->name));
    return autotune_space_when(space, op->name, condition);
}

/* A constraint, so that banning the value is fine on any machine and pinning it says why not. */
static autotune_status leave_out(autotune_space *space, const char *knob, const char *value,
                                 const char *reason) {
    char rule[256];
    snprintf(rule, sizeof rule, "%s != '%s' # %s", knob, value, reason);
    return autotune_space_require(space, rule);
}

/* Kernels are compiled in the order of their knobs until the time for that is spent, so the ops of
 * the precision and layout that are likeliest to win come first. */
static autotune_status note_all_ops(model_knobs *self, const autotune_trainer *trainer) {
    const image_layout layout_order[LAYOUTS] = {LAYOUT_NHWC, LAYOUT_BLOCKED, LAYOUT_NCHW};
    const engine *on = &trainer->engine;
    for (size_t i = 0; i < (size_t)LAYOUTS * PRECISIONS; i++) {
        image_layout layout = layout_order[i / PRECISIONS];
        size_t under = precision_order[PRECISIONS - 1 - i % PRECISIONS];
        bool offered = trainer->graph->has_images
                           ? layout != LAYOUT_BLOCKED || on->backend->channel_block
                           : layout == LAYOUT_NCHW;
        if (offered && !on->backend->refuses_precision(on, precisions[under].name))
            TRY(note_ops(self, trainer, under, layout));
    }
    return AUTOTUNE_OK;
}

autotune_status knobs_declare(model_knobs *self, autotune_trainer *trainer, uint64_t memory_limit) {
    *self = (model_knobs){.space = autotune_space_new()};
    if (!self->space)
        return AUTOTUNE_ERROR_MEMORY;
    const char *names[PRECISIONS + 1] = {0};
    for (size_t i = 0; i < PRECISIONS; i++)
        names[i] = precisions[precision_order[i]].name;
    TRY(add_named(self->space, "precision", names));
    TRY(add_named(self->space, "compile", compile_modes));
    TRY(add_named(self->space, "optimizer", optimizer_forms));
    const engine *on = &trainer->engine;
    for (size_t i = 0; i < PRECISIONS; i++) {
        const char *reason = on->backend->refuses_precision(on, names[i]);
        if (reason)
            TRY(leave_out(self->space, "precision", names[i], reason));
    }
    if (trainer->graph->has_images)
        TRY(autotune_space_add(self->space, "layout",
                               "nchw,blocked,nhwc")); /* the likeliest last */
    if (trainer->graph->has_images && !on->backend->channel_block)
        TRY(leave_out(self->space, "layout", layouts[LAYOUT_BLOCKED], "it is for CPUs"));
    TRY(thrift_declare(&self->savings, trainer, memory_limit, self->space));
    TRY(note_all_ops(self, trainer));
    for (size_t i = 0; i < self->op_count; i++)
        TRY(add_op(self, trainer, &self->ops[i]));
    return AUTOTUNE_OK;
}

void knobs_free(model_knobs *self) {
    autotune_space_free(self->space);
    free(self->ops);
    free(self->shortlist);
}

autotune_status knobs_apply(const model_knobs *self, const autotune_config *config,
                            autotune_trainer *trainer) {
    recipe how = {
        .precision = precision_named(autotune_config_get(config, "precision")),
        .compile = (compile_mode)text_index(compile_modes, autotune_config_get(config, "compile")),
        .form =
            (optimizer_form)text_index(optimizer_forms, autotune_config_get(config, "optimizer")),
    };
    if (trainer->graph->has_images)
        how.layout = (image_layout)text_index(layouts, autotune_config_get(config, "layout"));
    thrift_apply(&self->savings, config, &how);
    json_t *variants = json_object();
    for (size_t i = 0; i < self->op_count; i++) {
        const char *variant = autotune_config_get(config, self->ops[i].name);
        if (variant)
            variants = json_put(variants, self->ops[i].name, json_string(variant));
    }
    return variants ? trainer_configure(trainer, how, variants) : OUT_OF_MEMORY("a configuration");
}
