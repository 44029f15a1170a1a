/* target.h - what the fuzz targets share. */
#ifndef FUZZ_TARGET_H
#define FUZZ_TARGET_H

#include <autotune.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A file in memory that holds the input until the next call. */
static inline const char *as_file(const uint8_t *data, size_t size) {
    static int file = -1;
    static char path[32];
    file = file < 0 ? memfd_create("input", 0) : file;
    if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != (ssize_t)size)
        abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return path;
}

/* Every refusal must say why. */
static inline void expect_a_cause(autotune_status status) {
    if (status != AUTOTUNE_OK && !*autotune_last_error())
        abort();
    autotune_set_error("%s", "");
}

#endif
