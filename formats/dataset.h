/* dataset.h - training data in any format that we read, as samples of the shape a model takes. */
#ifndef FORMATS_DATASET_H
#define FORMATS_DATASET_H

#include "formats/images.h"
#include "formats/tokens.h"

typedef struct sample_shape {
    size_t length;    /* of a sequence of tokens; 0 for an image */
    image_size image; /* with 1 or 3 channels */
    size_t classes;
} sample_shape;

typedef struct data_split {
    size_t count; /* of samples; 0 if there is no such split */
    image_set images;
    token_file *files;
    size_t file_count;
} data_split;

typedef struct dataset {
    sample_shape shape;
    data_split train, test;
    float levels[256]; /* each byte, standardised by the training images' mean and deviation */
} dataset;

/* Of a folder of images, or a file or folder of text or tokens. Free the data set in any case. */
autotune_status dataset_read(dataset *self, const char *path, sample_shape shape);
void dataset_free(dataset *self);

/* An image as floats, and its label; or a sequence of int32_t tokens, and the token after each. */
void dataset_fetch(const dataset *self, const data_split *from, size_t index, void *input,
                   int32_t *labels);

#endif
