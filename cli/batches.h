/* batches.h - a stream of batches: a data set, shuffled anew each epoch, or random numbers. */
#ifndef CLI_BATCHES_H
#define CLI_BATCHES_H

#include "base/random.h"
#include "cli/models.h"
#include "formats/dataset.h"
#include "kernels/backend.h"

typedef struct batches {
    const builtin_model *model;
    size_t size;
    dataset data; /* without training samples: random batches */
    random_stream random, before_shuffle;
    size_t *order, position;
    float *inputs;
    int32_t *labels;
    engine *gpu; /* or NULL */
    void *resident_inputs;
} batches;

/* `path` may be NULL. Close the stream in any case. */
autotune_status batches_open(batches *self, const builtin_model *model, size_t size,
                             const char *path, uint64_t seed);
/* Has each batch's inputs put on an accelerator ahead of its step, as a data loader would. */
autotune_status batches_deliver_to(batches *self, engine *on);
void batches_close(batches *self);

/* Each batch is valid until the next is asked for, and its step must be over by then. */

/* A full batch to tune on. It leaves the stream where it was. */
autotune_batch batches_sample(batches *self);
/* The last of an epoch may be short. */
autotune_batch batches_next(batches *self);
autotune_batch batches_test(batches *self, size_t first);

/* All that it takes to go on with the same batches in another run. */
typedef struct batches_place {
    size_t samples, position; /* both 0 for random batches */
    random_stream random;
} batches_place;

batches_place batches_tell(const batches *self);
/* False if the place is in another data set. */
bool batches_seek(batches *self, batches_place place);

#endif
