/* library.h - NVIDIA's libraries, found and bound at run time. */
#ifndef DEVICE_CUDA_LIBRARY_H
#define DEVICE_CUDA_LIBRARY_H

#include "base/error.h"

#include <stdbool.h>

#define NVIDIA_TEXT_(word) #word
#define NVIDIA_TEXT(word) NVIDIA_TEXT_(word)

/* Only the major version that we were built for will do: structures differ between them. */
#define NVIDIA_SONAME(stem) stem ".so." NVIDIA_TEXT(AUTOTUNE_CUDA)

/* Not libcudnn itself: that only forwards, and aborts if it cannot find this one. */
#define CUDNN_SONAME "libcudnn_graph.so.9"
#define CUDNN_REMEDY "install cuDNN 9, or pip's nvidia-cudnn-cu" NVIDIA_TEXT(AUTOTUNE_CUDA)

/* A member typed from the header, and its row in a list of symbols. Both follow the header's
 * renaming, such as cuMemAlloc to cuMemAlloc_v2: the bare name has an older ABI. */
#define NVIDIA_MEMBER(function) __typeof__(function) *function; /* NOLINT(bugprone-macro-*) */
#define NVIDIA_SYMBOL(table, function) {NVIDIA_TEXT(function), (void *)&(table).function},

typedef struct nvidia_symbol {
    const char *name; /* NULL ends a list */
    void *slot;       /* of a function pointer */
} nvidia_symbol;

typedef struct nvidia_library {
    const char *soname;
    const char *remedy; /* for when it is missing */
    const nvidia_symbol *symbols;
    bool tried;
    kept_error outcome;
    char path[512];
} nvidia_library;

/* Takes the copy that the process has loaded; else the loader's, a toolkit's or a wheel's. It
 * tries once, and the library stays for the life of the process. */
autotune_status nvidia_load(nvidia_library *self);

/* Whether the process has loaded it already, by us or not. */
bool nvidia_is_resident(const char *soname);

/* Loads a file from the folder of a loaded library, if it is there. */
void nvidia_load_beside(const nvidia_library *self, const char *soname);

#endif
