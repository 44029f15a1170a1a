#include "base/path.h"

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

autotune_status path_in_cache_folder(const char *name, char **path) {
    const char *cache_home = text_from_environment("XDG_CACHE_HOME");
    const char *home = text_from_environment("HOME");
    bool xdg = cache_home && cache_home[0] == '/'; /* XDG says to ignore a relative path */
    *path = NULL;
    if (!xdg && !home)
        return FAIL(AUTOTUNE_ERROR_IO, "neither XDG_CACHE_HOME nor HOME is set");
    if (asprintf(path, "%s/%sautotune/%s", xdg ? cache_home : home, xdg ? "" : ".cache/", name) > 0)
        return AUTOTUNE_OK;
    *path = NULL;
    return OUT_OF_MEMORY("a path");
}

autotune_status path_make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct stat found;
        *slash = '\0';
        int cause = stat(path, &found) == 0 || mkdir(path, 0777) == 0 ? 0 : errno;
        *slash = '/';
        if (cause && cause != EEXIST)
            return FAIL(AUTOTUNE_ERROR_IO, "%s: cannot make its folder: %s", path, strerror(cause));
    }
    return AUTOTUNE_OK;
}

bool path_is_same(const char *one, const char *other) {
    struct stat a;
    struct stat b;
    if (stat(one, &a) == 0 && stat(other, &b) == 0)
        return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
    char copies[4][PATH_MAX]; /* both functions write to their argument */
    for (int i = 0; i < 4; i++)
        snprintf(copies[i], sizeof *copies, "%s", i % 2 ? other : one);
    const char *name = basename(copies[0]);
    return strcmp(name, basename(copies[1])) == 0 && strcmp(name, ".") != 0 && *name != '/' &&
           path_is_same(dirname(copies[2]), dirname(copies[3]));
}
