/* tunableop.h - the CSV files of PyTorch's TunableOp, and what their lines are in our cache.
 *
 *     Validator,KEY,VALUE
 *     op,params,solution[,milliseconds]     a result
 *     op,params                             a shape that is yet to be tuned
 *
 * A line's entry has the signature gemm_signature(&line->shape), the one knob GEMM_KNOB, and for
 * that knob the value tunableop_variant(line->solution). A CPU's entry has " threads=N" after it.
 */
#ifndef FORMATS_TUNABLEOP_H
#define FORMATS_TUNABLEOP_H

#include "base/json.h"
#include "formats/csv.h"
#include "kernels/gemm_shape.h"

#define TUNABLEOP_NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_" /* of a variant */

enum { TUNABLEOP_TEXT_SIZE = 192 };

typedef enum tunableop_kind {
    TUNABLEOP_GEMM,        /* `shape` is set */
    TUNABLEOP_UNSUPPORTED, /* sound, but nothing that we run: fp8, double, a wildcard */
    TUNABLEOP_MALFORMED
} tunableop_kind;

typedef struct tunableop_line {
    size_t number; /* in the file, from 1 */
    tunableop_kind kind;
    char *why;               /* it is not a TUNABLEOP_GEMM; without the file and the line */
    const char *op, *params; /* as written; `params` is "" if the line has one cell */
    const char *solution;    /* NULL: untuned */
    double ms;               /* NAN if there is none; may be INFINITY */
    gemm_shape shape;
} tunableop_line;

typedef struct tunableop_file {
    json_t *validators;    /* an object of strings, in the file's order; the first of a key wins */
    tunableop_line *lines; /* all others, with any duplicates; for TunableOp the first wins */
    size_t line_count;
    csv_reader csv; /* holds their text */
} tunableop_file;

/* Fails only if the file cannot be read, or has no line of TunableOp's. A bad line is listed with
 * the others. Free the file in any case. */
autotune_status tunableop_read(tunableop_file *self, const char *path);
/* The same for a file's text, which it takes over. */
autotune_status tunableop_parse(tunableop_file *self, const char *path, char *text);
void tunableop_free(tunableop_file *self);

/* Our name for a solution. False for one that we never run, such as ROCm's. */
bool tunableop_variant(const char *solution, char variant[TUNABLEOP_TEXT_SIZE]);

/* Writes "op,params" for a shape. False, with the last error set, if TunableOp has no such op. Its
 * lines say nothing of strides, alpha, beta, alignment or threads, so shapes can share one. */
bool tunableop_describe(const gemm_shape *shape, char text[TUNABLEOP_TEXT_SIZE]);

/* Writes "op,params,solution,milliseconds", without a line end, for an entry of the cache. False,
 * with the last error set, for an entry that is no GEMM, or that PyTorch could not use. */
enum { TUNABLEOP_RESULT_SIZE = 3 * TUNABLEOP_TEXT_SIZE };
bool tunableop_format_result(const char *signature, const char *variant, double ms,
                             char text[TUNABLEOP_RESULT_SIZE]);

/* A results file: `validators` as tunableop_read() gives them, and an array of strings from
 * tunableop_format_result(), of which the first for each op and params is kept. The format has no
 * quoting, so a validator that would need it, or that a spreadsheet would run, is an error. Free
 * the text with free(); it is NULL on failure. */
autotune_status tunableop_format_file(const json_t *validators, const json_t *results, char **text);

#endif
