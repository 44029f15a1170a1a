#include "formats/cifar.h"

#include "base/error.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SIDE = 32, PIXELS = 3 * SIDE * SIDE, RECORD = 1 + PIXELS, TRAINING_FILES = 5 };

static autotune_status make_room(uint8_t **bytes, size_t size) {
    uint8_t *grown = realloc(*bytes, size);
    if (!grown)
        return OUT_OF_MEMORY("its images");
    *bytes = grown;
    return AUTOTUNE_OK;
}

static autotune_status read_records(FILE *file, size_t classes, image_set *set) {
    struct stat found;
    if (fstat(fileno(file), &found) != 0 || !S_ISREG(found.st_mode))
        return INVALID("not a regular file");
    size_t size = (size_t)found.st_size;
    if (size == 0 || size % RECORD != 0)
        return INVALID("truncated, or not CIFAR-10: it ends %zu bytes into item %zu, of %d bytes",
                       size % RECORD, size / RECORD, RECORD);
    size_t first = set->count;
    size_t total = first + size / RECORD;
    set->size = (image_size){3, SIDE, SIDE};
    TRY(make_room(&set->pixels, total * PIXELS));
    TRY(make_room(&set->labels, total));
    for (; set->count < total; set->count++)
        if (fread(set->labels + set->count, 1, 1, file) != 1 ||
            fread(set->pixels + set->count * PIXELS, PIXELS, 1, file) != 1)
            return FAIL(AUTOTUNE_ERROR_IO, "%s", ferror(file) ? strerror(errno) : "truncated");
    return image_check_labels(set, first, classes);
}

autotune_status cifar_read(const char *path, size_t classes, image_set *set) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(errno));
    autotune_status status = read_records(file, classes, set);
    fclose(file);
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "%s", path);
}

/* With `number` 0, of the test file. */
static bool find_batch(char path[PATH_MAX], const char *folder, const char *inner, int number) {
    if (number)
        snprintf(path, PATH_MAX, "%s/%sdata_batch_%d.bin", folder, inner, number);
    else
        snprintf(path, PATH_MAX, "%s/%stest_batch.bin", folder, inner);
    return access(path, F_OK) == 0;
}

autotune_status cifar_read_folder(const char *folder, size_t classes, image_set *train,
                                  image_set *test) {
    char path[PATH_MAX];
    const char *inner = find_batch(path, folder, "", 1) ? "" : "cifar-10-batches-bin/";
    int last = TRAINING_FILES;
    while (last > 0 && !find_batch(path, folder, inner, last))
        last--;
    for (int number = 1; number <= last; number++) {
        find_batch(path, folder, inner, number); /* reading reports a gap */
        TRY(cifar_read(path, classes, train));
    }
    return last && find_batch(path, folder, inner, 0) ? cifar_read(path, classes, test)
                                                      : AUTOTUNE_OK;
}
