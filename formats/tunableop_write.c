/* tunableop_write.c - our entries as TunableOp's lines. */
#include "formats/tunableop.h"

#include "base/error.h"
#include "base/text.h"
#include "kernels/backend.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *type_name(const gemm_shape *shape) {
    if (shape->type == AUTOTUNE_F32)
        return shape->tf32 ? "tf32" : "float";
    return shape->type == AUTOTUNE_BF16 ? "BFloat16" : "Half";
}

bool tunableop_describe(const gemm_shape *shape, char text[TUNABLEOP_TEXT_SIZE]) {
    bool batched = shape->batch > 1;
    if (shape->c_type != shape->type)
        return FAIL(false, "TunableOp has no product whose result is wider than its inputs");
    if (batched && shape->bias)
        return FAIL(false, "TunableOp has no batched product with a bias");
    bool a = shape->transposed[GEMM_A];
    bool b = shape->transposed[GEMM_B];
    snprintf(text, TUNABLEOP_TEXT_SIZE, "Gemm%s%sTunableOp_%s_%c%c,%c%c_%zu_%zu_%zu",
             batched ? "StridedBatched" : "", shape->bias ? "AndBias" : "", type_name(shape),
             a ? 'T' : 'N', b ? 'T' : 'N', a ? 't' : 'n', b ? 't' : 'n', shape->m, shape->n,
             shape->k);
    if (batched)
        text_append(text, TUNABLEOP_TEXT_SIZE, "_B_%zu", shape->batch);
    text_append(text, TUNABLEOP_TEXT_SIZE, "_ld_%zu_%zu_%zu", shape->leading[GEMM_A],
                shape->leading[GEMM_B], shape->leading[GEMM_C]);
    return true;
}

/* Jansson's numbers have a point in every locale. */
static bool append_time(char *text, double ms) {
    json_t *number = ms >= 0 && isfinite(ms) ? json_real(ms) : json_null();
    char *digits = json_dumps(number, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
    bool written = digits != NULL;
    if (written)
        text_append(text, TUNABLEOP_RESULT_SIZE, ",%s", json_is_null(number) ? "inf" : digits);
    free(digits);
    json_decref(number);
    return written || FAIL(false, "out of memory for a result");
}

bool tunableop_format_result(const char *signature, const char *variant, double ms,
                             char text[TUNABLEOP_RESULT_SIZE]) {
    const size_t prefix = strlen(GEMM_CUBLASLT_PREFIX);
    gemm_shape shape;
    if (!gemm_shape_from_signature(&shape, signature))
        return FAIL(false, "it is not a GEMM");
    if (shape.threads)
        return FAIL(false, "it was tuned on a CPU, and TunableOp is for GPUs");
    if (!tunableop_describe(&shape, text))
        return false;
    if (strcmp(variant, DEFAULT_VARIANT) == 0)
        text_append(text, TUNABLEOP_RESULT_SIZE, ",Default");
    else if (strncmp(variant, GEMM_CUBLASLT_PREFIX, prefix) == 0 &&
             strlen(variant) < TUNABLEOP_TEXT_SIZE &&
             !variant[strspn(variant, TUNABLEOP_NAME_LETTERS)])
        text_append(text, TUNABLEOP_RESULT_SIZE, ",Gemm_Cublaslt_%s", variant + prefix);
    else
        return FAIL(false, "TunableOp has no name for the variant '%.80s'", variant);
    return append_time(text, ms);
}

static bool is_plain_cell(const char *text) {
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at < ' ' || strchr(",;\"\x7F", *at))
            return false;
    return !strchr("=+-@", *text);
}

static autotune_status write_validators(FILE *out, const json_t *validators) {
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach((json_t *)validators, key, value) {
        const char *text = json_is_string(value) ? json_string_value(value) : "";
        if (!is_plain_cell(key) || !is_plain_cell(text))
            return INVALID("validator '%.80s' is '%.80s', which a file without quoting cannot hold "
                           "as text",
                           key, text);
        fprintf(out, "Validator,%s,%s\n", key, text);
    }
    return AUTOTUNE_OK;
}

static autotune_status write_results(FILE *out, const json_t *results) {
    json_t *seen = json_object();
    for (size_t i = 0; seen && i < json_array_size(results); i++) {
        const char *line = json_string_value(json_array_get(results, i));
        const char *params = line ? strchr(line, ',') : NULL;
        if (!params)
            continue;
        char key[TUNABLEOP_TEXT_SIZE];
        snprintf(key, sizeof key, "%.*s", (int)(params + 1 + strcspn(params + 1, ",") - line),
                 line);
        if (!json_object_get(seen, key))
            fprintf(out, "%s\n", line);
        seen = json_put(seen, key, json_true());
    }
    autotune_status status = seen ? AUTOTUNE_OK : OUT_OF_MEMORY("the results");
    json_decref(seen);
    return status;
}

autotune_status tunableop_format_file(const json_t *validators, const json_t *results,
                                      char **text) {
    size_t size = 0;
    *text = NULL;
    FILE *out = open_memstream(text, &size);
    if (!out)
        return OUT_OF_MEMORY("the results");
    autotune_status status = write_validators(out, validators);
    if (status == AUTOTUNE_OK)
        status = write_results(out, results);
    bool whole = !ferror(out);
    if ((fclose(out) != 0 || !whole) && status == AUTOTUNE_OK)
        status = OUT_OF_MEMORY("the results");
    if (status != AUTOTUNE_OK) {
        free(*text);
        *text = NULL;
    }
    return status;
}
