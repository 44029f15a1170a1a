/* images.h - labelled images in memory, and fitting one to a model's input. */
#ifndef FORMATS_IMAGES_H
#define FORMATS_IMAGES_H

#include <autotune.h>
#include <stdbool.h>

typedef struct image_size {
    size_t channels, height, width; /* 1 channel is grey, and 3 are red, green and blue */
} image_size;

typedef struct image_set {
    size_t count;
    image_size size;
    bool channels_last;
    uint8_t *pixels, *labels; /* free both with free() */
} image_set;

static inline size_t image_values(image_size size) {
    return size.channels * size.height * size.width;
}

/* Of the labels from `first` on, which errors count from there. */
autotune_status image_check_labels(const image_set *set, size_t first, size_t classes);

/* Resizes bilinearly, with antialiasing. Grey is repeated as colour, and colour becomes its luma.
 * `levels` gives each byte's value. The result has its channels first. */
void image_fetch(const image_set *set, size_t index, const float levels[256], image_size size,
                 float *values);

#endif
