/* tunableop.c - reading TunableOp's files. tunableop_write.c writes them. */
#include "formats/tunableop.h"

#include "base/array.h"
#include "base/error.h"
#include "formats/text_file.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MALFORMED(...) FAIL(TUNABLEOP_MALFORMED, __VA_ARGS__)
#define UNSUPPORTED(...) FAIL(TUNABLEOP_UNSUPPORTED, __VA_ARGS__)

typedef struct cursor {
    const char *at;
    bool saw_wildcard;
} cursor;

static bool take(cursor *in, const char *word) {
    bool found = strncasecmp(in->at, word, strlen(word)) == 0;
    in->at += found ? strlen(word) : 0;
    return found;
}

static bool take_size(cursor *in, size_t *size) {
    if (!take(in, "_"))
        return false;
    if (take(in, "*"))
        return in->saw_wildcard = true;
    size_t digits = strspn(in->at, "0123456789");
    *size = strtoull(in->at, NULL, 10);
    in->at += digits;
    return digits > 0 && digits < 19;
}

static bool take_sizes(cursor *in, size_t sizes[3]) {
    return take_size(in, &sizes[0]) && take_size(in, &sizes[1]) && take_size(in, &sizes[2]);
}

static bool take_transposes(cursor *in, bool transposed[2]) {
    for (size_t i = 0; i < 2; i++) {
        transposed[i] = take(in, "t");
        if (!transposed[i] && !take(in, "n"))
            return false;
    }
    return true;
}

static bool take_type(cursor *in, gemm_shape *shape) {
    shape->tf32 = take(in, "tf32_");
    if (shape->tf32 || take(in, "float_"))
        shape->type = AUTOTUNE_F32;
    else if (take(in, "BFloat16_"))
        shape->type = AUTOTUNE_BF16;
    else if (take(in, "Half_"))
        shape->type = AUTOTUNE_F16;
    shape->c_type = shape->type;
    return shape->type != 0;
}

static tunableop_kind read_params(const char *params, bool batched, gemm_shape *shape) {
    cursor in = {params};
    bool transposed[2];
    size_t sizes[3] = {0};
    shape->batch = 1;
    if (!take_transposes(&in, transposed) || !take_sizes(&in, sizes) ||
        (batched && !(take(&in, "_B") && take_size(&in, &shape->batch))) ||
        (take(&in, "_ld") && !take_sizes(&in, shape->leading)) || *in.at)
        return MALFORMED("'%.80s' is not of the form tn_M_N_K%s_ld_LDA_LDB_LDC", params,
                         batched ? "_B_BATCH" : "");
    if (memcmp(transposed, shape->transposed, sizeof transposed) != 0)
        return MALFORMED("the op's transposes differ from those in '%.80s'", params);
    if (in.saw_wildcard)
        return UNSUPPORTED("a wildcard gives no size to tune for");
    if (!sizes[0] || !sizes[1] || !sizes[2] || !shape->batch)
        return UNSUPPORTED("a size is 0, so there is nothing to tune");
    shape->m = sizes[0];
    shape->n = sizes[1];
    shape->k = sizes[2];
    bool has_leading = strcasestr(params, "_ld");
    for (int i = 0; i < GEMM_MATRICES; i++) {
        /* No element of a single column depends on it, and PyTorch passes on whatever it is. */
        if (!has_leading || gemm_columns(shape, i) == 1)
            shape->leading[i] = size_max(shape->leading[i], gemm_rows(shape, i));
        if (shape->leading[i] == 0)
            return UNSUPPORTED("a leading dimension is 0, so the columns overlap");
        /* The line has no strides, so the batch's matrices are taken to follow one another. */
        shape->strides[i] = shape->leading[i] * gemm_columns(shape, i);
    }
    return gemm_shape_complete(shape) == AUTOTUNE_OK ? TUNABLEOP_GEMM : TUNABLEOP_MALFORMED;
}

static tunableop_kind read_shape(tunableop_line *line) {
    gemm_shape *shape = &line->shape;
    cursor in = {line->op};
    if (!strcasestr(line->op, "TunableOp_"))
        return MALFORMED("'%.80s' is neither an op of TunableOp's nor 'Validator'", line->op);
    if (!*line->params)
        return MALFORMED("the op's sizes are missing");
    if (take(&in, "ScaledGemmTunableOp_"))
        return UNSUPPORTED("scaled 8-bit and 4-bit products are not supported");
    bool batched = take(&in, "GemmStridedBatchedTunableOp_");
    shape->bias = !batched && take(&in, "GemmAndBiasTunableOp_");
    if (!batched && !shape->bias && !take(&in, "GemmTunableOp_"))
        return UNSUPPORTED("the op '%.80s' is not supported", line->op);
    const char *last = strrchr(in.at, '_');
    if (last && !take_type(&in, shape))
        return UNSUPPORTED("the type '%.*s' is not supported; float, tf32, BFloat16 and Half are",
                           (int)(last - in.at), in.at);
    if (!last || !take_transposes(&in, shape->transposed) || *in.at)
        return MALFORMED("'%.80s' does not end in a type and _NN, _NT, _TN or _TT", line->op);
    return read_params(line->params, batched, shape);
}

/* Without a spreadsheet's empty cells at the end, or the notes that BLAS_LOG adds. */
static size_t count_cells(const csv_reader *csv) {
    size_t count = 0;
    for (size_t i = 0; i < csv->cell_count && !take(&(cursor){csv->cells[i]}, "BLAS_PARAMS"); i++)
        count = *csv->cells[i] ? i + 1 : count;
    return count;
}

static tunableop_kind read_outcome(const csv_reader *csv, size_t count, tunableop_line *line) {
    if (count > 4)
        return MALFORMED("there are %zu cells, and a result has at most 4", count);
    if (count > 2 && !isalpha((unsigned char)*line->solution))
        return MALFORMED("the solution is '%.80s', which is no name", line->solution);
    if (count < 4)
        return TUNABLEOP_GEMM;
    if (strcasecmp(csv->cells[3], "inf") == 0)
        line->ms = INFINITY;
    else if (!csv_number(csv, csv->cells[3], &line->ms) || line->ms < 0)
        return MALFORMED("the time is '%.80s'; write milliseconds as a plain number, or inf",
                         csv->cells[3]);
    return TUNABLEOP_GEMM;
}

static autotune_status add_validator(tunableop_file *self) {
    char **cells = self->csv.cells;
    for (char *at = cells[1]; *at; at++) /* as PyTorch writes every key */
        if (*at >= 'a' && *at <= 'z')
            *at = (char)(*at - 'a' + 'A');
    if (json_object_get(self->validators, cells[1]) ||
        json_object_set_new(self->validators, cells[1], json_string(cells[2])) == 0)
        return AUTOTUNE_OK;
    return OUT_OF_MEMORY("a validator");
}

static tunableop_kind read_line(const csv_reader *csv, size_t count, tunableop_line *line) {
    line->op = csv->cells[0];
    line->params = count > 1 ? csv->cells[1] : "";
    line->solution = count > 2 ? csv->cells[2] : NULL;
    if (strcasecmp(line->op, "Validator") == 0)
        return MALFORMED("a validator must be Validator,KEY,VALUE");
    tunableop_kind kind = read_shape(line);
    return kind == TUNABLEOP_MALFORMED || read_outcome(csv, count, line) == TUNABLEOP_GEMM
               ? kind
               : TUNABLEOP_MALFORMED;
}

/* If the row is not `whole`, the last error says why. */
static autotune_status add_row(tunableop_file *self, bool whole) {
    const csv_reader *csv = &self->csv;
    size_t count = count_cells(csv);
    if (whole && strcasecmp(csv->cells[0], "Validator") == 0 && count == 3 && *csv->cells[1])
        return add_validator(self);
    tunableop_line *line = ARRAY_PUSH(self->lines, self->line_count);
    if (!line)
        return OUT_OF_MEMORY("a line");
    *line = (tunableop_line){.number = csv->line, .op = "", .params = "", .ms = NAN};
    line->kind = whole ? read_line(csv, count, line) : TUNABLEOP_MALFORMED;
    if (line->kind == TUNABLEOP_GEMM)
        return AUTOTUNE_OK;
    line->why = strdup(autotune_last_error());
    return line->why ? AUTOTUNE_OK : OUT_OF_MEMORY("a line");
}

autotune_status tunableop_parse(tunableop_file *self, const char *path, char *text) {
    /* By the last, a first line whose op is damaged does not pass for a title. */
    static const char *const words[] = {"TunableOp_", "Validator", "_ld_", NULL};
    *self = (tunableop_file){.validators = json_object()};
    TRY(csv_open_headless(&self->csv, path, text, words));
    if (!self->validators)
        return OUT_OF_MEMORY(path);
    for (;;) {
        autotune_status status = csv_next(&self->csv);
        if (status == AUTOTUNE_ERROR_MEMORY || (status == AUTOTUNE_OK && !self->csv.cell_count))
            return csv_blame(&self->csv, status);
        TRY(csv_blame(&self->csv, add_row(self, status == AUTOTUNE_OK)));
    }
}

autotune_status tunableop_read(tunableop_file *self, const char *path) {
    char *text = NULL;
    *self = (tunableop_file){0};
    TRY(text_file_read(path, "CSV", TEXT_FILE_USUAL_MIB, &text));
    return tunableop_parse(self, path, text);
}

void tunableop_free(tunableop_file *self) {
    for (size_t i = 0; i < self->line_count; i++)
        free(self->lines[i].why);
    free(self->lines);
    json_decref(self->validators);
    csv_close(&self->csv);
    *self = (tunableop_file){0};
}

bool tunableop_variant(const char *solution, char variant[TUNABLEOP_TEXT_SIZE]) {
    cursor in = {solution};
    bool is_algorithm = take(&in, "Gemm_Cublaslt_");
    if (!is_algorithm && strcasecmp(solution, "Default") != 0)
        return false;
    int length = snprintf(variant, TUNABLEOP_TEXT_SIZE, "%s%s",
                          is_algorithm ? GEMM_CUBLASLT_PREFIX : "", in.at);
    for (char *at = variant; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at = (char)(*at - 'A' + 'a');
    return length < TUNABLEOP_TEXT_SIZE && !variant[strspn(variant, TUNABLEOP_NAME_LETTERS)];
}
