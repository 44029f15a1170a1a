/* TunableOp's files, and their lines as entries of the cache. */
#include "base/array.h"
#include "formats/tunableop.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <string.h>

TestSuite(tunableop, SANDBOXED);

static void read_text(tunableop_file *file, const char *text) {
    write_file("lines.csv", text, strlen(text));
    EXPECT_OK(tunableop_read(file, "lines.csv"));
}

static const char *signature_of(const tunableop_line *line) {
    static char text[GEMM_SIGNATURE_SIZE];
    cr_assert_eq(line->kind, TUNABLEOP_GEMM, "line %zu: %s", line->number, line->why);
    return gemm_signature(&line->shape, text);
}

Test(tunableop, each_form_of_line_has_its_signature) {
    static const char *const cases[][2] = {
        {"GemmTunableOp_float_NN,nn_8_6_4_ld_9_5_10",
         "gemm fp32 nn m=8 n=6 k=4 lda=9 ldb=5 ldc=10"},
        {"GemmTunableOp_Half_TN,tn_8_6_4,Default,inf",
         "gemm fp16 tn m=8 n=6 k=4 lda=4 ldb=4 ldc=8"},
        {"GemmAndBiasTunableOp_tf32_TT,tt_8_6_4_ld_4_6_8,Gemm_Rocblas_-12,0.5,BLAS_PARAMS: {M: 8, "
         "N: 6}",
         "gemm tf32 tt m=8 n=6 k=4 lda=4 ldb=6 ldc=8 bias"},
        {"GemmStridedBatchedTunableOp_BFloat16_NT,nt_8_6_4_B_3_ld_8_7_8,BLAS_PARAMS: {M: 8}",
         "gemm bf16 nt m=8 n=6 k=4 lda=8 ldb=7 ldc=8 batch=3 sa=32 sb=28 sc=48"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tunableop_file file;
        gemm_shape again;
        char text[GEMM_SIGNATURE_SIZE];
        read_text(&file, cases[i][0]);
        cr_assert_eq(file.line_count, 1);
        cr_expect_str_eq(signature_of(file.lines), cases[i][1]);
        cr_assert(gemm_shape_from_signature(&again, cases[i][1]));
        cr_assert(tunableop_describe(&again, text));
        if (strstr(cases[i][0], "_ld_"))
            EXPECT_CONTAINS(cases[i][0], text);
        tunableop_free(&file);
    }
}

Test(tunableop, a_single_column_may_have_any_leading_dimension) {
    static const char *const cases[][2] = {
        {"GemmTunableOp_float_TN,tn_40_1_1_ld_1_1_1", "m=40 n=1 k=1 lda=1 ldb=1 ldc=40"},
        {"GemmTunableOp_float_NN,nn_40_6_1_ld_1_1_40", "m=40 n=6 k=1 lda=40 ldb=1 ldc=40"},
        {"GemmTunableOp_float_TN,tn_1_1_9_ld_1_0_5", "m=1 n=1 k=9 lda=9 ldb=9 ldc=5"},
        {"GemmTunableOp_float_NT,nt_4_6_1_ld_4_1_4", "m=4 n=6 k=1 lda=4 ldb=6 ldc=4"},
        {"GemmStridedBatchedTunableOp_float_TN,tn_20_1_1_B_3_ld_1_1_1",
         "ldc=20 batch=3 sa=20 sb=1 sc=20"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tunableop_file file;
        read_text(&file, cases[i][0]);
        EXPECT_CONTAINS(signature_of(file.lines), cases[i][1]);
        tunableop_free(&file);
    }
}

Test(tunableop, a_spreadsheets_copy_reads_like_the_original) {
    tunableop_file file;
    read_text(&file, "\xEF\xBB\xBFTuned on Monday;;;\r\n\r\nvalidator; pt_version ;2.9.0;\r\n"
                     "Validator;PT_VERSION;1;\r\n;;;\r\n"
                     " \"GEMMTUNABLEOP_FLOAT_TN\" ; TN_8_6_4_LD_4_4_8 ; DEFAULT ; 0,25 \r\n");
    cr_expect_str_eq(json_text_at(file.validators, "PT_VERSION"), "2.9.0");
    cr_assert_eq(file.line_count, 1);
    cr_expect_str_eq(signature_of(file.lines), "gemm fp32 tn m=8 n=6 k=4 lda=4 ldb=4 ldc=8");
    cr_expect(file.lines->number == 6 && file.lines->ms == 0.25);
    tunableop_free(&file);
}

Test(tunableop, a_line_that_is_not_ours_says_why) {
    static const struct {
        const char *line, *why;
        bool is_sound;
    } cases[] = {
        {"ScaledGemmTunableOp_Float8_e5m2_Float8_e4m3fn_Half_TN,tn_8_8_8_ld_8_8_8_rw_0_bias_None",
         "scaled 8-bit", true},
        {"GemmTunableOp_c10::complex<float>_NN,nn_1_1_1", "type 'c10::complex<float>'", true},
        {"GemmTunableOp_Float8_e4m3fn_NN,nn_1_1_1", "type 'Float8_e4m3fn'", true},
        {"GemmTunableOp_float_NN,nn_8_*_4_ld_8_4_8,Default,1", "wildcard", true},
        {"GemmTunableOp_float_NN,nn_8_0_4_ld_8_4_8", "a size is 0", true},
        {"ConvTunableOp_float,1_2", "op 'ConvTunableOp_float'", true},
        {"GemmTunableOp_float_NN,nn_8_6_4_ld_7_4_8", "lda is 7, and must be at least 8"},
        {"GemmTunableOp_float_NN,nn_8_6_4_ld_8_4", "not of the form"},
        {"GemmTunableOp_float_NN,nn_8_6_-4", "not of the form"},
        {"GemmTunableOp_float_NN,nn_8_6_99999999999", "k is 99999999999"},
        {"GemmTunableOp_float_NN,nn_2000000000_2000000000_1", "C spans more"},
        {"GemmStridedBatchedTunableOp_float_NN,nn_8_6_4", "_B_BATCH"},
        {"GemmTunableOp_float_TN,nn_8_6_4", "transposes differ"},
        {"GemmTunableOp_float,nn_8_6_4", "does not end in"},
        {"GemmTunableOp_float_NN", "sizes are missing"},
        {"GemmTunableOp_float_NN,nn_8_6_4,Default,fast", "the time is 'fast'"},
        {"GemmTunableOp_float_NN,nn_8_6_4,Default,0,5", "5 cells"},
        {"GemmTunableOp_float_NN,nn_8_6_4,0.5", "no name"},
        {"Validator,PT_VERSION", "Validator,KEY,VALUE"},
        {"Total,12", "neither an op"},
        {"GemmTunableOp_float_NN,nn_8_6_4_ld_8_0_8", "a leading dimension is 0", true},
        {"\"GemmTunableOp_float_NN,nn_8_6_4", "never closed"},
        {"caf\xE9,nn_8_6_4", "not UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tunableop_file file;
        char text[256];
        snprintf(text, sizeof text, "Validator,A,1\n%s\n", cases[i].line);
        read_text(&file, text);
        cr_assert(file.line_count == 1 && file.lines->why, "%s", text);
        EXPECT_CONTAINS(file.lines->why, cases[i].why);
        cr_expect_eq(file.lines->kind,
                     cases[i].is_sound ? TUNABLEOP_UNSUPPORTED : TUNABLEOP_MALFORMED, "%s", text);
        tunableop_free(&file);
    }
}

Test(tunableop, a_damaged_first_line_is_not_taken_for_a_title) {
    static const char *const firsts[] = {"Op_float_NN,nn_8_6_4_ld_8_4_8",
                                         ",nn_8_6_4_ld_8_4_8,Default"};
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        tunableop_file file;
        char text[128];
        snprintf(text, sizeof text, "Shapes, by layer\n%s\nGemmTunableOp_float_NN,nn_1_1_1\n",
                 firsts[i]);
        read_text(&file, text);
        cr_expect_eq(file.line_count, 2);
        cr_expect(file.lines->kind == TUNABLEOP_MALFORMED && file.lines->number == 2);
        tunableop_free(&file);
    }
}

Test(tunableop, another_kind_of_file_is_refused) {
    tunableop_file file;
    write_file("other.csv", "a,time_ms\n1,2\n", 14);
    EXPECT_INVALID(tunableop_read(&file, "other.csv"), "no row holds 'TunableOp_'");
    tunableop_free(&file);
}

#define PLAIN "gemm bf16 tn m=8 n=6 k=4 lda=4 ldb=4 ldc=8"
#define ALGORITHM "id_6_tile_15_stages_12_splitk_1_red_0_swizzle_0_custom_0_inner_0_cluster_2"

Test(tunableop, results_are_written_once_and_read_back) {
    char line[TUNABLEOP_RESULT_SIZE];
    json_t *results = keep_json(json_array());
    cr_assert(tunableop_format_result(PLAIN, "cublaslt_" ALGORITHM, 0.125, line));
    json_array_append_new(results, json_string(line));
    cr_assert(tunableop_format_result(PLAIN " beta", "default", NAN, line));
    EXPECT_CONTAINS(line, "_8,Default,inf");
    json_array_append_new(results, json_string(line));
    char *text = NULL;
    EXPECT_OK(tunableop_format_file(keep_json(json_pack("{ss}", "PT_VERSION", "2.14.0")), results,
                                    &text));
    cr_expect_str_eq(keep_memory(text), "Validator,PT_VERSION,2.14.0\nGemmTunableOp_BFloat16_TN,"
                                        "tn_8_6_4_ld_4_4_8,Gemm_Cublaslt_" ALGORITHM ",0.125\n");
    tunableop_file file;
    read_text(&file, text);
    cr_expect_str_eq(signature_of(file.lines), PLAIN);
    cr_assert(tunableop_variant(file.lines->solution, line));
    cr_expect_str_eq(line, "cublaslt_" ALGORITHM);
    cr_expect(tunableop_variant("Default", line) && strcmp(line, "default") == 0);
    cr_expect_not(tunableop_variant("Gemm_Hipblaslt_12", line));
    tunableop_free(&file);
}

Test(tunableop, what_pytorch_could_not_read_is_not_written) {
    static const char *const entries[][3] = {{"mlp batch=128", "default", "not a GEMM"},
                                             {PLAIN " ", "default", "not a GEMM"},
                                             {PLAIN " threads=2", "default", "CPU"},
                                             {PLAIN " wide", "default", "wider"},
                                             {PLAIN, "cublaslt_1,\n=2", "no name"}};
    char line[TUNABLEOP_RESULT_SIZE];
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        cr_expect_not(tunableop_format_result(entries[i][0], entries[i][1], 1, line));
        EXPECT_CONTAINS(autotune_last_error(), entries[i][2]);
    }
    static const char *const values[] = {"=1+1", "a,b", "a\nb"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        char *text = NULL;
        EXPECT_INVALID(
            tunableop_format_file(keep_json(json_pack("{ss}", "KEY", values[i])), NULL, &text),
            "validator 'KEY'");
        cr_expect_null(text);
    }
}
