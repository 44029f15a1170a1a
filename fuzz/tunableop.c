/* tunableop.c - TunableOp's files, and the signatures of GEMMs. */
#include "formats/tunableop.h"
#include "fuzz/target.h"

static void follow(const tunableop_line *line) {
    char signature[GEMM_SIGNATURE_SIZE];
    char variant[TUNABLEOP_TEXT_SIZE];
    char result[TUNABLEOP_RESULT_SIZE];
    gemm_shape shape;
    gemm_shape_from_signature(&shape, line->params);
    if (line->kind != TUNABLEOP_GEMM) {
        if (!*line->why)
            abort();
        return;
    }
    if (!gemm_shape_from_signature(&shape, gemm_signature(&line->shape, signature)))
        abort();
    if (line->solution && tunableop_variant(line->solution, variant) &&
        !tunableop_format_result(signature, variant, line->ms, result))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tunableop_file file;
    char *text = NULL;
    autotune_status status = tunableop_read(&file, as_file(data, size));
    expect_a_cause(status);
    for (size_t i = 0; status == AUTOTUNE_OK && i < file.line_count; i++)
        follow(&file.lines[i]);
    expect_a_cause(tunableop_format_file(file.validators, NULL, &text));
    free(text);
    tunableop_free(&file);
    return 0;
}
