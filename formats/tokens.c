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

/* llm.c's header is 256 words: the magic, the version, the number of tokens, and zeros. */
enum { MAGIC = 20240520, VERSION = 1, HEADER_SIZE = 1024 };

/* How much of a file's start tells what it holds, and how little is too little to tell. */
enum { SAMPLE_SIZE = 4096, LEAST_SAMPLE = 64 };

void token_file_fetch(const token_file *self, size_t first, size_t count, int32_t *tokens) {
    if (self->text) {
        for (size_t i = 0; i < count; i++)
            tokens[i] = (uint8_t)self->text[first + i];
        return;
    }
    const uint16_t *stored = (const uint16_t *)self->mapping + self->header_size / sizeof *stored;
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

static autotune_status check_header(const uint32_t *words, size_t size) {
    if (size < HEADER_SIZE)
        return INVALID("truncated: it ends within its header");
    if (le32toh(words[1]) != VERSION)
        return INVALID("it is of version %u; only %d is read", le32toh(words[1]), VERSION);
    size_t count = le32toh(words[2]);
    size_t held = (size - HEADER_SIZE) / sizeof(uint16_t);
    if (held < count)
        return INVALID("truncated: it ends after %zu of %zu tokens", held, count);
    return size == HEADER_SIZE + count * sizeof(uint16_t)
               ? AUTOTUNE_OK
               : INVALID("it has more data than the %zu tokens in its header", count);
}

/* Text has next to none of these. The high byte of any token below 8,192 is likely to be one. */
static size_t count_controls(const void *sample, size_t size) {
    const unsigned char *bytes = sample;
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += bytes[i] < '\b' || (bytes[i] > '\r' && bytes[i] < ' ' && bytes[i] != '\033');
    return count;
}

/* Wider tokens leave every other half 0, or nearly so beside halves that are large. */
static bool looks_wider(const uint32_t *words, size_t count) {
    uint32_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= le32toh(words[i]);
    return bits && bits < 1U << (bits & 0xFF00 ? 18 : 16);
}

/* With no header, any bytes would pass for tokens. So what else goes by this name is ruled out. */
static autotune_status check_headless(const uint32_t *words, size_t size) {
    static const char *const others[][2] = {{"\x1F\x8B\x08", "gzipped; unpack it"},
                                            {"PK\3\4", "a zip, as torch.save() writes"},
                                            {"\x93NUMPY", "from numpy.save(); use tofile()"}};
    size_t sampled = size_min(size, SAMPLE_SIZE);
    uint32_t first = le32toh(words[0]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (memcmp(words, others[i][0], strlen(others[i][0])) == 0)
            return INVALID("not a file of 16-bit tokens: it is %s", others[i][1]);
    if (first / 10000 == MAGIC / 10000) /* each of its formats starts with a date of that year */
        return INVALID("an llm.c file, but not of 16-bit tokens: it starts with %u, not %d", first,
                       MAGIC);
    if (sampled >= LEAST_SAMPLE && count_controls(words, sampled) == 0)
        return INVALID("it holds text, and not 16-bit tokens; name it .txt");
    if (sampled >= LEAST_SAMPLE && size % sizeof *words == 0 &&
        looks_wider(words, sampled / sizeof *words))
        return INVALID("its tokens are 32 or 64 bits wide; save them as uint16");
    return size >= sizeof *words && size % sizeof(uint16_t) == 0
               ? AUTOTUNE_OK
               : INVALID("truncated: %zu bytes are not a run of 16-bit tokens", size);
}

/* Leaves a file without llm.c's header unmapped, unless its name says that it holds tokens. */
static autotune_status map_tokens(token_file *self, int descriptor, size_t size, bool expected) {
    uint32_t words[SAMPLE_SIZE / sizeof(uint32_t)] = {0};
    if (pread(descriptor, words, sizeof words, 0) < 0)
        return FAIL(AUTOTUNE_ERROR_IO, "%s", strerror(errno));
    size_t header_size = le32toh(words[0]) == MAGIC ? HEADER_SIZE : 0;
    if (!header_size && !expected)
        return AUTOTUNE_OK;
    TRY(header_size ? check_header(words, size) : check_headless(words, size));
    void *mapping = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapping == MAP_FAILED)
        return FAIL(AUTOTUNE_ERROR_IO, "%s", strerror(errno));
    *self = (token_file){.count = (size - header_size) / sizeof(uint16_t),
                         .mapping = mapping,
                         .mapped_size = size,
                         .header_size = header_size};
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
        TRY(text_file_read(path, "text", TEXT_FILE_USUAL_MIB, &self->text));
        self->count = strlen(self->text);
        size_t sampled = size_min(self->count, SAMPLE_SIZE);
        if (sampled >= LEAST_SAMPLE && count_controls(self->text, sampled) > sampled / 8)
            status = INVALID("not a text file; 16-bit tokens must be in a plain file named .bin");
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
