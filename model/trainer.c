/* trainer.c - a trainer's life and memory. */
#include "model/trainer.h"

#include "base/array.h"
#include "base/element.h"
#include "base/log.h"
#include "model/optimizer.h"

#include <float.h>
#include <stdlib.h>

size_t trainer_input_count(const autotune_trainer *self) {
    return node_elements(&self->graph->nodes[self->graph->input]);
}

size_t trainer_label_count(const autotune_trainer *self) {
    const graph_node *logits = graph_logits(self->graph);
    return node_elements(logits) / node_columns(logits);
}

purpose trainer_pass_purpose(const autotune_trainer *self) {
    return self->pass_size < self->batch_size ? PURPOSE_ACCUMULATE : PURPOSE_TRAIN;
}

static autotune_status allocate_homes(autotune_trainer *self) {
    for (size_t n = 0; n < self->graph->node_count; n++)
        if (!self->graph->nodes[n].name &&
            self->batch_size > LARGEST_TENSOR / node_elements(&self->graph->nodes[n]))
            return INVALID("a batch of %zu samples is too large", self->batch_size);
    size_t weights = self->graph->weights_count * sizeof(float);
    unsigned stages = update_stages(&self->rule);
    const size_t sizes[HOME_TEMPORARY] = {
        [HOME_WEIGHTS] = weights,
        [HOME_GRADIENTS] = weights,
        [HOME_FIRST_MOMENTS] = stages & WITH_FIRST_MOMENT ? weights : 0,
        [HOME_SECOND_MOMENTS] = stages & WITH_SECOND_MOMENT ? weights : 0,
        [HOME_CONTROL] = sizeof(update_control),
        [HOME_INPUT] = self->pass_size * trainer_input_count(self) * sizeof(float),
        [HOME_LABELS] = self->pass_size * trainer_label_count(self) * sizeof(int32_t),
        [HOME_LOSS] = sizeof(float),
        [HOME_STATISTICS] = self->graph->statistics_count * sizeof(float),
    };
    for (size_t i = 0; i < HOME_TEMPORARY; self->homes_size += sizes[i++])
        if (sizes[i])
            TRY(engine_allocate(&self->engine, sizes[i], &self->homes[i]));
    return AUTOTUNE_OK;
}

autotune_status trainer_create(const autotune_model *model, const autotune_optimizer *optimizer,
                               size_t batch_size, const autotune_trainer_options *options,
                               autotune_trainer **trainer) {
    autotune_trainer *self = calloc(1, sizeof *self);
    *trainer = self;
    if (!self)
        return OUT_OF_MEMORY("a trainer");
    double learning_rate = 0;
    self->batch_size = batch_size;
    self->room = SIZE_MAX;
    self->pass_size = self->largest_pass =
        options->micro_batch ? size_min(options->micro_batch, batch_size) : batch_size;
    TRY(graph_seal(model, &self->graph));
    TRY(optimizer_read(optimizer, &self->rule, &learning_rate));
    TRY(engine_open(&self->engine, options->device, options->threads));
    TRY(allocate_homes(self));
    for (size_t n = 0; n < self->graph->node_count; n++) {
        const graph_node *node = &self->graph->nodes[n];
        if (node->name)
            TRY(trainer_fill_tensor(self, node, node->init, node->scale, options->seed));
    }
    update_control control = {.learning_rate = (float)learning_rate,
                              .loss_scale = FIRST_LOSS_SCALE,
                              .seed = (unsigned)(options->seed ^ options->seed >> 32)};
    return engine_write(&self->engine, self->homes[HOME_CONTROL], &control, sizeof control);
}

static void forget_steps(autotune_trainer *self) {
    for (size_t i = 0; i < KEPT_EXECUTORS; i++) {
        executor_free(&self->steps[i].executor);
        self->steps[i].ready = false;
    }
    engine_release(&self->engine, self->homes[HOME_CAST_WEIGHTS]);
    self->homes[HOME_CAST_WEIGHTS] = NULL;
    json_decref(self->variants);
    self->variants = NULL;
}

void trainer_free(autotune_trainer *trainer) {
    forget_steps(trainer);
    for (size_t i = 0; i < HOME_TEMPORARY; i++)
        engine_release(&trainer->engine, trainer->homes[i]);
    engine_close(&trainer->engine);
    autotune_model_free(trainer->graph);
    free(trainer);
}

static size_t cast_size(const autotune_trainer *self) {
    autotune_type type = self->how.precision->type;
    return type == AUTOTUNE_F32 ? 0 : self->graph->weights_count * element_size(type);
}

/* A step that does not fit recomputes its activations, which changes none of its bits. */
static autotune_status build(autotune_trainer *self, purpose goal, size_t samples, executor *step) {
    recipe how = self->how;
    TRY(program_compile(&step->code, self->graph, &self->rule, how, goal, samples));
    size_t whole = step->code.arena_size;
    bool can_shrink = goal == trainer_pass_purpose(self) && !how.recomputes;
    autotune_status status = can_shrink && whole + cast_size(self) > self->room
                                 ? AUTOTUNE_ERROR_MEMORY
                                 : executor_bind(step, &self->engine, self->homes, self->variants);
    if (status != AUTOTUNE_ERROR_MEMORY || !can_shrink)
        return status;
    executor_free(step);
    how.recomputes = true;
    TRY(program_compile(&step->code, self->graph, &self->rule, how, goal, samples));
    TRY(executor_bind(step, &self->engine, self->homes, self->variants));
    log_line(self->room == SIZE_MAX ? LOG_INFO : LOG_DEBUG,
             "%.3g GB of activations do not fit, so the step keeps %.3g and recomputes",
             1e-9 * (double)whole, 1e-9 * (double)step->code.arena_size);
    return AUTOTUNE_OK;
}

static autotune_status compile(autotune_trainer *self, purpose goal, size_t samples,
                               executor **found) {
    static const size_t places[] = {[PURPOSE_TRAIN] = 0,
                                    [PURPOSE_ACCUMULATE] = 0,
                                    [PURPOSE_EVALUATE] = 2,
                                    [PURPOSE_RECAST] = 4,
                                    [PURPOSE_UPDATE] = 5};
    compiled *step = &self->steps[places[goal] + (samples > 0 && samples < self->pass_size)];
    *found = &step->executor;
    if (step->ready && step->samples == samples)
        return AUTOTUNE_OK;
    executor_free(&step->executor);
    step->ready = false;
    step->samples = samples;
    TRY(build(self, goal, samples, &step->executor));
    step->executor.wants_recording =
        self->how.compile >= COMPILE_REDUCE_OVERHEAD && goal != PURPOSE_RECAST;
    step->ready = true;
    return AUTOTUNE_OK;
}

autotune_status trainer_executor(autotune_trainer *self, purpose goal, size_t samples,
                                 executor **found) {
    if (self->cast_is_stale) {
        TRY(compile(self, PURPOSE_RECAST, 0, found));
        TRY(executor_run(*found));
        self->cast_is_stale = false;
    }
    return compile(self, goal, samples, found);
}

static bool is_configured_as(const autotune_trainer *self, recipe how, const json_t *variants) {
    return self->steps[0].ready && self->how.precision == how.precision &&
           self->how.compile == how.compile && self->how.form == how.form &&
           self->how.layout == how.layout && self->how.micro_batch == how.micro_batch &&
           self->how.loss_chunk == how.loss_chunk && self->how.recomputes == how.recomputes &&
           (variants == self->variants || json_equal(variants, self->variants));
}

/* Adds what the trainer and its back end settle. */
static recipe complete_recipe(const autotune_trainer *self, recipe how) {
    const backend *kernels = self->engine.backend;
    how.optional_flags = kernels->optional_flags;
    how.channel_block = kernels->channel_block ? kernels->channel_block() : 1;
    how.micro_batch =
        how.micro_batch ? size_min(how.micro_batch, self->largest_pass) : self->largest_pass;
    return how;
}

autotune_status trainer_compile_pass(const autotune_trainer *self, recipe how, program *pass) {
    how = complete_recipe(self, how);
    return program_compile(pass, self->graph, &self->rule, how,
                           how.micro_batch < self->batch_size ? PURPOSE_ACCUMULATE : PURPOSE_TRAIN,
                           how.micro_batch);
}

autotune_status trainer_configure(autotune_trainer *self, recipe how, json_t *variants) {
    how = complete_recipe(self, how);
    self->cast_is_stale = true;
    if (is_configured_as(self, how, variants)) {
        json_decref(variants);
    } else {
        forget_steps(self);
        self->configuration++;
        self->how = how;
        self->variants = variants;
        self->pass_size = how.micro_batch;
        if (cast_size(self))
            TRY(engine_allocate(&self->engine, cast_size(self), &self->homes[HOME_CAST_WEIGHTS]));
    }
    executor *full_step = NULL;
    if (trainer_pass_purpose(self) == PURPOSE_ACCUMULATE)
        TRY(trainer_executor(self, PURPOSE_UPDATE, 0, &full_step));
    return trainer_executor(self, trainer_pass_purpose(self), self->pass_size, &full_step);
}

autotune_status autotune_trainer_set_learning_rate(autotune_trainer *trainer, double rate) {
    if (!trainer)
        return INVALID("the trainer is NULL");
    if (!(rate >= 0 && rate < FLT_MAX))
        return INVALID("the learning rate is %g; it must be a number, 0 or more", rate);
    float narrowed = (float)rate;
    char *control = trainer->homes[HOME_CONTROL];
    return engine_send(&trainer->engine, control + offsetof(update_control, learning_rate),
                       &narrowed, sizeof narrowed);
}
