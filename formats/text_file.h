/* text_file.h - the one place where a file's bytes become text. It takes a whole file, plain or
 * gzipped: UTF-16 if its byte-order mark says so, and otherwise as it is, less a UTF-8 mark. */
#ifndef FORMATS_TEXT_FILE_H
#define FORMATS_TEXT_FILE_H

#include <autotune.h>

enum { TEXT_FILE_USUAL_MIB = 256 };

/* `kind` names the format in errors, which also name the file. The limit is on the unpacked size.
 * Free `text` with free(); it is NULL on failure. */
autotune_status text_file_read(const char *path, const char *kind, size_t limit_mib, char **text);

#endif
