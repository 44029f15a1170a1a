#include "model/thrift.h"

#include "base/array.h"
#include "base/text.h"

#include <string.h>

enum { CACHES = 32 << 20, KERNELS_ROOM = 64 << 20 /* for their workspaces */ };

#define MICRO_BATCH "micro_batch"
#define LOSS_CHUNK "loss_chunk"
#define RECOMPUTE "recompute"
#define WHOLE "whole"
#define IF_NEEDED "if-needed"
#define RECOMPUTE_VALUES IF_NEEDED ",always"

static const size_t chunks[] = {0, 1024, 256};

static const double trainers_share =
    0.9; /* of a limit, by a plan that must not vary from run to run */

/* Batch norm mixes a batch's samples, and each pass draws its own dropout masks. */
static bool samples_are_apart(const autotune_model *graph) {
    for (const graph_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (node->live && (node->op == GRAPH_BATCH_NORM || node->op == GRAPH_DROPOUT))
            return false;
    return true;
}

static size_t halved(size_t samples) {
    return samples > 1 ? divide_up(samples, 2) : 0;
}

static autotune_status plan_baseline(const autotune_trainer *trainer, recipe how,
                                     size_t *activations) {
    program step;
    autotune_status status = trainer_compile_pass(trainer, how, &step);
    *activations = step.arena_size;
    program_free(&step);
    return status;
}

/* The largest passes that fit, or else those that come nearest when they recompute. */
static autotune_status fit_baseline(thrift *self, const autotune_trainer *trainer, uint64_t limit) {
    double room = trainers_share * (double)limit - (double)trainer->homes_size;
    size_t least = SIZE_MAX;
    for (size_t samples = trainer->largest_pass; samples;
         samples = self->has_micro_batches ? halved(samples) : 0) {
        for (size_t i = 0; i < COUNT_OF(chunks); i++) {
            recipe how = {&precisions[PRECISION_FP32], .micro_batch = samples,
                          .loss_chunk = chunks[i]};
            size_t activations = 0;
            if (i && !can_chunk_loss(trainer->graph, samples, chunks[i]))
                continue;
            TRY(plan_baseline(trainer, how, &activations));
            self->could_pay |= activations > CACHES && !trainer->engine.backend->is_accelerator;
            how.recomputes = limit && (double)activations > room;
            if (how.recomputes)
                TRY(plan_baseline(trainer, how, &activations));
            if (activations < least || !how.recomputes) {
                least = activations;
                self->micro_batch = samples;
                self->loss_chunk = chunks[i];
            }
            if (!how.recomputes)
                return AUTOTUNE_OK;
        }
    }
    return AUTOTUNE_OK;
}

static void append_size(char *values, size_t size, size_t number) {
    if (number)
        text_append(values, size, "%s%zu", *values ? "," : "", number);
    else
        text_append(values, size, "%s%s", *values ? "," : "", WHOLE);
}

static void list_sizes(thrift *self, const autotune_trainer *trainer) {
    append_size(self->micro_batches, sizeof self->micro_batches, self->micro_batch);
    for (size_t samples = trainer->largest_pass; samples; samples = halved(samples))
        if (samples != self->micro_batch)
            append_size(self->micro_batches, sizeof self->micro_batches, samples);
    append_size(self->loss_chunks, sizeof self->loss_chunks, self->loss_chunk);
    for (size_t i = 0; i < COUNT_OF(chunks); i++)
        if (chunks[i] != self->loss_chunk &&
            (!i || can_chunk_loss(trainer->graph, trainer->largest_pass, chunks[i])))
            append_size(self->loss_chunks, sizeof self->loss_chunks, chunks[i]);
}

autotune_status thrift_declare(thrift *self, autotune_trainer *trainer, uint64_t limit,
                               autotune_space *space) {
    device *on = &trainer->engine.device;
    size_t in_use = 0;
    *self = (thrift){
        .has_micro_batches = trainer->largest_pass > 1 && samples_are_apart(trainer->graph),
        .has_chunks =
            can_chunk_loss(trainer->graph, trainer->largest_pass, chunks[COUNT_OF(chunks) - 1]),
        .could_pay = limit > 0};
    if (limit) {
        TRY(on->kind->memory_in_use(on, &in_use));
        trainer->room = limit - size_min(limit, in_use + KERNELS_ROOM);
    }
    TRY(fit_baseline(self, trainer, limit));
    list_sizes(self, trainer);
    if (self->has_micro_batches)
        TRY(autotune_space_add(space, MICRO_BATCH, self->micro_batches));
    if (self->has_chunks)
        TRY(autotune_space_add(space, LOSS_CHUNK, self->loss_chunks));
    TRY(autotune_space_add(space, RECOMPUTE, RECOMPUTE_VALUES));
    if (!self->could_pay) {
        self->micro_batches[strcspn(self->micro_batches, ",")] = '\0';
        self->loss_chunks[strcspn(self->loss_chunks, ",")] = '\0';
    }
    return AUTOTUNE_OK;
}

/* A shortlisted knob is turned only after the main ones, so each starts as the baseline has it. */
const char *thrift_shortlist(const thrift *self, const char *knob) {
    if (strcmp(knob, RECOMPUTE) == 0)
        return self->could_pay ? RECOMPUTE_VALUES : IF_NEEDED;
    if (strcmp(knob, MICRO_BATCH) == 0)
        return self->micro_batches;
    return strcmp(knob, LOSS_CHUNK) == 0 ? self->loss_chunks : NULL;
}

void thrift_require_first(const thrift *self, char *condition, size_t size) {
    if (self->has_micro_batches)
        text_append(condition, size, " and " MICRO_BATCH " == %zu", self->micro_batch);
    if (self->has_chunks && self->loss_chunk)
        text_append(condition, size, " and " LOSS_CHUNK " == %zu", self->loss_chunk);
    else if (self->has_chunks)
        text_append(condition, size, " and " LOSS_CHUNK " == '" WHOLE "'");
}

static size_t size_at(const autotune_config *config, const char *knob) {
    return strcmp(autotune_config_get(config, knob), WHOLE) == 0
               ? 0
               : (size_t)autotune_config_int(config, knob);
}

void thrift_apply(const thrift *self, const autotune_config *config, recipe *how) {
    how->micro_batch = self->has_micro_batches ? size_at(config, MICRO_BATCH) : 0;
    how->loss_chunk = self->has_chunks ? size_at(config, LOSS_CHUNK) : 0;
    how->recomputes = strcmp(autotune_config_get(config, RECOMPUTE), IF_NEEDED) != 0;
}
