/* trainer.h - a model's state on a device, and the compiled steps that work on it. */
#ifndef MODEL_TRAINER_H
#define MODEL_TRAINER_H

#include "model/executor.h"

/* A full step, a short one, the same two for evaluation, and the recast. */
enum { KEPT_EXECUTORS = 5 };

typedef struct compiled {
    executor executor;
    size_t samples;
    bool ready;
} compiled;

struct autotune_trainer {
    autotune_model *graph;
    engine engine;
    update_rule rule;
    size_t batch_size;
    void *homes[HOME_TEMPORARY];
    recipe how;
    json_t *variants; /* problems' names to variants' names, or NULL */
    compiled steps[KEPT_EXECUTORS];
    bool cast_is_stale;
    autotune_result *result;
};

/* An untuned trainer with its initial weights. Configure it before use; free it in any case. */
autotune_status trainer_create(const autotune_model *model, const autotune_optimizer *optimizer,
                               size_t batch_size, const autotune_trainer_options *options,
                               autotune_trainer **trainer);

/* Compiles the full step, and rebuilds what derives from the weights. Takes over `variants`. */
autotune_status trainer_configure(autotune_trainer *self, recipe how, json_t *variants);

/* The executor for a purpose and a number of samples, compiled on first use. */
autotune_status trainer_executor(autotune_trainer *self, purpose goal, size_t samples,
                                 executor **found);

/* Of one sample. */
size_t trainer_input_count(const autotune_trainer *self);
size_t trainer_label_count(const autotune_trainer *self);

/* batch.c: copies and validates the caller's batch. */
autotune_status trainer_read_batch(const autotune_trainer *self, const autotune_batch *given,
                                   bool labelled, autotune_batch *batch);

/* tuning.c: searches, and leaves the winner configured. */
autotune_status trainer_tune(autotune_trainer *self, const autotune_batch *sample,
                             const autotune_options *options);

#endif
