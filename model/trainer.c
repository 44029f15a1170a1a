/* trainer.c - a trainer's life and memory. */
#include "model/trainer.h"

#include "base/element.h"
#include "base/random.h"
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

static autotune_status allocate_homes(autotune_trainer *self) {
    for (size_t n = 0; n < self->graph->node_count; n++)
        if (self->graph->nodes[n].op != GRAPH_PARAMETER &&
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
        [HOME_INPUT] = self->batch_size * trainer_input_count(self) * sizeof(float),
        [HOME_LABELS] = self->batch_size * trainer_label_count(self) * sizeof(int32_t),
        [HOME_LOSS] = sizeof(float),
    };
    for (size_t i = 0; i < HOME_TEMPORARY; i++)
        if (sizes[i])
            TRY(engine_allocate(&self->engine, sizes[i], &self->homes[i]));
    return AUTOTUNE_OK;
}

/* Each parameter has a stream of its own, so adding a layer leaves the others as they were. */
static autotune_status initialise(autotune_trainer *self, const graph_node *node, uint64_t seed) {
    size_t count = node_elements(node);
    float *values = malloc(count * sizeof *values);
    if (!values)
        return OUT_OF_MEMORY("the initial weights");
    hash sum = {0};
    hash_number(&sum, seed);
    hash_text(&sum, node->name);
    random_stream random = {sum.low};
    for (size_t i = 0; i < count; i++) {
        double unit = 1;
        if (node->init != AUTOTUNE_INIT_CONSTANT)
            unit = (node->init == AUTOTUNE_INIT_NORMAL ? random_normal : random_signed)(&random);
        values[i] = (float)(node->scale * unit);
    }
    autotune_status status = autotune_trainer_write(self, node->name, values, count);
    free(values);
    return status;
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
    TRY(graph_seal(model, &self->graph));
    TRY(optimizer_read(optimizer, &self->rule, &learning_rate));
    TRY(engine_open(&self->engine, options->device, options->threads));
    TRY(allocate_homes(self));
    for (size_t n = 0; n < self->graph->node_count; n++)
        if (self->graph->nodes[n].op == GRAPH_PARAMETER)
            TRY(initialise(self, &self->graph->nodes[n], options->seed));
    update_control control = {.learning_rate = (float)learning_rate,
                              .loss_scale = FIRST_LOSS_SCALE};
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

void autotune_trainer_free(autotune_trainer *trainer) {
    if (!trainer)
        return;
    forget_steps(trainer);
    for (size_t i = 0; i < HOME_TEMPORARY; i++)
        engine_release(&trainer->engine, trainer->homes[i]);
    engine_close(&trainer->engine);
    autotune_model_free(trainer->graph);
    autotune_result_free(trainer->result);
    free(trainer);
}

static autotune_status compile(autotune_trainer *self, purpose goal, size_t samples,
                               executor **found) {
    size_t place = goal == PURPOSE_RECAST ? KEPT_EXECUTORS - 1
                                          : 2 * (size_t)goal + (samples < self->batch_size);
    compiled *step = &self->steps[place];
    *found = &step->executor;
    if (step->ready && step->samples == samples)
        return AUTOTUNE_OK;
    executor_free(&step->executor);
    step->ready = false;
    step->samples = samples;
    TRY(program_compile(&step->executor.code, self->graph, &self->rule, self->how, goal, samples));
    TRY(executor_bind(&step->executor, &self->engine, self->homes, self->variants));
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
           (variants == self->variants || json_equal(variants, self->variants));
}

autotune_status trainer_configure(autotune_trainer *self, recipe how, json_t *variants) {
    autotune_type type = how.precision->type;
    how.optional_flags = self->engine.backend->optional_flags;
    self->cast_is_stale = true;
    if (is_configured_as(self, how, variants)) {
        json_decref(variants);
    } else {
        forget_steps(self);
        self->how = how;
        self->variants = variants;
        if (type != AUTOTUNE_F32)
            TRY(engine_allocate(&self->engine, self->graph->weights_count * element_size(type),
                                &self->homes[HOME_CAST_WEIGHTS]));
    }
    executor *full_step = NULL;
    return trainer_executor(self, PURPOSE_TRAIN, self->batch_size, &full_step);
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

const autotune_result *autotune_trainer_result(const autotune_trainer *trainer) {
    return trainer ? trainer->result : NULL;
}

const char *autotune_trainer_parameter(const autotune_trainer *trainer, size_t index,
                                       size_t *count) {
    for (size_t n = 0; trainer && n < trainer->graph->node_count; n++) {
        const graph_node *node = &trainer->graph->nodes[n];
        if (node->op != GRAPH_PARAMETER || index-- > 0)
            continue;
        if (count)
            *count = node_elements(node);
        return node->name;
    }
    return NULL;
}

static autotune_status locate(const autotune_trainer *self, const char *name, const float *values,
                              size_t count, float **weights) {
    if (!self || !name || !values)
        return INVALID("the trainer, the parameter's name or its values are NULL");
    const graph_node *node = graph_find_parameter(self->graph, name);
    if (!node)
        return INVALID("model '%s' has no parameter '%s'", self->graph->name, name);
    if (count != node_elements(node))
        return INVALID("parameter '%s' has %zu elements, not %zu", name, node_elements(node),
                       count);
    *weights = (float *)self->homes[HOME_WEIGHTS] + node->offset;
    return AUTOTUNE_OK;
}

autotune_status autotune_trainer_read(autotune_trainer *trainer, const char *name, float *values,
                                      size_t count) {
    float *weights = NULL;
    TRY(locate(trainer, name, values, count, &weights));
    return engine_read(&trainer->engine, values, weights, count * sizeof *values);
}

autotune_status autotune_trainer_write(autotune_trainer *trainer, const char *name,
                                       const float *values, size_t count) {
    float *weights = NULL;
    TRY(locate(trainer, name, values, count, &weights));
    trainer->cast_is_stale = true;
    return engine_write(&trainer->engine, weights, values, count * sizeof *values);
}
