/* compiler.h - CUDA source to machine code, through NVRTC and a cache on disk. Needs no GPU. */
#ifndef KERNELS_CUDA_COMPILER_H
#define KERNELS_CUDA_COMPILER_H

#include "base/hash.h"

#include <autotune.h>
#include <stdbool.h>

typedef struct gpu_code {
    char *bytes; /* a cubin or PTX, with a NUL after it; free it with free() */
    size_t size;
} gpu_code;

/* Loads NVRTC to write "NVRTC VERSION". */
autotune_status compiler_describe(char *text, size_t size);

/* For a compute capability such as 90. A GPU that NVRTC does not know gets PTX for the newest that
 * it does. A kernel that spills registers is an error. */
autotune_status compiler_compile(const char *source, int capability, gpu_code *code);

/* The same, from the cache if it is there. No fault of the cache is an error. */
autotune_status compiler_fetch(const char *source, int capability, gpu_code *code);

/* cubin_cache.c: files under autotune/cubins in the XDG cache folder. */
bool cubin_cache_read(const hash *key, gpu_code *code);
void cubin_cache_write(const hash *key, const gpu_code *code);

#endif
