/* safetensors.h - reading and writing safetensors files: the size of a JSON header, the header, and
 * the tensors' little-endian data. Errors name the tensor; the caller names the file. */
#ifndef FORMATS_SAFETENSORS_H
#define FORMATS_SAFETENSORS_H

#include "base/json.h"

#include <autotune.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tensors are copied to and from files as they lie in memory"
#endif

enum { STORED_MOST_DIMENSIONS = 8, STORED_SHAPE_TEXT_SIZE = 192 };

typedef struct stored_tensor {
    const char *name, *dtype;
    autotune_type type; /* AUTOTUNE_BYTES for all but the four floating-point types that we read */
    size_t rank, shape[STORED_MOST_DIMENSIONS], count;
    uint64_t begin, end; /* within the data */
} stored_tensor;

typedef struct safetensors {
    int descriptor;
    uint64_t data_start;
    json_t *header;
    stored_tensor *tensors; /* sorted by name */
    size_t count;
} safetensors;

/* Checks the header, and that every tensor lies within the file. Close it in any case. */
autotune_status safetensors_open(safetensors *self, const char *path);
void safetensors_close(safetensors *self);

/* Both return NULL if there is none. */
const stored_tensor *safetensors_find(const safetensors *self, const char *name);
const char *safetensors_metadata(const safetensors *self, const char *key);

autotune_status safetensors_read(const safetensors *self, const stored_tensor *tensor,
                                 float *values);

/* Writes "2, 3", and returns `text`. */
const char *stored_shape_text(size_t rank, const size_t *shape, char text[STORED_SHAPE_TEXT_SIZE]);

typedef struct tensor_source {
    const stored_tensor *tensors; /* of which the names, ranks and shapes count */
    size_t count;
    json_t *metadata; /* an object of strings, or NULL */
    autotune_status (*fetch)(void *user, size_t index, float *values);
    void *user;
} tensor_source;

/* Writes fp32 tensors, holding one at a time. On failure the file is as it was. */
autotune_status safetensors_write(const char *path, const tensor_source *source);

#endif
