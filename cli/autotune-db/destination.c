#include "cli/autotune-db/destination.h"

#include "base/array.h"
#include "base/error.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool write_file(const char *path, const char *mode, const char *text, size_t size) {
    FILE *file = fopen(path, mode);
    if (!file)
        return false;
    bool written = fwrite(text, 1, size, file) == size;
    return fclose(file) == 0 && written;
}

/* `old` is the file that is there, or NULL. */
static bool replace_file(const char *path, const struct stat *old, const char *text, size_t size) {
    char *target = old ? realpath(path, NULL) : strdup(path);
    char *draft = NULL;
    if (!target || asprintf(&draft, "%s.%ld.partial", target, (long)getpid()) < 0) {
        free(target);
        return false;
    }
    bool done = write_file(draft, "wx", text, size) &&
                (!old || chmod(draft, old->st_mode & 0777) == 0) && rename(draft, target) == 0;
    int cause = errno;
    if (!done)
        unlink(draft);
    free(draft);
    free(target);
    errno = cause;
    return done;
}

/* Each format opens with the same words every time, which tells an earlier result from other work.
 */
static bool is_same_kind(const char *path, const char *text, size_t size) {
    char opening[20];
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    size_t length = fread(opening, 1, size_min(sizeof opening, size), file);
    bool same = !ferror(file) && memcmp(opening, text, length) == 0;
    fclose(file);
    return same;
}

static autotune_status save(const char *path, const char *text, size_t size) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    bool in_place = exists && (!S_ISREG(old.st_mode) || strncmp(path, "/dev/", 5) == 0);
    if (db_is_sqlite(path))
        return INVALID("%s is a database, and would be lost; name another file", path);
    if (exists && !in_place && !is_same_kind(path, text, size))
        return INVALID("%s holds something else, which would be lost; remove it, or name another",
                       path);
    bool saved = in_place ? write_file(path, "a", text, size)
                          : replace_file(path, exists ? &old : NULL, text, size);
    return saved ? AUTOTUNE_OK : FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(errno));
}

autotune_status deliver(const char *path, result_writer *write, const cache_view *cache,
                        const arguments *given) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return OUT_OF_MEMORY("the output");
    autotune_status status = write(out, cache, given);
    bool whole = !ferror(out);
    if ((fclose(out) != 0 || !whole) && status == AUTOTUNE_OK)
        status = OUT_OF_MEMORY("the output");
    if (status == AUTOTUNE_OK && path && strcmp(path, "-") != 0)
        status = save(path, text, size);
    else if (status == AUTOTUNE_OK)
        fwrite(text, 1, size, stdout);
    free(text);
    return status;
}
