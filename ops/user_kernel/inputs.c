#include "ops/user_kernel/inputs.h"

#include "base/array.h"
#include "base/error.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

mode_t inputs_resolve(const char *folder, const char *name, size_t length, char path[PATH_MAX]) {
    struct stat found;
    int size = snprintf(path, PATH_MAX, "%s/%.*s", *name == '/' ? "" : folder,
                        (int)size_min(length, PATH_MAX), name);
    return length && size < PATH_MAX && stat(path, &found) == 0 ? found.st_mode : 0;
}

static json_int_t stamp_of(const char *path) {
    struct stat found = {0};
    hash sum = {0};
    stat(path, &found);
    hash_number(&sum, found.st_ino);
    hash_number(&sum, (uint64_t)found.st_size);
    hash_bytes(&sum, &found.st_ctim, sizeof found.st_ctim);
    return (json_int_t)(sum.low >> 1);
}

autotune_status inputs_add(json_t *inputs, const char *folder, const char *name, size_t length) {
    char path[PATH_MAX];
    char real[PATH_MAX];
    if (!S_ISREG(inputs_resolve(folder, name, length, path)) || !realpath(path, real) ||
        json_object_get(inputs, real))
        return AUTOTUNE_OK;
    return json_object_set_new_nocheck(inputs, real, json_integer(stamp_of(real))) == 0
               ? AUTOTUNE_OK
               : OUT_OF_MEMORY("a kernel's inputs");
}

autotune_status inputs_hash_file(const char *path, hash *sum) {
    char chunk[1 << 14];
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(errno));
    for (size_t got = 0; (got = fread(chunk, 1, sizeof chunk, file)) > 0;)
        hash_bytes(sum, chunk, got);
    fclose(file);
    return AUTOTUNE_OK;
}

/* What we cannot read, the compiler cannot either. */
void inputs_hash(const json_t *inputs, hash *sum) {
    const char *path = NULL;
    json_t *stamp = NULL;
    json_object_foreach((json_t *)inputs, path, stamp) {
        hash_number(sum, inputs_hash_file(path, sum) == AUTOTUNE_OK);
    }
}

bool inputs_are_current(const json_t *inputs) {
    const char *path = NULL;
    json_t *stamp = NULL;
    json_object_foreach((json_t *)inputs, path, stamp) {
        if (json_integer_value(stamp) != stamp_of(path))
            return false;
    }
    return true;
}
