/* shards.h - a model's weights as one safetensors file, or as several with an index that says which
 * holds each tensor. Errors name the shard; the caller names `path`, unless it is NULL. */
#ifndef FORMATS_SHARDS_H
#define FORMATS_SHARDS_H

#include "formats/safetensors.h"

typedef struct shards {
    char *path; /* of the one file or the index, even if a folder was named */
    safetensors *files;
    size_t count; /* 1 or more */
} shards;

/* Of a file, an index, or a folder with either. Close them in any case. */
autotune_status shards_open(shards *self, const char *path);
void shards_close(shards *self);

#endif
