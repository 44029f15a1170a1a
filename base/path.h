/* path.h - where our files live. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include <autotune.h>
#include <stdbool.h>

/* autotune/NAME in the XDG cache folder. Free it with free(); it is NULL on failure. */
autotune_status path_in_cache_folder(const char *name, char **path);

/* Makes the folders that lead to a file. `path` is written to, and put back. */
autotune_status path_make_folders(char *path);

/* Whether two paths lead to one file, or would once it is made. */
bool path_is_same(const char *one, const char *other);

#endif
