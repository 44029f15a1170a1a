/* text_file.h - a whole text file, as editors and shells save it: UTF-8 with or without a
 * byte-order mark, or UTF-16 with one, plain or gzipped. Line endings are left as they are. */
#ifndef FORMATS_TEXT_FILE_H
#define FORMATS_TEXT_FILE_H

#include <autotune.h>

enum { TEXT_FILE_LIMIT_MIB = 256 };

/* `kind` names the format in errors, which also name the file. Free `text` with free(); it is NULL
 * on failure. */
autotune_status text_file_read(const char *path, const char *kind, char **text);

#endif
