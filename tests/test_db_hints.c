/* Other tuners' results: how they are read, and what they do to a search. */
#include "base/array.h"
#include "tests/support/plant.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

TestSuite(db_hints, SANDBOXED);

#define T4_RESULT(a, b, rest) "{\"configuration\": {\"a\": " a ", \"b\": " b "}, " rest "}"
#define T4_TIME(ms) "\"measurements\": [{\"name\": \"time\", \"value\": " ms "}]"
#define T4_FILE(results) "{\"results\": [" results "]}"
#define KERNEL_TUNER_START                                                                         \
    "{\"device_name\": \"Big One\", \"kernel_name\": \"\\\"NaN\", \"tune_params_keys\": [\"a\", "  \
    "\"b\"],"                                                                                      \
    "\n\"cache\": {\n\"1,1\": {\"a\": 1, \"b\": 1, \"time\": 9},"                                  \
    "\n\"17,13\": {\"a\": 17, \"b\": 13, \"time\": 2, \"GFLOP/s\": -Infinity},"                    \
    "\n\"2,2\": {\"a\": 2, \"b\": 2, \"time\": \"RuntimeFailedConfig\"},"                          \
    "\n\"3,3\": {\"a\": 3, \"b\": 3, \"time\": 1e20}"

static void import_text(const char *text) {
    write_text("foreign", text);
    run(DB "import foreign", 0);
}

static json_t *only_hint(void) {
    json_t *all = run_json(DB "export");
    cr_assert_eq(json_array_size(json_object_get(all, "hints")), 1);
    cr_assert_eq(json_array_size(json_object_get(all, "entries")), 0);
    return item_of(all, "hints", 0);
}

static double needle(toy *self) {
    return self->a == 17 && self->b == 13 ? 2 : 10;
}

/* 400 configurations, of which one is fast, and time to try a few. */
static toy *start_haystack(void) {
    static const char values[] = "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19";
    toy *t = toy_start(values);
    autotune_space_add(t->space, "b", values);
    t->cost_ms = needle;
    t->options.budget_seconds = 3;
    return t;
}

static const char *second_tried(const json_t *result) {
    static char text[256];
    const json_t *trial = json_array_get(stored_trials(result), 1);
    return json_format_pairs(json_object_get(trial, "config"), text, sizeof text);
}

Test(db_hints, a_hint_leads_a_search_to_what_it_would_have_missed) {
    toy *t = start_haystack();
    t->options.db = "unaided.db";
    cr_expect_eq(json_number_at(toy_search(t), "speedup"), 1);

    import_text(KERNEL_TUNER_START "}}");
    t->options.db = NULL;
    t->options.mode = AUTOTUNE_MODE_CACHE_ONLY;
    cr_expect_str_eq(json_text_at(toy_search(t), "source"), "baseline");
    t->options.mode = AUTOTUNE_MODE_AUTO;
    json_t *result = toy_search(t);
    cr_expect_str_eq(second_tried(result), "a=17 b=13");
    cr_expect_float_eq(json_number_at(result, "speedup"), 5, 1e-3);
}

static int spoil_the_needle(toy *self) {
    self->gradient[0] += (float)(self->a == 17);
    return 0;
}

Test(db_hints, a_hint_is_checked_like_any_other_candidate) {
    import_text(T4_FILE(T4_RESULT("17.0", "\"13\"", T4_TIME("1"))));
    toy *t = start_haystack();
    t->on_step = spoil_the_needle;
    json_t *result = toy_search(t);
    cr_expect_str_eq(second_tried(result), "a=17 b=13");
    cr_expect_str_eq(json_text_at(json_array_get(stored_trials(result), 1), "status"), "wrong");
    cr_expect_eq(t->a, 0);
}

Test(db_hints, what_failed_there_or_is_not_offered_here_does_not_go_first) {
    import_text("{\"tune_params_keys\": [\"a\", \"b\"], \"cache\": {"
                "\"1\": {\"a\": 99, \"b\": 5, \"time\": 1},"
                "\"2\": {\"a\": 6, \"b\": 6, \"time\": NaN},"
                "\"3\": {\"a\": 17, \"b\": true, \"time\": 3}}}");
    /* Its name would put it first, but most of its knobs are not ours. */
    import_text("{\"kernel_name\": \"toy\", \"tune_params_keys\": [\"a\", \"x\", \"y\"], "
                "\"cache\": {\"1\": {\"a\": 7, \"x\": 1, \"y\": 1, \"time\": 1}}}");
    cr_expect_str_eq(second_tried(toy_search(start_haystack())), "a=17 b=1");
}

Test(db_hints, a_tunableop_line_seeds_the_gemm_of_its_shape_alone) {
    write_text("results.csv", "\xEF\xBB\xBFValidator;CUDA_DEVICE;9.0:Big One\r\n\r\n"
                              "GemmTunableOp_float_NN;nn_8_8_8;Gemm_Cublaslt_id_7;0,5\r\n"
                              "GemmTunableOp_float_NN;nn_8_8_8;Gemm_Cublaslt_id_5;0,1\r\n"
                              "GemmTunableOp_float_NN;nn_9_8_8;Gemm_Rocblas_-5;0,1\r\n"
                              "GemmTunableOp_float_NN;nn_7_8_8\r\n");
    json_t *file = item_of(run_json(DB "import results.csv --json"), "files", 0);
    cr_expect_eq(json_array_size(json_object_get(file, "skipped")), 3);
    cr_expect_eq(json_number_at(item_of(file, "skipped", 0), "line"), 4);
    cr_expect_str_eq(json_text_at(only_hint(), "device"), "Big One");

    toy *t = toy_start(NULL);
    autotune_space_add(t->space, "variant", "default,cublaslt_id_1,cublaslt_id_5,cublaslt_id_7");
    t->options.strategy = "exhaustive";
    t->work.signature = "gemm fp32 nn m=8 n=8 k=8 lda=8 ldb=8 ldc=80";
    cr_expect_str_eq(second_tried(toy_search(t)), "variant=cublaslt_id_1");
    t->work.signature = "gemm fp32 nn m=8 n=8 k=8 lda=8 ldb=8 ldc=8";
    cr_expect_str_eq(second_tried(toy_search(t)), "variant=cublaslt_id_7");
}

Test(db_hints, a_kernel_tuner_cache_reads_the_same_unclosed_or_saved_on_windows) {
    import_text(KERNEL_TUNER_START "}}");
    import_text(KERNEL_TUNER_START ",\n");
    import_text("\xEF\xBB\xBF\r\n" KERNEL_TUNER_START "\r\n}\r\n}\r\n");
    json_t *hint = only_hint();
    cr_expect_str_eq(json_text_at(hint, "name"), "\"NaN");
    cr_expect_eq(json_object_size(json_object_get(item_of(hint, "results", 1), "config")), 2);
    for (size_t i = 0; i < 4; i++)
        cr_expect_eq(json_is_true(json_object_get(item_of(hint, "results", i), "failed")), i >= 2);
    EXPECT_CONTAINS(run(DB "inspect --hints", 0).out, "kernel-tuner        4  \"NaN  Big One");
    EXPECT_CONTAINS(run(DB "prune --hints --device big", 0).out, "removed 1 of the hints");
}

Test(db_hints, t4_times_are_converted_from_their_unit) {
    import_text(
        "{\"Metadata\": {\"TimeUnit\": \"Microseconds\"}, \"Results\": ["
        "{\"Configuration\": {\"a\": 0.1}, \"Invalidity\": \"Correct\", "
        "\"Times\": {\"Runtimes\": [100, 300]}},"
        "{\"configuration\": {\"a\": 2}, \"measurements\": [{\"name\": \"power\", \"value\": 9},"
        "{\"name\": \"Time\", \"value\": 2, \"unit\": \"s\"}]},"
        "{\"configuration\": {\"a\": 3}, \"invalidity\": \"compile\"}]}");
    json_t *hint = only_hint();
    cr_expect_str_eq(json_text_at(json_object_get(item_of(hint, "results", 0), "config"), "a"),
                     "0.1");
    cr_expect_float_eq(json_number_at(item_of(hint, "results", 0), "ms"), 0.2, 1e-9);
    cr_expect_eq(json_number_at(item_of(hint, "results", 1), "ms"), 2000);
    cr_expect(json_is_true(json_object_get(item_of(hint, "results", 2), "failed")));
}

#define MEASURED(objective, name, unit)                                                            \
    "\"objectives\": [\"" objective "\"], \"times\": {\"runtimes\": [70]}, \"measurements\": "     \
    "[{\"name\": \"" name "\", \"value\": 40, \"unit\": \"" unit "\"}]"

Test(db_hints, a_t4_time_has_its_own_unit_whatever_its_name) {
    static const struct {
        const char *members;
        double ms;
    } cases[] = {{MEASURED("TotalDuration", "TotalDuration", "Microseconds"), 0.04},
                 {MEASURED("Latency", "latency", " \xC2\xB5s"), 0.04},
                 {MEASURED("time", "time", "nanosecond"), 4e-5},
                 {MEASURED("energy", "KernelDuration", "Seconds"), 7e4},
                 {MEASURED("speed", "speed", "GFLOP/s"), 70}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *text =
            keep_json(json_sprintf(T4_FILE(T4_RESULT("1", "1", "%s")), cases[i].members));
        unlink(CACHE_FILE);
        import_text(json_string_value(text));
        cr_expect_float_eq(json_number_at(item_of(only_hint(), "results", 0), "ms") / cases[i].ms,
                           1, 1e-9, "case %zu", i);
    }
}

Test(db_hints, each_version_of_kernel_tuner_marks_a_failure_in_its_own_way) {
    import_text("{\"tune_params_keys\": [\"a\"], \"objective\": \"GB/s\", \"cache\": {"
                "\"None\": {\"a\": null, \"time\": 3, \"GB/s\": 9},"
                "\"2\": {\"a\": 2, \"__error__\": \"CompilationFailedConfig\"},"
                "\"3\": {\"a\": 3, \"__error__\": \"RuntimeFailedConfig\", \"time\": 0.1},"
                "\"4\": {\"a\": 4, \"GB/s\": \"InvalidConfig\"},");
    json_t *hint = only_hint();
    for (size_t i = 0; i < 4; i++)
        cr_expect_eq(json_is_true(json_object_get(item_of(hint, "results", i), "failed")), i > 0);
    cr_expect_str_eq(json_text_at(json_object_get(item_of(hint, "results", 0), "config"), "a"),
                     "None");
}

Test(db_hints, a_bad_line_of_tunableops_costs_only_itself) {
    write_text("results.csv", "Validator,PT_VERSION,2.9.1\n"
                              "GemmTunableOp_float_NN,nn_8_8_8_ld_1_8_8,Default,1\n"
                              "GemmTunableOp_float_NN,\"nn_8\n"
                              "GemmTunableOp_float_NN,nn_9_1_8_ld_9_1_1,Default,0.5\n"
                              "GemmTunableOp_flo");
    EXPECT_CONTAINS(run(DB "import results.csv", 0).out, "skipped      3 lines\n");
    cr_expect_str_eq(json_text_at(only_hint(), "signature"),
                     "gemm fp32 nn m=9 n=1 k=8 lda=9 ldb=8 ldc=9");
}

Test(db_hints, a_bad_file_is_refused_with_its_place_and_cause) {
    static const char *const cases[][2] = {
        {"", "the file is empty"},
        {"[1]", "this JSON is not from"},
        {"{\"ConfigurationSpace\": {}}", "a T1 spec"},
        {"{\n\"results\": [,]}", "line 2"},
        {T4_FILE(""), "at least one result"},
        {T4_FILE(T4_RESULT("1", "1", T4_TIME("-1"))), "results[0]: the time"},
        {T4_FILE(T4_RESULT("1", "1", T4_TIME("\"1,5\""))), "'1,5' is not a plain number"},
        {T4_FILE(T4_RESULT("1", "{}", T4_TIME("1"))), "knob 'b' has no plain value"},
        {"{\"metadata\": {\"timeunit\": \"ticks\"}, \"results\": []}", "unit of time 'ticks'"},
        {KERNEL_TUNER_START ",\"4\": {\"a\": 4, \"time\": 1}}}", "cache[\"4\"]: knob 'b'"},
        {KERNEL_TUNER_START ",\n\"4\": {\"a\": 4, \"ti", "line 7"},
        {T4_FILE(T4_RESULT("1", "1",
                           "\"times\": {\"runtimes\": [1]}, \"measurements\": ["
                           "{\"unit\": \"s\"}, {\"unit\": \"us\"}]")),
         "several units of time"},
        {"Validator,A,1\nGemmTunableOp_float_NN,nn_8,Default,1\n", "line 2"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_text("bad", cases[i][0]);
        EXPECT_CONTAINS(run(DB "import bad", 1).err, cases[i][1]);
    }
    cr_expect_neq(access(CACHE_FILE, F_OK), 0);
}

/* AUTOTUNE_TEST_SAMPLES names a folder of real files: t4_*.json, and Kernel Tuner's kt_*.json. */
Test(db_hints, real_samples_are_read) {
    const char *folder = getenv("AUTOTUNE_TEST_SAMPLES");
    char line[1024];
    glob_t found = {0};
    if (!folder)
        cr_skip_test("AUTOTUNE_TEST_SAMPLES is not set");
    snprintf(line, sizeof line, "%s/{t4,kt}_*.json", folder);
    cr_assert_eq(glob(line, GLOB_BRACE, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        snprintf(line, sizeof line, DB "import %s --json", found.gl_pathv[i]);
        cr_expect_gt(json_number_at(item_of(run_json(line), "files", 0), "results"), 0);
    }
    globfree(&found);
}
