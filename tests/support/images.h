/* images.h - IDX files to read. Each image is noise, with a bright band where its label says. */
#ifndef TESTS_IMAGES_H
#define TESTS_IMAGES_H

#include <stddef.h>

enum { IMAGE_PIXELS = 28 * 28, IMAGES_HEADER = 16, LABELS_HEADER = 8 };

/* A name that ends in ".gz" is gzipped. Item i has label i % 10. */
void write_images(const char *path, size_t count);
void write_labels(const char *path, size_t count);

#endif
