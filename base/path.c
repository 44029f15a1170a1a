#include "base/path.h"

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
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
