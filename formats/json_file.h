/* json_file.h - a JSON file that someone else wrote, in any form that text_file.h takes. A key that
 * appears twice in an object is an error, since a value would be lost. */
#ifndef FORMATS_JSON_FILE_H
#define FORMATS_JSON_FILE_H

#include "base/json.h"

#include <autotune.h>
#include <stdbool.h>

/* The limit of a file that describes something, as against one that holds measurements. */
enum { JSON_FILE_VALUES = 2000000 };

/* An object or an array, which the caller releases; NULL on failure. Errors name the file, the line
 * and the cause. */
autotune_status json_file_read(const char *path, json_t **root);

/* Whether text nests too deep or has too many values. To be asked before it is parsed, which takes
 * up to 200 bytes a value. The caller names the file. */
autotune_status json_check_limits(const char *text, size_t most_values);

/* Parses text that is within its limits. Errors call it `name`. */
autotune_status json_file_parse(const char *name, const char *text, json_t **root);

/* The member with this key, or else the first whose key differs only in letter case or in spaces
 * around it. NULL if there is none, if it is JSON null, or if `object` is not an object. */
json_t *json_member(const json_t *object, const char *key);

/* Whether json_member() would take a key as written for `key`. */
bool json_key_spells(const char *written, const char *key);

#endif
