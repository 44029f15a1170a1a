/* text.h - small string helpers, independent of the process's locale. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <autotune.h>
#include <stdbool.h>

/* A variable's value, or NULL if it is unset or empty. */
const char *text_from_environment(const char *name);

/* The position of `name` in a NULL-terminated list, or -1. */
int text_index(const char *const *names, const char *name);

bool text_starts_with(const char *text, const char *start);
bool text_ends_with(const char *text, const char *end);

/* Of texts that differ only in whole numbers: in all, how many times those must be doubled to meet.
 * INFINITY for any others. */
double text_distance(const char *one, const char *other);

/* Drops surrounding white space, in place. */
char *text_trim(char *text);

/* Cuts the next comma-separated item from *rest and trims it. NULL after the last. */
char *text_next_item(char **rest);

/* Both take the whole text or nothing. A real must be finite and decimal. */
bool text_to_integer(const char *text, int64_t *value);
bool text_to_real(const char *text, double *value);

/* A size above 0, such as "4096", "512M" or "1.5GiB". K, M, G and T are powers of 1024. */
bool text_to_bytes(const char *text, uint64_t *bytes);

/* Adds to a fixed buffer, cutting what does not fit. Numbers have a decimal point. */
void text_append(char *text, size_t size, const char *format, ...) AUTOTUNE_PRINTF(3);

bool text_is_utf8(const char *text);

/* Replaces bytes that are not UTF-8 by '?'. */
void text_make_utf8(char *text);

/* Also replaces control characters, so that users' text cannot drive a terminal. */
void text_make_printable(char *text);

/* The first line of a file, such as one under /proc. */
bool text_read_line(const char *path, char *line, int size);

#endif
