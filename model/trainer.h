/* trainer.h - a model's state on a device, and the compiled steps that work on it. */
#ifndef MODEL_TRAINER_H
#define MODEL_TRAINER_H

#include "model/executor.h"

/* A full pass, a short one, the same two for evaluation, the recast, and the update alone. */
enum { KEPT_EXECUTORS = 6 };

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
    size_t largest_pass; /* less than that if the user has gradients accumulate */
    size_t pass_size;    /* as configured */
    void *homes[HOME_TEMPORARY];
    size_t homes_size; /* without the cast copy */
    size_t room;       /* for that copy and a step's activations, beyond which it recomputes */
    recipe how;
    json_t *variants; /* ops' names to kernels' names, or NULL */
    compiled steps[KEPT_EXECUTORS];
    size_t configuration; /* counts the changes of `how` and `variants` */
    bool cast_is_stale;
    struct tuning *tuning; /* or NULL */
};

/* An untuned trainer with its initial weights. Configure it before use; free it in any case. */
autotune_status trainer_create(const autotune_model *model, const autotune_optimizer *optimizer,
                               size_t batch_size, const autotune_trainer_options *options,
                               autotune_trainer **trainer);

void trainer_free(autotune_trainer *trainer);

/* The program of a full pass under another recipe. Free it in any case. */
autotune_status trainer_compile_pass(const autotune_trainer *self, recipe how, program *pass);

/* Compiles the full step, and rebuilds what derives from the weights. Takes over `variants`. */
autotune_status trainer_configure(autotune_trainer *self, recipe how, json_t *variants);

/* The executor for a purpose and a number of samples, compiled on first use. */
autotune_status trainer_executor(autotune_trainer *self, purpose goal, size_t samples,
                                 executor **found);

/* Of one sample. */
size_t trainer_input_count(const autotune_trainer *self);
size_t trainer_label_count(const autotune_trainer *self);

/* PURPOSE_TRAIN, or PURPOSE_ACCUMULATE. */
purpose trainer_pass_purpose(const autotune_trainer *self);

/* tensors.c: one parameter's part of a home, or a statistic, in the order that users see. Weights
 * and statistics are both asked for as HOME_WEIGHTS. */
float *trainer_tensor_address(const autotune_trainer *self, home where, const graph_node *node);
autotune_status trainer_read_tensor(autotune_trainer *self, home where, const graph_node *node,
                                    float *values);
autotune_status trainer_write_tensor(autotune_trainer *self, home where, const graph_node *node,
                                     const float *values);
autotune_status trainer_fill_tensor(autotune_trainer *self, const graph_node *node,
                                    autotune_init init, double scale, uint64_t seed);

/* batch.c: copies and validates the caller's batch. */
autotune_status trainer_read_batch(const autotune_trainer *self, const autotune_batch *given,
                                   bool labelled, autotune_batch *batch);

/* One update as it is configured, on a batch that trainer_read_batch() has passed. */
autotune_status trainer_step(autotune_trainer *self, const autotune_batch *batch);
autotune_status trainer_read_loss(autotune_trainer *self, double *loss);

/* tuning.c: searches, and leaves the winner configured. */
autotune_status trainer_tune(autotune_trainer *self, const autotune_batch *sample,
                             const autotune_options *options);

#endif
