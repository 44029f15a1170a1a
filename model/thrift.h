/* thrift.h - the knobs that trade time for memory, and where they start under a limit. */
#ifndef MODEL_THRIFT_H
#define MODEL_THRIFT_H

#include "model/trainer.h"

typedef struct thrift {
    size_t micro_batch, loss_chunk; /* of the baseline */
    bool has_micro_batches, has_chunks;
    bool could_pay; /* under a limit, or since the activations outgrow a CPU's caches */
    char micro_batches[512], loss_chunks[32]; /* their shortlists */
} thrift;

/* Also tells the trainer how much room `limit` leaves it; 0 means no limit. */
autotune_status thrift_declare(thrift *self, autotune_trainer *trainer, uint64_t limit,
                               autotune_space *space);

/* As a workload's `shortlist`: NULL for another knob. */
const char *thrift_shortlist(const thrift *self, const char *knob);

/* Adds to a condition that the passes are the baseline's, and so have its shapes. */
void thrift_require_first(const thrift *self, char *condition, size_t size);

void thrift_apply(const thrift *self, const autotune_config *config, recipe *how);

#endif
