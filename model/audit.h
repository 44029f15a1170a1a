/* audit.h - what a model's search checks beyond the black box.
 *
 * In a deep network rounding alone can move a gradient by its own size, which hides a wrong one.
 * One op on its own inputs, and the update given its gradients, leave nothing to hide behind. */
#ifndef MODEL_AUDIT_H
#define MODEL_AUDIT_H

#include "model/trainer.h"

/* Start from {0}. */
typedef struct audit {
    json_t *passed;       /* kernels, and whole configurations, by name */
    size_t configuration; /* the trainer's latest that is known to have passed */
    engine *engine;       /* which keeps the operands' patterns until the audit ends */
} audit;

/* Holds each kernel of the trainer's configuration to the reference, unless it has passed before.
 */
autotune_status audit_kernels(audit *self, autotune_trainer *trainer);

/* The same for one kernel. */
autotune_status audit_one(audit *self, const executor *step, const kernel *subject);

/* Takes a step. A configuration's first also holds its kernels and its update to the reference. */
autotune_status audit_step(audit *self, autotune_trainer *trainer, const autotune_batch *batch);
void audit_free(audit *self);

/* Turns down the batch norm that ends each residual branch, so that rounding is not amplified from
 * block to block; or gives those their initial scales again. */
autotune_status audit_calm_residuals(autotune_trainer *trainer, bool calm);

/* replay.c: takes a step, and replays its update in fp64 on the step's own gradients. */
autotune_status replay_step(autotune_trainer *trainer, const autotune_batch *batch);

#endif
