/* tangle.h - a model with every op, shared weights, fan-out and a dead branch; and its loss worked
 * out by hand in fp64. */
#ifndef TESTS_TANGLE_H
#define TESTS_TANGLE_H

#include "model/trainer.h"

/* A sample has TANGLE_ROWS rows of features, and a label for each. */
enum { TANGLE_ROWS = 3, TANGLE_IN = 5, TANGLE_WIDTH = 19, TANGLE_CLASSES = 4, TANGLE_BATCH = 7 };
enum { TANGLE_PARAMETERS = 6, TANGLE_LARGEST = TANGLE_WIDTH * TANGLE_WIDTH };

typedef struct tangle_weights {
    double of[TANGLE_PARAMETERS][TANGLE_LARGEST];
    size_t counts[TANGLE_PARAMETERS];
} tangle_weights;

#define FP32 (&precisions[PRECISION_FP32])
#define BF16 (&precisions[PRECISION_BF16])
#define FP16 (&precisions[PRECISION_FP16])

autotune_model *tangle_model(void);

/* The same numbers for the same seed. */
autotune_batch tangle_batch(size_t count, uint64_t seed);

/* For any model that takes those batches, which it takes over. */
autotune_trainer *trainer_on(const char *device_name, autotune_model *model,
                             const autotune_optimizer *optimizer, recipe how);
autotune_trainer *tangle_trainer(const autotune_optimizer *optimizer, recipe how);

/* The trainer's weights, or its gradients. */
void tangle_read(autotune_trainer *trainer, home where, tangle_weights *weights);

double tangle_loss(const tangle_weights *weights, const autotune_batch *batch);

#endif
