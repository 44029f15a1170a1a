#include "base/hash.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

void hash_bytes(hash *running, const void *data, size_t size) {
    XXH128_hash_t piece = XXH3_128bits(data, size);
    uint64_t joined[] = {htole64(running->high), htole64(running->low), htole64(piece.high64),
                         htole64(piece.low64)};
    XXH128_hash_t next = XXH3_128bits(joined, sizeof joined);
    *running = (hash){next.high64, next.low64};
}

void hash_text(hash *running, const char *text) {
    hash_bytes(running, text, strlen(text));
}

void hash_number(hash *running, uint64_t number) {
    number = htole64(number);
    hash_bytes(running, &number, sizeof number);
}

void hash_format(const hash *running, char text[HASH_TEXT_SIZE]) {
    snprintf(text, HASH_TEXT_SIZE, "%016" PRIx64 "%016" PRIx64, running->high, running->low);
}
