#include "formats/dataset.h"

#include "base/array.h"
#include "base/error.h"
#include "formats/cifar.h"
#include "formats/idx_folder.h"
#include "formats/token_folder.h"

#include <math.h>
#include <stdlib.h>

static void standardise(dataset *self) {
    const image_set *train = &self->train.images;
    size_t total = train->count * image_values(train->size);
    uint64_t sum = 0;
    uint64_t squares = 0;
    for (size_t i = 0; i < total; i++) {
        uint32_t level = train->pixels[i];
        sum += level;
        squares += (uint64_t)(level * level);
    }
    double mean = (double)sum / (double)total;
    double deviation = sqrt(fmax((double)squares / (double)total - mean * mean, 1));
    for (size_t level = 0; level < COUNT_OF(self->levels); level++)
        self->levels[level] = (float)(((double)level - mean) / deviation);
}

static autotune_status read_images(dataset *self, const char *folder) {
    image_set *train = &self->train.images;
    image_set *test = &self->test.images;
    TRY(cifar_read_folder(folder, self->shape.classes, train, test));
    if (train->count == 0) {
        TRY(idx_read_folder(folder, true, self->shape.image, self->shape.classes, train));
        TRY(idx_read_folder(folder, false, self->shape.image, self->shape.classes, test));
    }
    self->train.count = train->count;
    self->test.count = test->count;
    standardise(self);
    return AUTOTUNE_OK;
}

/* Sequences follow each other, and none spans two files. */
static size_t sequences_in(const token_file *file, size_t length) {
    return file->count ? (file->count - 1) / length : 0;
}

static autotune_status add_tokens(void *user, const char *path, bool training) {
    dataset *self = user;
    data_split *split = training ? &self->train : &self->test;
    token_file *file = ARRAY_PUSH(split->files, split->file_count);
    if (!file)
        return OUT_OF_MEMORY(path);
    TRY(token_file_read(file, path, self->shape.classes));
    split->count += sequences_in(file, self->shape.length);
    return AUTOTUNE_OK;
}

static autotune_status read_tokens(dataset *self, const char *path) {
    TRY(token_folder_visit(path, add_tokens, self));
    if (self->train.count == 0 || (self->test.file_count && self->test.count == 0))
        return INVALID("%s: too little %s data: a sample takes %zu tokens or bytes of one file",
                       path, self->train.count ? "test" : "training", self->shape.length + 1);
    return AUTOTUNE_OK;
}

autotune_status dataset_read(dataset *self, const char *path, sample_shape shape) {
    *self = (dataset){shape};
    return shape.length ? read_tokens(self, path) : read_images(self, path);
}

static void free_split(data_split *split) {
    free(split->images.pixels);
    free(split->images.labels);
    for (size_t i = 0; i < split->file_count; i++)
        token_file_free(&split->files[i]);
    free(split->files);
}

void dataset_free(dataset *self) {
    free_split(&self->train);
    free_split(&self->test);
    *self = (dataset){0};
}

void dataset_fetch(const dataset *self, const data_split *from, size_t index, void *input,
                   int32_t *labels) {
    size_t length = self->shape.length;
    if (!length) {
        image_fetch(&from->images, index, self->levels, self->shape.image, input);
        *labels = from->images.labels[index];
        return;
    }
    const token_file *file = from->files;
    for (; index >= sequences_in(file, length); file++)
        index -= sequences_in(file, length);
    token_file_fetch(file, index * length, length, input);
    token_file_fetch(file, index * length + 1, length, labels);
}
