#include "cli/output_file.h"

#include "base/error.h"
#include "base/path.h"
#include "db/db.h"
#include "formats/draft.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

/* SQLite would take a file of these names for its own, and delete it. */
static bool belongs_to(const char *cache, const char *path) {
    static const char *const endings[] = {"", "-journal", "-wal", "-shm", NULL};
    char name[PATH_MAX];
    for (const char *const *ending = endings; *ending; ending++) {
        snprintf(name, sizeof name, "%s%s", cache, *ending);
        if (path_is_same(name, path))
            return true;
    }
    return false;
}

autotune_status output_spare_cache(const arguments *given, const char *path) {
    char *cache = NULL;
    bool taken =
        db_locate(given->flags[FLAG_DB].text, &cache) == AUTOTUNE_OK && belongs_to(cache, path);
    free(cache);
    return taken ? INVALID("%s is the cache's, and would be lost; name another file", path)
                 : AUTOTUNE_OK;
}

static autotune_status blame(autotune_status status, const char *path) {
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "cannot save %s", path);
}

autotune_status output_try(const char *path) {
    draft file;
    autotune_status status = draft_open(&file, path);
    draft_close(&file);
    return blame(status, path);
}

static bool is_of_kind(const char *path, output_kind kind) {
    char start[512] = "";
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    size_t length = fread(start, 1, sizeof start - 1, file);
    fclose(file);
    return strlen(start) == length && fnmatch(kind.opening, start, FNM_EXTMATCH) == 0;
}

autotune_status output_vet(const arguments *given, const char *path, output_kind kind) {
    struct stat old;
    TRY(output_spare_cache(given, path));
    if (stat(path, &old) == 0 && S_ISREG(old.st_mode) && old.st_size && !is_of_kind(path, kind))
        return INVALID("%s is not %s that autotune wrote, and would be lost; remove it, or name "
                       "another",
                       path, kind.name);
    return output_try(path);
}

autotune_status output_write(const arguments *given, const char *path, output_kind kind,
                             const char *text, size_t size) {
    TRY(output_vet(given, path, kind));
    draft file;
    autotune_status status = draft_open(&file, path);
    if (status == AUTOTUNE_OK)
        status = draft_write(&file, text, size);
    if (status == AUTOTUNE_OK)
        status = draft_publish(&file);
    draft_close(&file);
    return blame(status, path);
}
