#include "cli/autotune-db/destination.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/progress.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* A pipe, a terminal, or a name for what the shell has opened, which may be a file. */
static bool is_stream(const char *path) {
    static const char *const opened[] = {"/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/",
                                         NULL};
    struct stat found;
    for (const char *const *name = opened; *name; name++)
        if (text_starts_with(path, *name))
            return true;
    return stat(path, &found) == 0 && (S_ISFIFO(found.st_mode) || S_ISCHR(found.st_mode));
}

static autotune_status append(const char *path, const char *text, size_t size) {
    FILE *file = fopen(path, "ae");
    bool written = file && fwrite(text, 1, size, file) == size;
    return file && fclose(file) == 0 && written
               ? AUTOTUNE_OK
               : FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(errno));
}

autotune_status deliver(const char *path, output_kind kind, result_writer *write,
                        const cache_view *cache, const arguments *given) {
    path = path && strcmp(path, "-") != 0 ? path : NULL;
    if (path)
        TRY(is_stream(path) ? output_spare_cache(given, path) : output_vet(given, path, kind));
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return OUT_OF_MEMORY("the output");
    autotune_status status = write(out, cache, given);
    bool whole = !ferror(out);
    if ((fclose(out) != 0 || !whole) && status == AUTOTUNE_OK)
        status = OUT_OF_MEMORY("the output");
    progress_clear();
    if (status == AUTOTUNE_OK && path)
        status = is_stream(path) ? append(path, text, size)
                                 : output_write(given, path, kind, text, size);
    else if (status == AUTOTUNE_OK)
        fwrite(text, 1, size, stdout);
    free(text);
    return status;
}
