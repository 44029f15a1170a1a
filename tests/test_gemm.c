/* The public GEMM on the CPU, and autotune gemm. */
#include "base/array.h"
#include "base/text.h"
#include "ops/gemm_rotation.h"
#include "tests/support/gemm_cases.h"
#include "tests/support/programs.h"

#include <string.h>
#include <unistd.h>

#define QUICKLY " --threads 1 --rotating 64K --candidate-steps 20"

TestSuite(gemm, SANDBOXED);

static const gemm_case small = {{.type = AUTOTUNE_F32, .m = 12, .n = 8, .k = 8, .ldc = 13}, 1, 1};

Test(gemm, every_variant_is_right_in_fp32) {
    gemm_expect_all_variants_right("cpu", AUTOTUNE_F32, false);
}

Test(gemm, every_variant_is_right_in_bf16) {
    gemm_expect_all_variants_right("cpu", AUTOTUNE_BF16, false);
}

Test(gemm, every_variant_is_right_in_fp16) {
    gemm_expect_all_variants_right("cpu", AUTOTUNE_F16, false);
}

Test(gemm, staging_is_right_when_threads_share_it) {
    autotune_gemm_handle *handle =
        gemm_open_on("cpu", &(autotune_options){.mode = AUTOTUNE_MODE_OFF});
    const gemm_case large = {{.type = AUTOTUNE_F16, .m = 300, .n = 60, .k = 56}, 0.5F, 2, true};
    EXPECT_OK(gemm_try(handle, "cpu", &large));
    autotune_gemm_close(handle);
}

Test(gemm, empty_products_follow_blas) {
    gemm_expect_empty_products_right("cpu");
}

Test(gemm, recorded_shapes_tuned_offline_never_miss) {
    gemm_expect_offline_tuning_leaves_no_miss("cpu");
}

static const char *source_under(autotune_gemm_handle *handle, autotune_mode mode) {
    EXPECT_OK(autotune_gemm_set_mode(handle, mode));
    EXPECT_OK(gemm_try(handle, "cpu", &small));
    return json_text_at(json_array_get(gemm_results(handle), 0), "source");
}

Test(gemm, the_mode_can_change_between_calls) {
    setenv("AUTOTUNE_PIN", "precision=bf16", 1); /* a trainer's, and none of the GEMM's business */
    autotune_gemm_handle *handle = gemm_open_on("cpu", NULL);
    cr_expect_str_eq(source_under(handle, AUTOTUNE_MODE_OFF), "baseline");
    cr_expect_neq(access(CACHE_FILE, F_OK), 0);
    cr_expect_str_eq(source_under(handle, AUTOTUNE_MODE_AUTO), "search");
    cr_expect_str_eq(source_under(handle, AUTOTUNE_MODE_CACHE_ONLY), "cache");
    cr_expect_str_eq(source_under(handle, AUTOTUNE_MODE_RETUNE), "search");
    EXPECT_INVALID(autotune_gemm_set_mode(handle, (autotune_mode)9), "the mode is 9");

    const json_t *entry = json_array_get(stored_entries(), 0);
    json_t *all = keep_json(json_loads(autotune_gemm_json(handle), 0, NULL));
    cr_expect_str_eq(json_text_at(entry, "check"), "passed");
    cr_expect(json_equal(json_object_get(all, "validators"), json_object_get(entry, "validators")));
    cr_expect_str_eq(json_text_at(json_object_get(all, "settings"), "mode"), "retune");
    const json_t *trials = stored_trials(entry);
    cr_expect_geq(json_array_size(trials), 2);
    for (size_t i = 0; i < json_array_size(trials); i++)
        cr_expect_str_neq(json_text_at(json_array_get(trials, i), "status"), "wrong");
    autotune_gemm_close(handle);
}

typedef struct layer {
    autotune_gemm_handle *handle;
    float weights[64], gradient[64];
} layer;

static int apply_nothing(void *user, const autotune_config *config) {
    (void)user;
    (void)config;
    return 0;
}

static int train_layer(void *user) {
    layer *self = user;
    autotune_gemm_shape shape = {sizeof shape, AUTOTUNE_F32, .m = 8, .n = 8, .k = 8};
    autotune_status status = autotune_gemm(self->handle, &shape, 1, self->weights, self->weights, 0,
                                           self->gradient, NULL);
    for (size_t i = 0; i < 64; i++)
        self->weights[i] -= 0.001F * self->gradient[i];
    return (int)status;
}

static void list_layer(void *user, autotune_buffers *list) {
    layer *self = user;
    autotune_buffers_add(list, "weights", self->weights, 64, AUTOTUNE_F32, AUTOTUNE_STATE);
    autotune_buffers_add(list, "gradient", self->gradient, 64, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
}

Test(gemm, a_step_that_is_being_tuned_may_call_it) {
    layer trainer = {gemm_open_on("cpu", NULL)};
    for (size_t i = 0; i < 64; i++)
        trainer.weights[i] = (float)(i % 5) / 8 - 0.2F;
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "unused", "0,1");
    autotune_workload work = {sizeof work,   "layer",     space,     &trainer,
                              apply_nothing, train_layer, list_layer};
    EXPECT_OK(autotune_search(&work, NULL, NULL));
    cr_expect_str_eq(json_text_at(json_array_get(gemm_results(trainer.handle), 0), "source"),
                     "search");
    cr_expect_eq(json_array_size(stored_entries()), 2);
    autotune_space_free(space);
    autotune_gemm_close(trainer.handle);
}

Test(gemm, a_shape_that_cannot_be_tuned_still_runs) {
    autotune_gemm_options options = {sizeof options, "cpu", .rotating_bytes = INT64_C(1) << 50};
    autotune_gemm_handle *handle = NULL;
    EXPECT_OK(autotune_gemm_open(&options, &handle));
    EXPECT_OK(gemm_try(handle, "cpu", &small));
    EXPECT_CONTAINS(json_text_at(json_array_get(gemm_results(handle), 0), "error"),
                    "tuning it needs");
    autotune_gemm_close(handle);
}

Test(gemm, operands_rotate_through_the_size_asked_for) {
    gemm_shape shape;
    engine on;
    EXPECT_OK(engine_open(&on, "cpu", 1));
    cr_assert(gemm_shape_from_signature(&shape, "gemm fp32 nn m=8 n=8 k=8 lda=8 ldb=8 ldc=8"));
    gemm_rotation rotation = gemm_rotation_for(&on, &shape, (size_t)10 * 3 * 256);
    EXPECT_OK(gemm_rotation_fill(&rotation));
    gemm_operands first = gemm_rotation_at(&rotation, 0);
    for (size_t turn = 1; turn <= 10; turn++) {
        gemm_operands next = gemm_rotation_at(&rotation, turn);
        cr_expect_eq((next.a == first.a) + (next.b == first.b) + (next.c == first.c),
                     turn == 10 ? 3 : 0);
        cr_expect_arr_eq(next.b, first.b, 256);
    }
    gemm_rotation_free(&rotation);
    rotation = gemm_rotation_for(&on, &shape, 0);
    cr_expect_eq(rotation.rings[GEMM_A].count, 1);
    engine_close(&on);
}

Test(gemm, a_bad_call_names_its_fault) {
    static const struct {
        autotune_gemm_shape shape;
        const char *why;
    } cases[] = {
        {{.m = 2, .n = 2, .k = 2}, "the type must be"},
        {{.type = AUTOTUNE_F32, .c_type = AUTOTUNE_F16, .m = 2, .n = 2, .k = 2}, "C must have"},
        {{.type = AUTOTUNE_F16, .tf32 = 1, .m = 2, .n = 2, .k = 2}, "TF32"},
        {{.type = AUTOTUNE_F32, .m = 3, .n = 2, .k = 4, .lda = 2},
         "lda is 2, and must be at least 3"},
        {{.type = AUTOTUNE_F32, .row_major = 1, .m = 3, .n = 2, .k = 4, .lda = 3},
         "lda is 3, and must be at least 4"},
        {{.type = AUTOTUNE_F32, .row_major = 1, .m = SIZE_MAX, .n = 2, .k = 2}, "m is 1844"},
        {{.type = AUTOTUNE_F32, .m = 2, .n = 2, .k = 2, .batch = 2}, "results overlap; 4 keeps"},
        {{.type = AUTOTUNE_F32, .m = 2, .n = 2, .k = 2, .ldb = SIZE_MAX}, "B spans more"},
    };
    float x[16] = {0};
    autotune_gemm_handle *handle = gemm_open_on("cpu", NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autotune_gemm_shape shape = cases[i].shape;
        shape.size = sizeof shape;
        EXPECT_INVALID(autotune_gemm(handle, &shape, 1, x, x, 0, x, NULL), cases[i].why);
    }
    autotune_gemm_shape shape = {.type = AUTOTUNE_F32, .m = 2, .n = 2, .k = 2};
    EXPECT_INVALID(autotune_gemm(handle, &shape, 1, x, x, 0, x, NULL), "autotune_gemm_shape.size");
    shape.size = sizeof shape;
    EXPECT_INVALID(autotune_gemm(handle, &shape, 1, x, NULL, 0, x, NULL), "b is NULL");
    EXPECT_INVALID(autotune_gemm(handle, &shape, 1, x, x, 0, NULL, NULL), "c is NULL");
    EXPECT_INVALID(autotune_gemm(handle, &shape, 1, (char *)x + 2, x, 0, x, NULL), "not aligned");
    EXPECT_INVALID(autotune_gemm(handle, NULL, 1, x, x, 0, x, NULL), "shape is NULL");
    EXPECT_INVALID(autotune_gemm(NULL, &shape, 1, x, x, 0, x, NULL), "handle is NULL");
    cr_expect_null(autotune_gemm_json(NULL));
    autotune_gemm_close(handle);
}

static json_t *settings_of(autotune_gemm_options options) {
    autotune_gemm_handle *handle = NULL;
    options.size = sizeof options;
    EXPECT_OK(autotune_gemm_open(&options, &handle));
    json_t *all = keep_json(json_loads(autotune_gemm_json(handle), 0, NULL));
    autotune_gemm_close(handle);
    return json_object_get(all, "settings");
}

Test(gemm, options_win_over_the_environment) {
    cr_expect(json_is_true(json_object_get(settings_of((autotune_gemm_options){0}), "checked")));
    setenv("AUTOTUNE_GEMM_TOLERANCE", " 1e-4_0.5", 1);
    setenv("AUTOTUNE_GEMM_ROTATING", "3M", 1);
    setenv("AUTOTUNE_GEMM_ALGORITHMS", "2", 1);
    setenv("AUTOTUNE_BUDGET", "7", 1);
    setenv("AUTOTUNE_CANDIDATE_SECONDS", "0.25", 1);
    json_t *got = settings_of((autotune_gemm_options){0});
    cr_expect(json_number_at(got, "budget_s") == 7 && json_number_at(got, "candidate_s") == 0.25);
    cr_expect(json_number_at(got, "atol") == 1e-4 && json_number_at(got, "rtol") == 0.5);
    cr_expect(json_number_at(got, "rotating_bytes") == 3 << 20 &&
              json_number_at(got, "algorithms") == 2);
    got = settings_of(
        (autotune_gemm_options){.tolerance = "OFF", .rotating_bytes = -1, .algorithms = 5});
    cr_expect(json_is_false(json_object_get(got, "checked")));
    cr_expect(json_number_at(got, "rotating_bytes") == 0 && json_number_at(got, "algorithms") == 5);
}

Test(gemm, one_thread_rotates_through_twice_its_own_cache) {
    char line[32];
    if (!text_read_line("/sys/devices/system/cpu/cpu0/cache/index3/size", line, sizeof line))
        cr_skip_test("Linux knows of no L3 here");
    double bytes =
        json_number_at(settings_of((autotune_gemm_options){.threads = 1}), "rotating_bytes");
    cr_expect(bytes > 0 && bytes <= 2 * 1024 * strtod(line, NULL), "%.0f for %s", bytes, line);
}

Test(gemm, a_bad_setting_is_refused_when_the_handle_opens) {
    static const char *const cases[][2] = {
        {"AUTOTUNE_GEMM_TOLERANCE", "1e-5"}, {"AUTOTUNE_GEMM_TOLERANCE", "0_0"},
        {"AUTOTUNE_GEMM_TOLERANCE", "1_-1"}, {"AUTOTUNE_GEMM_TOLERANCE", "1_2_3"},
        {"AUTOTUNE_GEMM_ROTATING", "256"},   {"AUTOTUNE_GEMM_ALGORITHMS", "0"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autotune_gemm_handle *handle = NULL;
        setenv(cases[i][0], cases[i][1], 1);
        EXPECT_INVALID(autotune_gemm_open(NULL, &handle), cases[i][0]);
        cr_expect_null(handle);
        unsetenv(cases[i][0]);
    }
}

static void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

Test(gemm, offline_tuning_merges_duplicates_and_lists_the_rest) {
    write_text("one.csv", "Validator,PT_VERSION,2.9.0\n"
                          "GemmTunableOp_float_TN,tn_8_6_4_ld_4_4_8,Default,0.1\n"
                          "GemmTunableOp_double_TN,tn_8_6_4_ld_4_4_8,Default,0.1\n"
                          "GemmTunableOp_Half_NN,nn_900000_900000_900000\n");
    write_text("two.csv", "GemmTunableOp_float_TN;tn_8_6_4\r\nGemmTunableOp_tf32_TN;tn_8_6_4\r\n"
                          "GemmTunableOp_float_TN;tn_8_\x1b[31m\r\n");
    outcome first = run("bin/autotune gemm one.csv two.csv" QUICKLY, 0);
    EXPECT_CONTAINS(first.out, "1 tuned, 3 skipped; duplicates merged: 2");
    EXPECT_CONTAINS(first.out, "one.csv: line 3: the type 'double'");
    EXPECT_CONTAINS(first.out, "one.csv: line 4: it would take over");
    EXPECT_CONTAINS(first.out, "two.csv: line 3: 'tn_8_?[31m' is not of the form");
    json_t *again = run_json("bin/autotune gemm two.csv --json" QUICKLY);
    const json_t *result = json_array_get(json_object_get(again, "results"), 0);
    cr_expect_str_eq(json_text_at(result, "source"), "cache");
    cr_expect(json_is_array(json_object_get(result, "finalists")));
    cr_expect_str_eq(json_text_at(result, "signature"),
                     "gemm fp32 tn m=8 n=6 k=4 lda=4 ldb=4 ldc=8 threads=1");
}

Test(gemm, offline_tuning_fails_before_it_starts_or_when_nothing_comes_of_it) {
    write_text("good.csv", "GemmTunableOp_float_TN,tn_8_6_4\n");
    write_text("fp8.csv", "GemmTunableOp_Float8_e5m2_TN,tn_8_6_4\n");
    EXPECT_CONTAINS(run("bin/autotune gemm good.csv absent.csv", 1).err, "absent.csv: No such");
    cr_expect_neq(access(CACHE_FILE, F_OK), 0);
    EXPECT_CONTAINS(run("bin/autotune gemm fp8.csv", 1).err, "none of the shapes");
    EXPECT_CONTAINS(run("bin/autotune gemm good.csv --db fp8.csv", 1).err, "fp8.csv");
    EXPECT_CONTAINS(run("bin/autotune gemm good.csv --device cuda", 1).err, "error: ");
    EXPECT_CONTAINS(run("bin/autotune gemm good.csv --tolerance 1e-5", 2).err, "ATOL_RTOL");
    EXPECT_CONTAINS(run("bin/autotune gemm good.csv --tolerance on --atol 1", 2).err, "not both");
    EXPECT_CONTAINS(run("bin/autotune gemm good.csv --rotating 50", 2).err, "with its unit");
}

Test(gemm, offline_tuning_says_when_the_program_would_miss_again) {
    autotune_gemm_handle *handle = gemm_open_on(
        "cpu", &(autotune_options){.mode = AUTOTUNE_MODE_RECORD, .atol = 1e-3, .rtol = 1e-2});
    EXPECT_OK(gemm_try(handle, "cpu", &small));
    setenv("AUTOTUNE_LOG", "info", 1);
    const char *line = "bin/autotune gemm cache.db --rotating 0 --candidate-steps 20";
    EXPECT_CONTAINS(run(line, 0).err, "will miss it again");
    outcome spelt_out = run(
        "bin/autotune gemm cache.db --atol 1e-3 --rtol 1e-2 --rotating 0 --candidate-steps 20", 0);
    cr_expect_eq(count_of(spelt_out.err, "will miss"), 0);
    setenv("AUTOTUNE_GEMM_TOLERANCE", "1e-3_1e-2", 1);
    cr_expect_eq(count_of(run(line, 0).err, "will miss"), 0);
    setenv("AUTOTUNE_LOG", "quiet", 1);
    cr_expect_str_eq(source_under(handle, AUTOTUNE_MODE_CACHE_ONLY), "cache");
    autotune_gemm_close(handle);
}

Test(gemm, the_example_records_and_is_then_served) {
    setenv("AUTOTUNE_MODE", "record", 1);
    cr_expect_eq(count_of(run("examples/tuned_gemm", 0).out, "\"source\": \"baseline\""), 3);
    run_sql(CACHE_FILE, "INSERT INTO misses (key, signature, device, space) VALUES ('k', "
                        "'gemm fp32 nn m=1 n=1 k=1 lda=1 ldb=1 ldc=1', 'cuda: another', '{}')");
    EXPECT_CONTAINS(run("bin/autotune gemm cache.db --rotating 64K --candidate-steps 20", 0).out,
                    "recorded on 'cuda: another', which is not here");
    setenv("AUTOTUNE_MODE", "cache-only", 1);
    cr_expect_eq(count_of(run("examples/tuned_gemm", 0).out, "\"source\": \"cache\""), 3);
}
