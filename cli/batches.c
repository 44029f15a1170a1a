#include "cli/batches.h"

#include "base/array.h"
#include "base/error.h"

#include <stdlib.h>

autotune_status batches_open(batches *self, const builtin_model *model, size_t size,
                             const char *path, uint64_t seed) {
    *self = (batches){.model = model, .size = size, .random = {seed}};
    sample_shape shape = {.classes = model->classes};
    if (model->input == INPUT_TOKENS)
        shape.length = model->shape[0];
    else
        shape.image = (image_size){model->shape[0], model->shape[1], model->shape[2]};
    if (path)
        TRY(dataset_read(&self->data, path, shape));
    self->order = calloc(self->data.train.count + 1, sizeof *self->order);
    self->inputs = calloc(size, builtin_inputs(model) * sizeof *self->inputs);
    self->labels = calloc(size, builtin_labels(model) * sizeof *self->labels);
    if (!self->order || !self->inputs || !self->labels)
        return FAIL(AUTOTUNE_ERROR_MEMORY, "out of memory for a batch of %zu samples", size);
    return AUTOTUNE_OK;
}

autotune_status batches_deliver_to(batches *self, engine *on) {
    if (!on->backend->is_accelerator || self->model->input == INPUT_TOKENS)
        return AUTOTUNE_OK;
    self->gpu = on;
    return engine_allocate(on, self->size * builtin_inputs(self->model) * sizeof(float),
                           &self->resident_inputs);
}

void batches_close(batches *self) {
    if (self->gpu)
        engine_release(self->gpu, self->resident_inputs);
    dataset_free(&self->data);
    free(self->order);
    free(self->inputs);
    free(self->labels);
}

/* If the copy fails, the step gets the host's inputs, and meets and reports the same fault. */
static autotune_batch filled(const batches *self, size_t count) {
    bool resident = self->gpu && engine_write(self->gpu, self->resident_inputs, self->inputs,
                                              count * builtin_inputs(self->model) *
                                                  sizeof(float)) == AUTOTUNE_OK;
    return (autotune_batch){sizeof(autotune_batch), count,
                            resident ? self->resident_inputs : self->inputs, self->labels};
}

static void fetch(batches *self, const data_split *from, size_t index, size_t place) {
    dataset_fetch(&self->data, from, index, self->inputs + place * builtin_inputs(self->model),
                  self->labels + place * builtin_labels(self->model));
}

static autotune_batch invent(batches *self, random_stream *random) {
    const double unit_variance = sqrt(3);
    for (size_t i = 0; i < self->size * builtin_inputs(self->model); i++) {
        if (self->model->input == INPUT_TOKENS)
            ((int32_t *)self->inputs)[i] = (int32_t)random_below(random, self->model->classes);
        else
            self->inputs[i] = (float)(unit_variance * random_signed(random));
    }
    for (size_t i = 0; i < self->size * builtin_labels(self->model); i++)
        self->labels[i] = (int32_t)random_below(random, self->model->classes);
    return filled(self, self->size);
}

autotune_batch batches_sample(batches *self) {
    const data_split *train = &self->data.train;
    random_stream aside = {0};
    if (train->count == 0)
        return invent(self, &aside);
    for (size_t i = 0; i < self->size; i++)
        fetch(self, train, random_below(&aside, train->count), i);
    return filled(self, self->size);
}

static void shuffle(batches *self) {
    self->before_shuffle = self->random;
    for (size_t i = 0; i < self->data.train.count; i++) {
        size_t other = random_below(&self->random, i + 1);
        self->order[i] = self->order[other];
        self->order[other] = i;
    }
}

autotune_batch batches_next(batches *self) {
    const data_split *train = &self->data.train;
    if (train->count == 0)
        return invent(self, &self->random);
    if (self->position == 0)
        shuffle(self);
    size_t count = size_min(self->size, train->count - self->position);
    for (size_t i = 0; i < count; i++)
        fetch(self, train, self->order[self->position + i], i);
    self->position = (self->position + count) % train->count;
    return filled(self, count);
}

autotune_batch batches_test(batches *self, size_t first) {
    size_t count = size_min(self->size, self->data.test.count - first);
    for (size_t i = 0; i < count; i++)
        fetch(self, &self->data.test, first + i, i);
    return filled(self, count);
}

batches_place batches_tell(const batches *self) {
    return (batches_place){self->data.train.count, self->position,
                           self->position ? self->before_shuffle : self->random};
}

bool batches_seek(batches *self, batches_place place) {
    if (place.samples != self->data.train.count || place.position >= size_max(place.samples, 1))
        return false;
    self->random = place.random;
    self->position = place.position;
    if (self->position)
        shuffle(self);
    return true;
}
