/* safetensors_write.c - the writing half of safetensors.h. */
#include "formats/safetensors.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/draft.h"

#include <string.h>

static size_t byte_count(const stored_tensor *tensor) {
    size_t size = sizeof(float);
    for (size_t i = 0; i < tensor->rank; i++)
        size *= tensor->shape[i];
    return size;
}

static json_t *describe(const stored_tensor *tensor, size_t begin) {
    json_t *shape = json_array();
    for (size_t i = 0; i < tensor->rank; i++)
        shape = json_push(shape, json_integer((json_int_t)tensor->shape[i]));
    size_t end = begin + byte_count(tensor);
    return json_pack("{ss so s[II]}", "dtype", "F32", "shape", shape, "data_offsets",
                     (json_int_t)begin, (json_int_t)end);
}

static autotune_status fill_header(json_t *header, const tensor_source *source) {
    if (source->metadata && json_object_set(header, "__metadata__", source->metadata) != 0)
        return OUT_OF_MEMORY("its header");
    size_t begin = 0;
    for (size_t i = 0; i < source->count; i++) {
        const stored_tensor *tensor = &source->tensors[i];
        if (!text_is_utf8(tensor->name) || json_object_get(header, tensor->name))
            return INVALID("the name of tensor '%s' is taken, or is not UTF-8", tensor->name);
        if (json_object_set_new(header, tensor->name, describe(tensor, begin)) != 0)
            return OUT_OF_MEMORY("its header");
        begin += byte_count(tensor);
    }
    return AUTOTUNE_OK;
}

/* Spaces pad it, so that a reader that maps the file finds the data aligned. */
static autotune_status write_header_text(draft *file, const char *text) {
    static const char spaces[] = "        ";
    size_t length = strlen(text);
    uint64_t padded = round_up(length, sizeof spaces - 1);
    TRY(draft_write(file, &padded, sizeof padded));
    TRY(draft_write(file, text, length));
    return draft_write(file, spaces, padded - length);
}

static autotune_status write_header(draft *file, const tensor_source *source) {
    json_t *header = json_object();
    autotune_status status = header ? fill_header(header, source) : OUT_OF_MEMORY("its header");
    char *text = status == AUTOTUNE_OK ? json_to_text(header, JSON_COMPACT) : NULL;
    if (status == AUTOTUNE_OK)
        status = text ? write_header_text(file, text) : OUT_OF_MEMORY("its header");
    free(text);
    json_decref(header);
    return status;
}

static autotune_status write_tensor(draft *file, const tensor_source *source, size_t index) {
    size_t size = byte_count(&source->tensors[index]);
    float *values = malloc(size);
    autotune_status status = values ? source->fetch(source->user, index, values)
                                    : OUT_OF_MEMORY(source->tensors[index].name);
    if (status == AUTOTUNE_OK)
        status = draft_write(file, values, size);
    free(values);
    return status;
}

autotune_status safetensors_write(const char *path, const tensor_source *source) {
    draft file;
    autotune_status status = draft_open(&file, path);
    if (status == AUTOTUNE_OK)
        status = write_header(&file, source);
    for (size_t i = 0; i < source->count && status == AUTOTUNE_OK; i++)
        status = write_tensor(&file, source, i);
    if (status == AUTOTUNE_OK)
        status = draft_publish(&file);
    draft_close(&file);
    return status;
}
