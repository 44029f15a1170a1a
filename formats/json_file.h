/* json_file.h - a JSON file that someone else wrote, in any encoding and up to the size that
 * text_file.h takes. A key that appears twice in an object is an error, since a value would be
 * lost.
 */
#ifndef FORMATS_JSON_FILE_H
#define FORMATS_JSON_FILE_H

#include "base/json.h"

#include <autotune.h>
#include <stdbool.h>

/* An object or an array, which the caller releases; NULL on failure. Errors name the file, the line
 * and the cause. */
autotune_status json_file_read(const char *path, json_t **root);

/* The same for text in memory, which errors call `name`. */
autotune_status json_file_parse(const char *name, const char *text, json_t **root);

/* The member with this key, or else the first whose key differs only in letter case or in spaces
 * around it. NULL if there is none, if it is JSON null, or if `object` is not an object. */
json_t *json_member(const json_t *object, const char *key);

/* Whether json_member() would take a key as written for `key`. */
bool json_key_spells(const char *written, const char *key);

#endif
