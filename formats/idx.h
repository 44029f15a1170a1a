/* idx.h - IDX files of unsigned bytes, the format of MNIST, gzipped or not. */
#ifndef FORMATS_IDX_H
#define FORMATS_IDX_H

#include <autotune.h>

enum { IDX_MOST_DIMENSIONS = 4 };

typedef struct idx_array {
    size_t rank, shape[IDX_MOST_DIMENSIONS];
    size_t item_size; /* all dimensions but the first, multiplied */
    uint8_t *data;    /* free it with free() */
} idx_array;

autotune_status idx_read(const char *path, idx_array *array);

#endif
