/* t1_data.c - the types of a spec's arguments, and the data that fills them. */
#include "formats/t1_reader.h"

#include "base/array.h"
#include "base/element.h"
#include "base/random.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "integers are cut to their first bytes");

static const t1_type types[] = {
    {"float", 4, AUTOTUNE_F32, .in_c = "float"},
    {"double", 8, AUTOTUNE_F64, .in_c = "double"},
    {"half", 2, AUTOTUNE_F16},
    {"bfloat16", 2, AUTOTUNE_BF16},
    {"bool", 1, AUTOTUNE_BYTES, 0, 1, "_Bool"},
    {"int8", 1, AUTOTUNE_BYTES, INT8_MIN, INT8_MAX, "signed char"},
    {"uint8", 1, AUTOTUNE_BYTES, 0, UINT8_MAX, "unsigned char"},
    {"int16", 2, AUTOTUNE_BYTES, INT16_MIN, INT16_MAX, "short"},
    {"uint16", 2, AUTOTUNE_BYTES, 0, UINT16_MAX, "unsigned short"},
    {"int32", 4, AUTOTUNE_BYTES, INT32_MIN, INT32_MAX, "int"},
    {"uint32", 4, AUTOTUNE_BYTES, 0, UINT32_MAX, "unsigned"},
    {"int64", 8, AUTOTUNE_BYTES, INT64_MIN, INT64_MAX, "long long"},
    {"uint64", 8, AUTOTUNE_BYTES, 0, INT64_MAX, "unsigned long long"},
    {"custom", 1, AUTOTUNE_BYTES, 0, UINT8_MAX},
};

enum { TYPES_WITH_LANES = 3 };

autotune_status t1_find_type(const char *name, const t1_type **type, size_t *lanes) {
    static const char *const widths[] = {"", "2", "4", "8", "16", NULL};
    char known[256] = "";
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        size_t length = strlen(types[i].name);
        int width =
            strncasecmp(name, types[i].name, length) == 0 ? text_index(widths, name + length) : -1;
        if (width == 0 || (width > 0 && i < TYPES_WITH_LANES)) {
            *type = &types[i];
            *lanes = (size_t)1 << width;
            return AUTOTUNE_OK;
        }
        text_append(known, sizeof known, "%s, ", types[i].name);
    }
    return INVALID("Type is '%.100s'; use one of: %sor a vector such as float4", name, known);
}

autotune_status t1_store(const t1_type *type, value number, void *data, size_t index) {
    int64_t integer = 0;
    if (number.kind == VALUE_TEXT)
        return INVALID("'%.100s' is not a number", number.text);
    if (type->element != AUTOTUNE_BYTES) {
        elements_store(type->element, data, index, 1, &number.real);
        if (isfinite(t1_load(type, data, index)))
            return AUTOTUNE_OK;
    } else if (t1_as_integer(number, &integer) && integer >= type->least && integer <= type->most) {
        memcpy((char *)data + index * type->size, &integer, type->size);
        return AUTOTUNE_OK;
    }
    return INVALID("%.15g does not fit Type %s", number.real, type->name);
}

double t1_load(const t1_type *type, const void *data, size_t index) {
    double real = 0;
    uint64_t bits = 0;
    if (type->element != AUTOTUNE_BYTES) {
        elements_load(type->element, data, index, 1, &real);
        return real;
    }
    memcpy(&bits, (const char *)data + index * type->size, type->size);
    uint64_t sign = (uint64_t)1 << (8 * type->size - 1);
    return type->least < 0 ? (double)(int64_t)((bits ^ sign) - sign) : (double)bits;
}

/* Reals of both signs, since in a sum of like terms a lost one hardly shows. */
static value draw(const t1_type *type, value bound, random_stream *random) {
    if (type->element != AUTOTUNE_BYTES)
        return (value){.kind = VALUE_REAL, .real = bound.real * random_signed(random)};
    return value_of_integer((int64_t)random_below(random, (size_t)bound.integer));
}

static autotune_status generate(const t1_argument *argument, const expression *formula,
                                void *data) {
    for (size_t i = 0; i < argument->count; i++) {
        value index = value_of_integer((int64_t)i);
        value number;
        autotune_status status = expression_evaluate(formula, &index, &number);
        if (status == AUTOTUNE_OK)
            status = t1_store(argument->type, number, data, i);
        if (status != AUTOTUNE_OK)
            return FAIL_WITHIN(status, "\"%.200s\" at i = %zu", formula->source, i);
    }
    return AUTOTUNE_OK;
}

static autotune_status read_raw(const char *path, void *data, size_t size) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(errno));
    size_t got = fread(data, 1, size, file);
    bool more = got == size && fgetc(file) != EOF;
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    if (cause)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: %s", path, strerror(cause));
    if (got == size && !more)
        return AUTOTUNE_OK;
    return INVALID("%s: it holds %s%zu bytes, and Size and Type call for %zu", path,
                   more ? "over " : "", got, size);
}

autotune_status t1_make_data(const t1_argument *argument, const t1_fill *fill, void *data) {
    const t1_type *type = argument->type;
    if (fill->kind == T1_RAW_FILE)
        return read_raw(fill->source, data, t1_bytes(argument));
    if (fill->kind == T1_GENERATOR) {
        expression formula;
        autotune_status status = expression_parse(&formula, fill->source);
        if (status == AUTOTUNE_OK)
            status = generate(argument, &formula, data);
        expression_free(&formula);
        return status;
    }
    random_stream random = {random_bits(&(random_stream){fill->seed})};
    for (size_t i = 0; i < argument->count; i++)
        TRY(t1_store(type,
                     fill->kind == T1_RANDOM ? draw(type, fill->number, &random) : fill->number,
                     data, i));
    return AUTOTUNE_OK;
}
