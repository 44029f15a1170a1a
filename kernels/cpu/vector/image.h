/* image.h - a vector of one pixel's channels, in any layout. */
#ifndef KERNELS_CPU_VECTOR_IMAGE_H
#define KERNELS_CPU_VECTOR_IMAGE_H

#include "kernels/cpu/vector/simd.h"
#include "kernels/problem.h"

typedef struct image {
    void *data;
    autotune_type type;
    image_shape shape;
} image;

typedef struct pixel {
    size_t sample, row, column;
} pixel;

INLINE pixel pixel_at(size_t number, size_t height, size_t width) {
    return (pixel){number / width / height, number / width % height, number % width};
}

INLINE pixel next_pixel(pixel at, size_t height, size_t width) {
    if (++at.column < width)
        return at;
    return at.row + 1 < height ? (pixel){at.sample, at.row + 1, 0} : (pixel){at.sample + 1, 0, 0};
}

/* A place above or left of the image has wrapped round to a huge number. */
INLINE bool is_inside(const image *self, pixel at) {
    return at.row < self->shape.height && at.column < self->shape.width;
}

INLINE size_t index_of(const image *self, pixel at, size_t channel) {
    const image_shape *s = &self->shape;
    size_t within = at.row * s->width + at.column;
    if (s->block == s->channels)
        return (at.sample * image_pixels(s) + within) * s->channels + channel;
    if (s->block == 1)
        return (at.sample * s->channels + channel) * image_pixels(s) + within;
    return image_index(s, at.sample, channel, within);
}

INLINE bool is_one_run(const image *self, size_t channel) {
    const image_shape *s = &self->shape;
    return s->block == s->channels || (s->block % LANES == 0 && channel % LANES == 0);
}

/* Both touch at most `left` channels. */
INLINE floats load_channels(const image *self, pixel at, size_t channel, size_t left) {
    if (is_one_run(self, channel))
        return load(self->data, self->type, index_of(self, at, channel), left);
    _Alignas(floats) char gathered[sizeof(floats)] = {0};
    for (size_t i = 0; i < LANES && i < left; i++)
        copy_element(gathered, i, self->data, index_of(self, at, channel + i), self->type);
    return load_whole(gathered, self->type, 0);
}

INLINE void store_channels(const image *self, pixel at, size_t channel, size_t left, floats value) {
    if (is_one_run(self, channel)) {
        store(self->data, self->type, index_of(self, at, channel), left, value);
        return;
    }
    _Alignas(floats) char narrowed[sizeof(floats)];
    store_whole(narrowed, self->type, 0, value);
    for (size_t i = 0; i < LANES && i < left; i++)
        copy_element(self->data, index_of(self, at, channel + i), narrowed, i, self->type);
}

#endif
