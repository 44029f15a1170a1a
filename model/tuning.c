/* tuning.c - a trainer as a workload of the tuner, and the public calls that go through it. */
#include "base/sized.h"
#include "base/text.h"
#include "model/audit.h"
#include "model/knobs.h"
#include "model/op_times.h"
#include "model/optimizer.h"

#include <stdlib.h>
#include <string.h>

typedef struct tuning {
    autotune_trainer *trainer;
    model_knobs knobs;
    autotune_batch batches[2];
    uint32_t *inputs; /* the second batch's memory: floats or tokens */
    int32_t *labels;
    void *resident_inputs;
    audit audit;
    uint8_t turn; /* which of them comes next */
    op_timer timer;
    char note[1024];
    autotune_live *live; /* or NULL; its batch is the first */
    autotune_result *result;
} tuning;

static int apply(void *user, const autotune_config *config) {
    tuning *self = user;
    op_timer_dismiss(&self->timer);
    self->trainer->steps[0].executor.rounds_to = 0;
    return (int)knobs_apply(&self->knobs, config, self->trainer);
}

/* A language model soon gives every token nearly the same activations. Their rounding errors then
 * add up over the batch while the true gradients cancel, which no nudge of the weights can show. */
static void nudge(void *user, double share) {
    autotune_trainer *trainer = ((tuning *)user)->trainer;
    const engine *on = &trainer->engine;
    const precision *like = &precisions[share < 0x1p-8 ? PRECISION_FP16 : PRECISION_BF16];
    if (share >= 0x1p-11 && !on->backend->refuses_precision(on, like->name))
        trainer->steps[0].executor.rounds_to = like->type;
}

static const autotune_batch *next_batch(tuning *self) {
    const autotune_batch *batch = &self->batches[self->turn];
    self->turn = !self->turn && !self->live;
    return batch;
}

static int step(void *user) {
    tuning *self = user;
    return (int)audit_step(&self->audit, self->trainer, next_batch(self));
}

static void list_parameter(const autotune_trainer *trainer, const graph_node *node,
                           autotune_buffers *list) {
    static const char *const suffixes[] = {[HOME_WEIGHTS] = "",
                                           [HOME_GRADIENTS] = ".gradient",
                                           [HOME_FIRST_MOMENTS] = ".first_moment",
                                           [HOME_SECOND_MOMENTS] = ".second_moment"};
    home last = node->op == GRAPH_STATISTIC ? HOME_WEIGHTS : HOME_SECOND_MOMENTS;
    for (home where = HOME_WEIGHTS; where <= last; where++) {
        char name[256];
        snprintf(name, sizeof name, "%.200s%s", node->name, suffixes[where]);
        /* The audit holds the moments to the reference optimizer, far tighter than probes could. */
        bool is_moment = where > HOME_GRADIENTS;
        if (trainer->homes[where])
            autotune_buffers_add(list, name, trainer_tensor_address(trainer, where, node),
                                 node_own_elements(node) * (is_moment ? sizeof(float) : 1),
                                 is_moment ? AUTOTUNE_BYTES : AUTOTUNE_F32,
                                 where == HOME_GRADIENTS ? AUTOTUNE_OUTPUT : AUTOTUNE_STATE);
    }
}

static void buffers(void *user, autotune_buffers *list) {
    tuning *self = user;
    const autotune_trainer *trainer = self->trainer;
    autotune_buffers_add(list, "loss", trainer->homes[HOME_LOSS], 1, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
    for (size_t n = 0; n < trainer->graph->node_count; n++)
        if (trainer->graph->nodes[n].name)
            list_parameter(trainer, &trainer->graph->nodes[n], list);
    autotune_buffers_add(list, "optimizer", trainer->homes[HOME_CONTROL], sizeof(update_control),
                         AUTOTUNE_BYTES, AUTOTUNE_STATE);
    autotune_buffers_add(list, "turn", &self->turn, 1, AUTOTUNE_BYTES, AUTOTUNE_STATE);
    executor_list_scratch(&trainer->steps[0].executor, list);
}

static const char *shortlist(void *user, const char *knob) {
    tuning *self = user;
    return knobs_shortlist(&self->knobs, &self->trainer->engine, knob);
}

static int time_parts(void *user, const autotune_config *config, double seconds, double *ms) {
    tuning *self = user;
    size_t count = self->knobs.op_count;
    op_wish *wishes = calloc(count, sizeof *wishes);
    if (!wishes)
        return (int)OUT_OF_MEMORY("the ops' times");
    for (size_t i = 0; i < count; i++) {
        const char *op = self->knobs.ops[i].name;
        wishes[i] = (op_wish){op, autotune_config_get(config, op)};
    }
    autotune_status status =
        op_timer_step(&self->timer, self->trainer, next_batch(self), seconds, wishes, count);
    for (size_t i = 0; i < count; i++)
        ms[i] = wishes[i].ms;
    free(wishes);
    return (int)status;
}

/* On a CPU it is routine that oneDNN declines, and ours are no slower. */
static const char *note(void *user) {
    tuning *self = user;
    const executor *step = &self->trainer->steps[0].executor;
    *self->note = '\0';
    for (size_t n = 0; self->trainer->steps[0].ready && n < step->code.instruction_count; n++) {
        const kernel *each = &step->launches[n].kernel;
        char name[PROBLEM_NAME_SIZE];
        if (each->instead_of && each->engine->backend->is_accelerator &&
            !strstr(self->note, problem_name(&each->problem, name)))
            text_append(self->note, sizeof self->note, "%s%s falls back from '%s' to '%s'",
                        *self->note ? "; " : "", name, each->instead_of->name, each->name);
    }
    return *self->note ? self->note : NULL;
}

/* As the search will read it. The search also reports one that is not valid. */
static uint64_t memory_limit_of(const autotune_options *given) {
    autotune_options options;
    const char *text = text_from_environment("AUTOTUNE_MEMORY_LIMIT");
    if (sized_read(&options, sizeof options, given, "autotune_options") != AUTOTUNE_OK)
        return 0;
    if (!options.memory_limit_bytes && text && !text_to_bytes(text, &options.memory_limit_bytes))
        return 0;
    return options.memory_limit_bytes;
}

static autotune_status tune(tuning *self, const autotune_options *options, bool is_live) {
    autotune_trainer *trainer = self->trainer;
    char graph[HASH_TEXT_SIZE];
    char optimizer[32];
    char device_name[32];
    char threads[32];
    char micro_batch[32] = "";
    char signature[384];
    TRY(knobs_declare(&self->knobs, trainer, memory_limit_of(options)));
    graph_hash(trainer->graph, graph);
    if (trainer->largest_pass < trainer->batch_size)
        snprintf(micro_batch, sizeof micro_batch, " micro=%zu", trainer->largest_pass);
    snprintf(signature, sizeof signature, "%.200s batch=%zu%s %s%s graph=%.12s",
             trainer->graph->name, trainer->batch_size, micro_batch,
             optimizer_describe(&trainer->rule, optimizer, sizeof optimizer),
             engine_threads_text(&trainer->engine, threads, sizeof threads), graph);
    autotune_workload work = {
        .size = sizeof work,
        .signature = signature,
        .space = self->knobs.space,
        .user = self,
        .apply = apply,
        .step = step,
        .buffers = buffers,
        .device = engine_device_name(&trainer->engine, device_name, sizeof device_name),
        .stream = trainer->engine.device.stream,
        .version = trainer->engine.version,
        .shortlist = shortlist,
        .nudge = nudge,
        .time_parts = time_parts,
        .note = note,
    };
    if (is_live)
        return autotune_live_begin(&work, options, &self->live);
    TRY(audit_calm_residuals(trainer, true));
    TRY(autotune_search(&work, options, &self->result));
    return audit_calm_residuals(trainer, false);
}

/* The second batch is the sample's numbers backwards, with each label one sample along: alike in
 * scale, and different enough to expose a step that ignores new input. Its inputs go where the
 * sample's are, since fetching them is part of the step. */
static autotune_status make_second_batch(tuning *self) {
    autotune_trainer *trainer = self->trainer;
    const autotune_batch *first = &self->batches[0];
    size_t count = first->count * trainer_input_count(trainer);
    size_t label_count = first->count * trainer_label_count(trainer);
    self->inputs = calloc(count, sizeof *self->inputs);
    self->labels = calloc(label_count, sizeof *self->labels);
    if (!self->inputs || !self->labels)
        return OUT_OF_MEMORY("a second batch");
    TRY(engine_read(&trainer->engine, self->inputs, first->inputs, count * sizeof(float)));
    for (size_t i = 0; i < count / 2; i++) {
        uint32_t kept = self->inputs[i];
        self->inputs[i] = self->inputs[count - 1 - i];
        self->inputs[count - 1 - i] = kept;
    }
    for (size_t i = 0; i < label_count; i++)
        self->labels[i] = first->labels[(i + 1) % label_count];
    self->batches[1] = (autotune_batch){sizeof *first, first->count, self->inputs, self->labels};
    if (!engine_holds(&trainer->engine, first->inputs))
        return AUTOTUNE_OK;
    TRY(engine_allocate(&trainer->engine, count * sizeof(float), &self->resident_inputs));
    self->batches[1].inputs = self->resident_inputs;
    return engine_write(&trainer->engine, self->resident_inputs, self->inputs,
                        count * sizeof(float));
}

static autotune_status open_tuning(autotune_trainer *trainer, const autotune_batch *sample) {
    trainer->tuning = calloc(1, sizeof *trainer->tuning);
    if (!trainer->tuning)
        return OUT_OF_MEMORY("a search");
    trainer->tuning->trainer = trainer;
    trainer->tuning->timer.audit = &trainer->tuning->audit;
    return trainer_read_batch(trainer, sample, true, &trainer->tuning->batches[0]);
}

/* All but the result. */
static void end_tuning(tuning *self) {
    autotune_live_end(self->live, NULL);
    op_timer_close(&self->timer);
    knobs_free(&self->knobs);
    audit_free(&self->audit);
    engine_release(&self->trainer->engine, self->resident_inputs);
    free(self->inputs);
    free(self->labels);
    *self = (tuning){self->trainer, .result = self->result};
}

autotune_status trainer_tune(autotune_trainer *self, const autotune_batch *sample,
                             const autotune_options *options) {
    TRY(open_tuning(self, sample));
    autotune_status status = make_second_batch(self->tuning);
    if (status == AUTOTUNE_OK)
        status = tune(self->tuning, options, false);
    end_tuning(self->tuning);
    return status;
}

static autotune_status tune_live(autotune_trainer *self, const autotune_batch *sample,
                                 const autotune_options *options) {
    TRY(open_tuning(self, sample));
    return tune(self->tuning, options, true);
}

autotune_status autotune_quick_optimize(const autotune_model *model,
                                        const autotune_optimizer *optimizer,
                                        const autotune_batch *sample,
                                        const autotune_trainer_options *options,
                                        autotune_trainer **trainer) {
    if (!trainer)
        return INVALID("the place for the trainer is NULL");
    *trainer = NULL;
    autotune_trainer_options chosen;
    autotune_batch batch;
    TRY(sized_read(&chosen, sizeof chosen, options, "autotune_trainer_options"));
    TRY(sized_read(&batch, sizeof batch, sample, "autotune_batch"));
    if (batch.count == 0)
        return INVALID("the sample batch has no samples");
    autotune_trainer *made = NULL;
    autotune_status status = trainer_create(model, optimizer, batch.count, &chosen, &made);
    if (status == AUTOTUNE_OK)
        status = (chosen.live ? tune_live : trainer_tune)(made, &batch, chosen.search);
    if (status == AUTOTUNE_OK)
        *trainer = made;
    else
        autotune_trainer_free(made);
    return status;
}

autotune_status autotune_trainer_step(autotune_trainer *trainer, const autotune_batch *batch,
                                      double *loss) {
    autotune_batch checked;
    TRY(trainer_read_batch(trainer, batch, true, &checked));
    if (checked.count > trainer->batch_size)
        return INVALID("the batch has %zu samples, but the trainer was tuned for at most %zu",
                       checked.count, trainer->batch_size);
    autotune_live *live = trainer->tuning ? trainer->tuning->live : NULL;
    if (live)
        trainer->tuning->batches[0] = checked;
    TRY(live ? autotune_live_step(live) : trainer_step(trainer, &checked));
    return loss ? trainer_read_loss(trainer, loss) : AUTOTUNE_OK;
}

const autotune_result *autotune_trainer_result(const autotune_trainer *trainer) {
    tuning *self = trainer ? trainer->tuning : NULL;
    if (self && self->live) {
        autotune_result_free(self->result);
        autotune_live_result(self->live, &self->result);
    }
    return self ? self->result : NULL;
}

void autotune_trainer_free(autotune_trainer *trainer) {
    if (!trainer)
        return;
    if (trainer->tuning) {
        end_tuning(trainer->tuning);
        autotune_result_free(trainer->tuning->result);
        free(trainer->tuning);
    }
    trainer_free(trainer);
}
