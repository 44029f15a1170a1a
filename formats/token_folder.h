/* token_folder.h - which files of a folder hold a language model's data, and for which split. */
#ifndef FORMATS_TOKEN_FOLDER_H
#define FORMATS_TOKEN_FOLDER_H

#include <autotune.h>
#include <stdbool.h>

typedef autotune_status token_visitor(void *user, const char *path, bool training);

/* In the order of their names. A `path` that is no folder is itself the one file to train on. */
autotune_status token_folder_visit(const char *path, token_visitor *visit, void *user);

#endif
