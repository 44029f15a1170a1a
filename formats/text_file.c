#include "formats/text_file.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

typedef struct contents {
    const char *path, *kind;
    size_t limit;
    char *bytes;
    size_t size;
} contents;

static autotune_status refuse_size(const contents *self, gzFile file) {
    return INVALID("%s: a %s file must be smaller than %zu MiB%s", self->path, self->kind,
                   self->limit >> 20, gzdirect(file) ? "" : ", unpacked");
}

/* Looks at the limit's own byte, so that a refusal takes no memory. A pipe cannot be asked. */
static bool reaches_limit(const contents *self, gzFile file) {
    struct stat known;
    if (stat(self->path, &known) != 0 || !S_ISREG(known.st_mode))
        return false;
    if (gzdirect(file))
        return (size_t)known.st_size >= self->limit;
    bool reaches = gzseek(file, (z_off_t)self->limit - 1, SEEK_SET) >= 0 && gzgetc(file) >= 0;
    gzclearerr(file);
    gzrewind(file);
    return reaches;
}

static autotune_status read_stream(contents *self, gzFile file) {
    if (reaches_limit(self, file))
        return refuse_size(self, file);
    for (size_t room = 1 << 16; self->size < self->limit; room = size_min(2 * room, self->limit)) {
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
    return refuse_size(self, file);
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

static autotune_status read_and_decode(contents *self) {
    gzFile file = gzopen(self->path, "rbe");
    if (!file)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", self->path, strerror(errno));
    gzbuffer(file, 1 << 17);
    autotune_status status = read_stream(self, file);
    gzclose(file);
    TRY(status);
    if (text_starts_with(self->bytes, "\xFF\xFE") || text_starts_with(self->bytes, "\xFE\xFF"))
        TRY(convert_utf16(self));
    if (strlen(self->bytes) != self->size)
        return INVALID("%s: not a text file; save it as %s, in UTF-8", self->path, self->kind);
    if (text_starts_with(self->bytes, "\xEF\xBB\xBF"))
        memmove(self->bytes, self->bytes + 3, self->size - 2);
    return AUTOTUNE_OK;
}

autotune_status text_file_read(const char *path, const char *kind, size_t limit_mib, char **text) {
    contents file = {path, kind, limit_mib << 20};
    autotune_status status = read_and_decode(&file);
    *text = status == AUTOTUNE_OK ? file.bytes : NULL;
    if (status != AUTOTUNE_OK)
        free(file.bytes);
    return status;
}
