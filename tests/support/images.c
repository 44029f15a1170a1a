#include "tests/support/images.h"

#include "base/random.h"
#include "tests/support/sandbox.h"

#include <string.h>
#include <zlib.h>

static gzFile start_file(const char *path, uint8_t rank, size_t count) {
    const uint8_t header[] = {0, 0,  8, rank, 0, 0, (uint8_t)(count >> 8), (uint8_t)count, 0, 0,
                              0, 28, 0, 0,    0, 28};
    gzFile file = gzopen(path, strstr(path, ".gz") ? "wb" : "wbT");
    cr_assert(file && gzwrite(file, header, 4U + 4U * rank) > 0);
    return file;
}

void write_images(const char *path, size_t count) {
    gzFile file = start_file(path, 3, count);
    random_stream random = {count};
    for (size_t i = 0; i < count * IMAGE_PIXELS; i++) {
        bool bright = i % IMAGE_PIXELS / 78 == i / IMAGE_PIXELS % 10;
        gzputc(file, (int)random_below(&random, 128) + (bright ? 128 : 0));
    }
    cr_assert_eq(gzclose(file), Z_OK);
}

void write_labels(const char *path, size_t count) {
    gzFile file = start_file(path, 1, count);
    for (size_t i = 0; i < count; i++)
        gzputc(file, (int)(i % 10));
    cr_assert_eq(gzclose(file), Z_OK);
}
