/* code_cache.c - compiled kernels on disk. A file is the code, then a hash of its key and the
 * code, so that a torn or foreign file is a miss and never reaches the driver. */
#include "kernels/code_cache.h"

#include "base/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_FILE = 64 << 20 };

/* NULL if there is no cache folder. */
static char *path_for(const hash *key) {
    char digits[HASH_TEXT_SIZE];
    char name[2 * HASH_TEXT_SIZE];
    char *path = NULL;
    hash_format(key, digits);
    snprintf(name, sizeof name, "code/%s", digits);
    path_in_cache_folder(name, &path);
    return path;
}

static hash seal_of(const hash *key, const compiled_code *code) {
    hash seal = *key;
    hash_bytes(&seal, code->bytes, code->size);
    return seal;
}

static bool read_sealed(FILE *file, const hash *key, compiled_code *code) {
    struct stat found;
    hash stored;
    if (fstat(fileno(file), &found) != 0 || found.st_size <= (off_t)sizeof stored ||
        found.st_size > LARGEST_FILE)
        return false;
    code->size = (size_t)found.st_size - sizeof stored;
    code->bytes = calloc(code->size + 1, 1);
    if (!code->bytes || fread(code->bytes, code->size, 1, file) != 1 ||
        fread(&stored, sizeof stored, 1, file) != 1)
        return false;
    hash seal = seal_of(key, code);
    return seal.high == stored.high && seal.low == stored.low;
}

bool code_cache_read(const hash *key, compiled_code *code) {
    char *path = path_for(key);
    FILE *file = path ? fopen(path, "rbe") : NULL;
    free(path);
    *code = (compiled_code){0};
    if (!file)
        return false;
    bool whole = read_sealed(file, key, code);
    fclose(file);
    if (!whole) {
        free(code->bytes);
        *code = (compiled_code){0};
    }
    return whole;
}

/* Through a file of its own, since other processes may be compiling the same kernel. */
static void write_and_rename(char *draft, const char *path, const hash *key,
                             const compiled_code *code) {
    int file = mkstemp(draft);
    if (file < 0)
        return;
    hash seal = seal_of(key, code);
    bool whole = write(file, code->bytes, code->size) == (ssize_t)code->size &&
                 write(file, &seal, sizeof seal) == sizeof seal;
    if (close(file) != 0 || !whole || rename(draft, path) != 0)
        unlink(draft);
}

void code_cache_write(const hash *key, const compiled_code *code) {
    char *path = path_for(key);
    char *draft = NULL;
    if (path && path_make_folders(path) == AUTOTUNE_OK && asprintf(&draft, "%s.XXXXXX", path) > 0) {
        write_and_rename(draft, path, key, code);
        free(draft);
    }
    free(path);
}
