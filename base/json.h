/* json.h - Jansson, and the few habits that all our JSON shares. */
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Nine digits keep a nanosecond of a sub-second step, and spare readers the binary noise. */
#define JSON_DIGITS 9
#define JSON_STYLE JSON_REAL_PRECISION(JSON_DIGITS)

/* json_dumps(), but never a mangled text: that one overlooks memory running out within a key. */
char *json_to_text(const json_t *value, size_t flags);

/* A string from any bytes: what is not UTF-8 becomes '?'. JSON null for NULL. */
json_t *json_from_text(const char *text);

/* A real, or JSON null if the number is not finite. */
json_t *json_from_number(double number);

/* Both take over the new value and return the container. If either is NULL or memory runs out,
 * they free both and return NULL, so that a whole build needs one check at its end. */
json_t *json_push(json_t *array, json_t *item);
json_t *json_put(json_t *object, const char *key, json_t *member);

/* An object's members in a new one; none for NULL. json_copy() drops some when memory runs out. */
json_t *json_shallow_copy(const json_t *object);

/* A member's value; "" or 0 if it is missing or of another type. */
const char *json_text_at(const json_t *object, const char *key);
double json_number_at(const json_t *object, const char *key);
int64_t json_integer_at(const json_t *object, const char *key);
/* Whether a member is this string. */
bool json_text_is(const json_t *object, const char *key, const char *text);

/* Sorts an array in place, keeping the order of equals. False without memory. */
bool json_sort(json_t *array, int (*order)(const json_t *a, const json_t *b));

/* Takes out of an array, in one pass, the items that are not `wanted`. Returns how many. */
size_t json_keep(json_t *array, bool (*wanted)(const json_t *item, const void *user),
                 const void *user);

/* Writes an object of strings as "key=value key=value", and returns `text`. */
const char *json_format_pairs(const json_t *object, char *text, size_t size);

#endif
