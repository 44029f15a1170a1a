/* hash.h - a running 128-bit XXH3 hash. Cache keys depend on it, so it never changes. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

enum { HASH_TEXT_SIZE = 33 };

/* Start from {0}. */
typedef struct hash {
    uint64_t high, low;
} hash;

void hash_bytes(hash *running, const void *data, size_t size);
void hash_text(hash *running, const char *text);
void hash_number(hash *running, uint64_t number);
void hash_format(const hash *running, char text[HASH_TEXT_SIZE]);

#endif
