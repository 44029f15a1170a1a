#include "formats/idx.h"

#include "base/array.h"
#include "base/error.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
    UNSIGNED_BYTE = 0x08,
    FIRST_PIECE = 1 << 20,
    LARGEST_PIECE = 1 << 30,
    LARGEST_DATA_GIB = 64
};

static autotune_status stream_fault(gzFile file) {
    int code = Z_OK;
    const char *message = gzerror(file, &code);
    if (code == Z_ERRNO)
        return FAIL(AUTOTUNE_ERROR_IO, "%s", strerror(errno));
    if (code == Z_OK || code == Z_BUF_ERROR) /* a short file; the caller knows by how much */
        return AUTOTUNE_OK;
    const char *cause = strrchr(message, ':'); /* zlib puts the path in front */
    return INVALID("its gzip data is damaged%s", cause ? cause : "");
}

static autotune_status read_some(gzFile file, void *data, size_t size, size_t *got) {
    int count = gzread(file, data, (unsigned)size);
    *got = count < 0 ? 0 : (size_t)count;
    return stream_fault(file);
}

static autotune_status read_header_word(gzFile file, uint8_t word[4]) {
    size_t got = 0;
    TRY(read_some(file, word, 4, &got));
    return got == 4 ? AUTOTUNE_OK : INVALID("truncated: it ends within its header");
}

static autotune_status read_header(gzFile file, idx_array *array) {
    uint8_t word[4];
    TRY(read_header_word(file, word));
    if (word[0] || word[1] || word[3] < 1 || word[3] > IDX_MOST_DIMENSIONS)
        return INVALID("not an IDX file: it starts with %02x %02x %02x %02x", word[0], word[1],
                       word[2], word[3]);
    if (word[2] != UNSIGNED_BYTE)
        return INVALID("its elements are of IDX type 0x%02x; only unsigned bytes (0x08) are read",
                       word[2]);
    array->rank = word[3];
    size_t total = 1;
    for (size_t i = 0; i < array->rank; i++) {
        TRY(read_header_word(file, word));
        array->shape[i] = (size_t)word[0] << 24 | (size_t)word[1] << 16 | word[2] << 8 | word[3];
        if (array->shape[i] == 0 || array->shape[i] > PTRDIFF_MAX / total)
            return INVALID("its header gives dimension %zu a size of %zu", i, array->shape[i]);
        total *= array->shape[i];
    }
    if (total > (size_t)LARGEST_DATA_GIB << 30)
        return INVALID("its header announces %zu bytes of data; the limit is %d GiB", total,
                       LARGEST_DATA_GIB);
    array->item_size = total / array->shape[0];
    return AUTOTUNE_OK;
}

/* Memory grows with the data that is there, never on the header's word alone. */
static autotune_status read_data(gzFile file, idx_array *array) {
    size_t total = array->shape[0] * array->item_size;
    for (size_t have = 0; have < total;) {
        size_t piece = size_min(total - have, size_min(size_max(have, FIRST_PIECE), LARGEST_PIECE));
        size_t got = 0;
        uint8_t *grown = realloc(array->data, have + piece);
        if (!grown)
            return OUT_OF_MEMORY("its data");
        array->data = grown;
        TRY(read_some(file, grown + have, piece, &got));
        have += got;
        if (got < piece)
            return INVALID("truncated: it ends in item %zu of %zu, after %zu of %zu bytes of data",
                           have / array->item_size, array->shape[0], have, total);
    }
    uint8_t extra = 0;
    size_t got = 0;
    int code = Z_OK;
    TRY(read_some(file, &extra, 1, &got)); /* reaching the end also verifies gzip's checksum */
    gzerror(file, &code);
    if (code == Z_BUF_ERROR)
        return INVALID("truncated: it ends within gzip's checksum");
    return got ? INVALID("it has more data than the %zu items in its header", array->shape[0])
               : AUTOTUNE_OK;
}

autotune_status idx_read(const char *path, idx_array *array) {
    *array = (idx_array){0};
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(errno));
    autotune_status status = read_header(file, array);
    if (status == AUTOTUNE_OK)
        status = read_data(file, array);
    gzclose(file);
    if (status == AUTOTUNE_OK)
        return status;
    free(array->data);
    *array = (idx_array){0};
    return FAIL_WITHIN(status, "%s", path);
}
