/* small_nets.h - two small networks that between them use every op over images and sequences. */
#ifndef TESTS_SUPPORT_SMALL_NETS_H
#define TESTS_SUPPORT_SMALL_NETS_H

#include "model/trainer.h"

typedef enum small_net { SMALL_RESNET, SMALL_GPT } small_net;

autotune_model *small_model(small_net which);

/* As deep as resnet50, but thin. It takes SMALL_RESNET's batches. */
autotune_model *deep_model(void);

/* Its memory lasts as long as the test. */
autotune_batch small_batch(small_net which, size_t count, uint64_t seed);

/* Untuned, with AdamW. `options` gives at least the device. */
autotune_trainer *small_trainer(small_net which, size_t batch_size,
                                autotune_trainer_options options, recipe how);

/* The worst relative L2 distance between two trainers' tensors in one home, each measured against
 * at least a tenth of the mean tensor's norm. HOME_WEIGHTS includes the running statistics. */
double small_distance(autotune_trainer *a, autotune_trainer *b, home where);

/* The ops of its full pass that have a flag. */
size_t count_ops_with(const autotune_trainer *trainer, unsigned flag);

#endif
