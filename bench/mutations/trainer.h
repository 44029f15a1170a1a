/* trainer.h - the transformer's training step, as a user would hand it to the tuner. */
#ifndef BENCH_MUTATIONS_TRAINER_H
#define BENCH_MUTATIONS_TRAINER_H

#include "bench/mutations/transformer.h"

typedef struct setting {
    arithmetic candidate; /* twice as fast as the baseline, which is plain fp32 */
    uint64_t seed;
    double step_ms;     /* on the fake clock */
    bool hides_moments; /* lists them as AUTOTUNE_BYTES */
} setting;

typedef struct trainer {
    setting given;
    arithmetic applied;
    parameter parameters[PARAMETERS];
    uint64_t batches, updates;
    float loss;
} trainer;

typedef enum fate { WON, REJECTED, OUT_OF_BUDGET, FATES } fate;

/* Free it with free(). Both end the program if they fail. */
trainer *trainer_new(setting given);
/* What becomes of the candidate in a whole search with default options. */
fate trainer_search(setting given);

void trainer_switch(trainer *self, arithmetic to);
void trainer_train(trainer *self);

#endif
