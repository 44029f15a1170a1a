#include "formats/safetensors.h"

#include "base/array.h"
#include "base/element.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/json_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_HEADER = 100000000 }; /* the format's own limit */

static autotune_status read_at(const safetensors *self, uint64_t offset, void *data, size_t size) {
    for (size_t have = 0; have < size;) {
        ssize_t got =
            pread(self->descriptor, (char *)data + have, size - have, (off_t)(offset + have));
        if (got == 0)
            return INVALID("truncated: it ends after %" PRIu64 " bytes", offset + have);
        if (got < 0 && errno != EINTR)
            return FAIL(AUTOTUNE_ERROR_IO, "%s", strerror(errno));
        have += got < 0 ? 0 : (size_t)got;
    }
    return AUTOTUNE_OK;
}

static autotune_status refuse_other_format(const char *start) {
    if (memcmp(start, "PK\3\4", 4) == 0 || memcmp(start, "\x80\2", 2) == 0)
        return INVALID("not a safetensors file, but a zip or a pickle, as torch.save() writes; "
                       "use safetensors.torch.save_file()");
    if (memcmp(start, "version ", 8) == 0)
        return INVALID("not a safetensors file, but a Git LFS pointer to one; run git lfs pull");
    return INVALID("not a safetensors file");
}

static autotune_status read_header(safetensors *self, uint64_t file_size) {
    char start[9];
    uint64_t size = 0;
    TRY(read_at(self, 0, start, sizeof start));
    memcpy(&size, start, sizeof size);
    if (start[8] != '{' || size == 0 || size >> 40)
        return refuse_other_format(start);
    if (size > LARGEST_HEADER)
        return INVALID("its header has %" PRIu64 " bytes; the limit is %d", size, LARGEST_HEADER);
    self->data_start = sizeof size + size;
    if (self->data_start > file_size)
        return INVALID("truncated: it ends within its header");
    char *text = calloc(size + 1, 1);
    json_error_t error = {0};
    autotune_status status =
        text ? read_at(self, sizeof size, text, size) : OUT_OF_MEMORY("its header");
    if (status == AUTOTUNE_OK)
        status = json_check_limits(text, JSON_FILE_VALUES);
    if (status == AUTOTUNE_OK)
        self->header = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    free(text);
    TRY(status);
    text_make_printable(error.text);
    return self->header ? AUTOTUNE_OK : INVALID("its header is damaged: %s", error.text);
}

static autotune_type type_named(const char *dtype) {
    static const char *const names[] = {[AUTOTUNE_F32] = "F32",
                                        [AUTOTUNE_F64] = "F64",
                                        [AUTOTUNE_F16] = "F16",
                                        [AUTOTUNE_BF16] = "BF16"};
    autotune_type type = AUTOTUNE_F32;
    while (type < AUTOTUNE_BYTES && strcmp(names[type], dtype) != 0)
        type++;
    return type;
}

static autotune_status describe(stored_tensor *tensor, json_t *entry, uint64_t data_size) {
    json_t *shape = NULL;
    json_int_t begin = 0;
    json_int_t end = 0;
    if (json_unpack(entry, "{ss so s[II!]}", "dtype", &tensor->dtype, "shape", &shape,
                    "data_offsets", &begin, &end) != 0 ||
        !json_is_array(shape) || begin < 0 || end < begin)
        return INVALID("it lacks a valid dtype, shape or data_offsets");
    tensor->type = type_named(tensor->dtype);
    tensor->begin = (uint64_t)begin;
    tensor->end = (uint64_t)end;
    tensor->rank = json_array_size(shape);
    if (tensor->rank > STORED_MOST_DIMENSIONS)
        return INVALID("it has %zu dimensions; the limit is %d", tensor->rank,
                       STORED_MOST_DIMENSIONS);
    tensor->count = 1;
    for (size_t i = 0; i < tensor->rank; i++) {
        const json_t *size = json_array_get(shape, i);
        tensor->shape[i] = (size_t)json_integer_value(size);
        if (!json_is_integer(size) || json_integer_value(size) < 0 ||
            __builtin_mul_overflow(tensor->count, tensor->shape[i], &tensor->count) ||
            tensor->count > SIZE_MAX / sizeof(double))
            return INVALID("dimension %zu of its shape is not a possible size", i);
    }
    if (tensor->type != AUTOTUNE_BYTES &&
        tensor->count * element_size(tensor->type) != tensor->end - tensor->begin)
        return INVALID("it has %" PRIu64 " bytes for %zu elements of %s",
                       tensor->end - tensor->begin, tensor->count, tensor->dtype);
    if (tensor->end > data_size)
        return INVALID("the file is truncated: it has %" PRIu64 " of the %" PRIu64
                       " bytes of data that this needs",
                       data_size, tensor->end);
    return AUTOTUNE_OK;
}

static int by_place(const void *first, const void *second) {
    const stored_tensor *a = first;
    const stored_tensor *b = second;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const stored_tensor *)a)->name, ((const stored_tensor *)b)->name);
}

/* The format allows neither gaps nor overlaps, so either means damage. */
static autotune_status check_places(safetensors *self, uint64_t data_size) {
    uint64_t end = 0;
    qsort(self->tensors, self->count, sizeof *self->tensors, by_place);
    for (size_t i = 0; i < self->count; end = self->tensors[i++].end)
        if (self->tensors[i].begin != end)
            return INVALID("tensor '%s' does not start where the one before it ends",
                           self->tensors[i].name);
    return end == data_size
               ? AUTOTUNE_OK
               : INVALID("it has %" PRIu64 " bytes after its last tensor", data_size - end);
}

static autotune_status list_tensors(safetensors *self, uint64_t data_size) {
    const char *name = NULL;
    json_t *entry = NULL;
    self->tensors = calloc(json_object_size(self->header) + 1, sizeof *self->tensors);
    if (!self->tensors)
        return OUT_OF_MEMORY("its header");
    json_object_foreach(self->header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        stored_tensor *tensor = &self->tensors[self->count++];
        tensor->name = name;
        autotune_status status = describe(tensor, entry, data_size);
        if (status != AUTOTUNE_OK)
            return FAIL_WITHIN(status, "tensor '%s'", name);
    }
    TRY(check_places(self, data_size));
    qsort(self->tensors, self->count, sizeof *self->tensors, by_name);
    return AUTOTUNE_OK;
}

autotune_status safetensors_open(safetensors *self, const char *path) {
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    *self = (safetensors){.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat file;
    if (self->descriptor < 0 || fstat(self->descriptor, &file) != 0)
        return FAIL(AUTOTUNE_ERROR_IO, "%s", strerror(errno));
    if (!S_ISREG(file.st_mode))
        return INVALID("not a regular file");
    TRY(read_header(self, (uint64_t)file.st_size));
    return list_tensors(self, (uint64_t)file.st_size - self->data_start);
}

void safetensors_close(safetensors *self) {
    if (self->descriptor >= 0)
        close(self->descriptor);
    json_decref(self->header);
    free(self->tensors);
    *self = (safetensors){.descriptor = -1};
}

const stored_tensor *safetensors_find(const safetensors *self, const char *name) {
    return bsearch(&(stored_tensor){name}, self->tensors, self->count, sizeof *self->tensors,
                   by_name);
}

const char *safetensors_metadata(const safetensors *self, const char *key) {
    return json_string_value(json_object_get(json_object_get(self->header, "__metadata__"), key));
}

autotune_status safetensors_read(const safetensors *self, const stored_tensor *tensor,
                                 float *values) {
    enum { PIECE = 2048 };
    uint64_t start = self->data_start + tensor->begin;
    if (tensor->type == AUTOTUNE_BYTES)
        return INVALID("tensor '%s' is %s, not F32, F16, BF16 or F64", tensor->name, tensor->dtype);
    if (tensor->type == AUTOTUNE_F32)
        return read_at(self, start, values, tensor->count * sizeof *values);
    size_t width = element_size(tensor->type);
    for (size_t first = 0; first < tensor->count; first += PIECE) {
        double stored[PIECE];
        double wide[PIECE];
        size_t count = size_min(PIECE, tensor->count - first);
        TRY(read_at(self, start + first * width, stored, count * width));
        elements_load(tensor->type, stored, 0, count, wide);
        elements_store(AUTOTUNE_F32, values, first, count, wide);
    }
    return AUTOTUNE_OK;
}

const char *stored_shape_text(size_t rank, const size_t *shape, char text[STORED_SHAPE_TEXT_SIZE]) {
    *text = '\0';
    for (size_t i = 0; i < rank; i++)
        text_append(text, STORED_SHAPE_TEXT_SIZE, "%s%zu", i ? ", " : "", shape[i]);
    return text;
}
