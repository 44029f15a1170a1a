/* dataset.h - a folder of labelled images, as MNIST and its relatives lay theirs out. */
#ifndef FORMATS_DATASET_H
#define FORMATS_DATASET_H

#include "formats/idx.h"

typedef struct labelled_images {
    size_t count; /* 0: the folder has none */
    idx_array images, labels;
} labelled_images;

typedef struct dataset {
    labelled_images train, test;
    float levels[256]; /* each byte, standardised by the training set's mean and deviation */
} dataset;

/* Fails unless each image has `features` pixels and each label is below `classes`. Free the data
 * set in any case. */
autotune_status dataset_read(dataset *self, const char *folder, size_t features, size_t classes);
void dataset_free(dataset *self);

void dataset_fetch(const dataset *self, const labelled_images *from, size_t index, float *input,
                   int32_t *label);

#endif
