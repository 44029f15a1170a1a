#include "formats/tokens.h"

#include "base/array.h"
#include "base/error.h"
#include "formats/text_file.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The header is 256 words: the magic, the version, the number of tokens, and zeros. */
enum { MAGIC = 20240520, VERSION = 1, HEADER_SIZE = 1024 };

void token_file_fetch(const token_file *self, size_t first, size_t count, int32_t *tokens) {
    if (self->text) {
        for (size_t i = 0; i < count; i++)
            tokens[i] = (uint8_t)self->text[first + i];
        return;
    }
    const uint16_t *stored = (const uint16_t *)self->mapping + HEADER_SIZE / sizeof *stored;
    for (size_t i = 0; i < count; i++)
        tokens[i] = le16toh(stored[first + i]);
}

static autotune_status check_tokens(const token_file *self, size_t vocabulary) {
    int32_t tokens[4096];
    for (size_t first = 0; first < self->count; first += COUNT_OF(tokens)) {
        size_t count = size_min(COUNT_OF(tokens), self->count - first);
        token_file_fetch(self, first, count, tokens);
        for (size_t i = 0; i < count; i++)
            if ((size_t)tokens[i] >= vocabulary)
                return INVALID("token %zu is %d, but the model's tokens are 0 to %zu", first + i,
                               (int)tokens[i], vocabulary - 1);
    }
    return AUTOTUNE_OK;
}

/* Leaves a file that is not llm.c's unmapped, unless its name says that it should have been. */
static autotune_status map_tokens(token_file *self, int descriptor, size_t size, bool expected) {
    uint32_t words[3] = {0};
    if (pread(descriptor, words, sizeof words, 0) < 0)
        return FAIL(AUTOTUNE_ERROR_IO, "%s", strerror(errno));
    if (le32toh(words[0]) != MAGIC && !expected)
        return AUTOTUNE_OK;
    if (le32toh(words[0]) != MAGIC && size >= sizeof *words)
        return INVALID("not an llm.c file of 16-bit tokens: it starts with %u, not %d",
                       le32toh(words[0]), MAGIC);
    if (size < HEADER_SIZE)
        return INVALID("truncated: it ends within its header");
    if (le32toh(words[1]) != VERSION)
        return INVALID("it is of version %u; only %d is read", le32toh(words[1]), VERSION);
    size_t count = le32toh(words[2]);
    size_t held = (size - HEADER_SIZE) / sizeof(uint16_t);
    if (held < count)
        return INVALID("truncated: it ends after %zu of %zu tokens", held, count);
    if (size != HEADER_SIZE + count * sizeof(uint16_t))
        return INVALID("it has more data than the %zu tokens in its header", count);
    void *mapping = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapping == MAP_FAILED)
        return FAIL(AUTOTUNE_ERROR_IO, "%s", strerror(errno));
    *self = (token_file){.count = count, .mapping = mapping, .mapped_size = size};
    return AUTOTUNE_OK;
}

/* A pipe can only be text, and must be opened only once. */
static autotune_status try_mapping(token_file *self, const char *path) {
    struct stat found;
    if (stat(path, &found) != 0 || !S_ISREG(found.st_mode))
        return AUTOTUNE_OK;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return FAIL(AUTOTUNE_ERROR_IO, "%s", strerror(errno));
    const char *extension = strrchr(path, '.');
    autotune_status status = map_tokens(self, descriptor, (size_t)found.st_size,
                                        extension && strcasecmp(extension, ".bin") == 0);
    close(descriptor);
    return status;
}

autotune_status token_file_read(token_file *self, const char *path, size_t vocabulary) {
    *self = (token_file){0};
    autotune_status status = try_mapping(self, path);
    if (status == AUTOTUNE_OK && !self->mapping) {
        TRY(text_file_read(path, "text", &self->text));
        self->count = strlen(self->text);
    }
    if (status == AUTOTUNE_OK)
        status = check_tokens(self, vocabulary);
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "%s", path);
}

void token_file_free(token_file *self) {
    if (self->mapping)
        munmap(self->mapping, self->mapped_size);
    free(self->text);
    *self = (token_file){0};
}
