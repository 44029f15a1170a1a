#include "formats/text_file.h"

#include "base/array.h"
#include "base/error.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

typedef struct contents {
    const char *path, *kind;
    char *bytes;
    size_t size;
} contents;

static autotune_status read_stream(contents *self, gzFile file) {
    struct stat known = {0}; /* a pipe has no size, and is refused once it has been read that far */
    stat(self->path, &known);
    for (size_t room = 1 << 16;; room *= 2) {
        if (size_max(self->size, (size_t)known.st_size) >> 20 >= TEXT_FILE_LIMIT_MIB)
            return INVALID("%s: a %s file must be smaller than %d MiB", self->path, self->kind,
                           TEXT_FILE_LIMIT_MIB);
        char *larger = realloc(self->bytes, room + 1);
        if (!larger)
            return OUT_OF_MEMORY(self->path);
        self->bytes = larger;
        self->size += gzfread(larger + self->size, 1, room - self->size, file);
        larger[self->size] = '\0';
        int cause = Z_OK;
        gzerror(file, &cause);
        if (cause == Z_ERRNO)
            return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", self->path, strerror(errno));
        if (cause == Z_MEM_ERROR)
            return OUT_OF_MEMORY(self->path);
        if (cause != Z_OK)
            return INVALID("%s: its gzip data is damaged or cut short", self->path);
        if (self->size < room || (larger[0] == '\0' && larger[1] == '\0')) /* or it may never end */
            return AUTOTUNE_OK;
    }
}

static autotune_status convert_utf16(contents *self) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return INVALID("%s: cannot read UTF-16 here; save it as UTF-8", self->path);
    size_t room = 2 * self->size;
    char *converted = calloc(room + 1, 1);
    char *from = self->bytes;
    char *to = converted;
    bool whole = converted && iconv(converter, &from, &self->size, &to, &room) != (size_t)-1;
    iconv_close(converter);
    if (!converted)
        return OUT_OF_MEMORY(self->path);
    free(self->bytes);
    self->bytes = converted;
    self->size = (size_t)(to - converted);
    return whole ? AUTOTUNE_OK : INVALID("%s: its UTF-16 is damaged", self->path);
}

static bool starts_with(const contents *self, const char *mark) {
    return strncmp(self->bytes, mark, strlen(mark)) == 0;
}

static autotune_status read_and_decode(contents *self) {
    gzFile file = gzopen(self->path, "rbe");
    if (!file)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", self->path, strerror(errno));
    autotune_status status = read_stream(self, file);
    gzclose(file);
    TRY(status);
    if (starts_with(self, "\xFF\xFE") || starts_with(self, "\xFE\xFF"))
        TRY(convert_utf16(self));
    if (strlen(self->bytes) != self->size)
        return INVALID("%s: not a text file; save it as %s, in UTF-8", self->path, self->kind);
    if (starts_with(self, "\xEF\xBB\xBF"))
        memmove(self->bytes, self->bytes + 3, self->size - 2);
    return AUTOTUNE_OK;
}

autotune_status text_file_read(const char *path, const char *kind, char **text) {
    contents file = {path, kind};
    autotune_status status = read_and_decode(&file);
    *text = status == AUTOTUNE_OK ? file.bytes : NULL;
    if (status != AUTOTUNE_OK)
        free(file.bytes);
    return status;
}
