#include "model/audit.h"

#include "base/log.h"
#include "ops/verify.h"

#include <stdio.h>

enum { AUDITED_NAME_SIZE = PROBLEM_NAME_SIZE + KERNEL_NAME_SIZE };

static const double calm_scale = 0.1;

static autotune_status remember(audit *self, const char *name) {
    self->passed = json_put(self->passed, name, json_true());
    return self->passed ? AUTOTUNE_OK : OUT_OF_MEMORY("the check");
}

static const char *name_kernel(const kernel *subject, char name[AUDITED_NAME_SIZE]) {
    char problem[PROBLEM_NAME_SIZE];
    snprintf(name, AUDITED_NAME_SIZE, "%s %s", problem_name(&subject->problem, problem),
             subject->name);
    return name;
}

typedef struct inspection {
    audit *audit;
    const autotune_trainer *trainer;
    json_t *met; /* by name, in this walk over the kernels */
} inspection;

typedef autotune_status kernel_visitor(audit *self, const kernel *subject, const char *name);

/* Visits once each kernel that has not passed yet. */
static autotune_status visit_new_kernels(const inspection *self, kernel_visitor *visit) {
    const compiled *steps = self->trainer->steps;
    json_object_clear(self->met);
    for (const compiled *each = steps; each < steps + KEPT_EXECUTORS; each++) {
        for (size_t n = 0; each->ready && n < each->executor.code.instruction_count; n++) {
            const kernel *subject = &each->executor.launches[n].kernel;
            char name[AUDITED_NAME_SIZE];
            name_kernel(subject, name);
            if (json_object_get(self->audit->passed, name) || json_object_get(self->met, name))
                continue;
            json_object_set_new(self->met, name, json_true()); /* or else it is visited again */
            TRY(visit(self->audit, subject, name));
        }
    }
    return AUTOTUNE_OK;
}

static autotune_status warm_kernel(audit *self, const kernel *subject, const char *name) {
    (void)self;
    (void)name;
    verify_warm(subject);
    return AUTOTUNE_OK;
}

static autotune_status warm_kernels(void *user) {
    return visit_new_kernels(user, warm_kernel);
}

static autotune_status audit_kernel(audit *self, const kernel *subject, const char *name) {
    self->engine = subject->engine;
    self->passed = self->passed ? self->passed : json_object();
    autotune_status status = verify_at_any_size(subject, self->passed);
    if (status == AUTOTUNE_ERROR_MEMORY) /* a model that fills the device may still train */
        LOG_WARNING("a kernel goes untested: %s", autotune_last_error());
    else if (status != AUTOTUNE_OK)
        return FAIL_WITHIN(status, "the back end is faulty on %s",
                           subject->engine->device.identity);
    return remember(self, name);
}

/* Between steps it holds the tests' operands, so that they take no more memory. */
static idle_memory arena_of(const executor *step) {
    return (idle_memory){step->arena, step->arena ? step->code.arena_size : 0};
}

autotune_status audit_one(audit *self, const executor *step, const kernel *subject) {
    char name[AUDITED_NAME_SIZE];
    if (json_object_get(self->passed, name_kernel(subject, name)))
        return AUTOTUNE_OK;
    subject->engine->lent = arena_of(step);
    autotune_status status = audit_kernel(self, subject, name);
    subject->engine->lent = (idle_memory){0};
    return status;
}

autotune_status audit_kernels(audit *self, autotune_trainer *trainer) {
    inspection walk = {self, trainer, json_object()};
    trainer->engine.lent = arena_of(&trainer->steps[0].executor);
    autotune_status status = engine_open_together(&trainer->engine, warm_kernels, &walk);
    if (status == AUTOTUNE_OK)
        status = visit_new_kernels(&walk, audit_kernel);
    trainer->engine.lent = (idle_memory){0};
    json_decref(walk.met);
    return status;
}

/* The search comes back to a configuration to time it, and no audit may be part of that. */
static void name_configuration(const autotune_trainer *trainer, char name[HASH_TEXT_SIZE]) {
    hash sum = {0};
    const recipe *how = &trainer->how;
    const char *problem = NULL;
    json_t *variant = NULL;
    hash_text(&sum, how->precision->name);
    hash_number(&sum, how->compile);
    hash_number(&sum, how->form);
    hash_number(&sum, how->layout);
    hash_number(&sum, how->micro_batch);
    hash_number(&sum, how->loss_chunk);
    hash_number(&sum, how->recomputes);
    json_object_foreach(trainer->variants, problem, variant) {
        hash_text(&sum, problem);
        hash_text(&sum, json_string_value(variant));
    }
    hash_format(&sum, name);
}

/* By its kernels, which many configurations share. */
static void name_update(const autotune_trainer *trainer, char name[HASH_TEXT_SIZE]) {
    hash sum = {0};
    for (const compiled *step = trainer->steps; step < trainer->steps + KEPT_EXECUTORS; step++) {
        for (size_t n = 0; step->ready && n < step->executor.code.instruction_count; n++) {
            const kernel *each = &step->executor.launches[n].kernel;
            kernel_op op = each->problem.op;
            char own[AUDITED_NAME_SIZE];
            if (each->problem.flags & WITH_UPDATE ||
                (op >= KERNEL_SUM_SQUARES && op <= KERNEL_UPDATE))
                hash_text(&sum, name_kernel(each, own));
        }
    }
    hash_format(&sum, name);
}

autotune_status audit_step(audit *self, autotune_trainer *trainer, const autotune_batch *batch) {
    if (self->configuration == trainer->configuration)
        return trainer_step(trainer, batch);
    char name[HASH_TEXT_SIZE];
    name_configuration(trainer, name);
    if (json_object_get(self->passed, name)) {
        self->configuration = trainer->configuration;
        return trainer_step(trainer, batch);
    }
    TRY(audit_kernels(self, trainer));
    char update[HASH_TEXT_SIZE];
    name_update(trainer, update);
    TRY(json_object_get(self->passed, update) ? trainer_step(trainer, batch)
                                              : replay_step(trainer, batch));
    TRY(remember(self, update));
    return remember(self, name);
}

void audit_free(audit *self) {
    json_decref(self->passed);
    if (self->engine)
        engine_forget_uploads(self->engine);
}

/* How many ops lie between a node and the input, by first inputs. */
static size_t depth_of(const autotune_model *graph, int index) {
    size_t depth = 0;
    for (; index != NO_INPUT; index = graph->nodes[index].inputs[0])
        depth++;
    return depth;
}

autotune_status audit_calm_residuals(autotune_trainer *trainer, bool calm) {
    const autotune_model *graph = trainer->graph;
    for (const graph_node *add = graph->nodes; add < graph->nodes + graph->node_count; add++) {
        if (add->op != GRAPH_ADD || !add->live)
            continue;
        size_t longer = depth_of(graph, add->inputs[1]) > depth_of(graph, add->inputs[0]);
        const graph_node *last = &graph->nodes[add->inputs[longer]];
        if (last->op != GRAPH_BATCH_NORM)
            continue;
        const graph_node *scale = &graph->nodes[last->inputs[1]];
        TRY(trainer_fill_tensor(trainer, scale, AUTOTUNE_INIT_CONSTANT,
                                calm ? calm_scale : scale->scale, 0));
    }
    return AUTOTUNE_OK;
}
