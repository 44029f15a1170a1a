/* The public GEMM where the doubles' made-up speeds, faults and GPUs decide the outcome. */
#include "formats/tunableop.h"
#include "tests/support/cuda/gpu_box.h"
#include "tests/support/gemm_cases.h"
#include "tests/support/programs.h"

#include <string.h>

#define FASTEST "cublaslt_id_2_tile_1_stages_6_splitk_2_red_3_swizzle_4_custom_5_inner_7_cluster_8"

TestSuite(double_gemm, ON_GPU);

static const gemm_case product = {
    {.type = AUTOTUNE_F16, .m = 40, .n = 32, .k = 32, .ldc = 48}, 1, 1};

static const json_t *tune(const gemm_case *subject) {
    autotune_gemm_handle *handle = gemm_open_on("cuda", NULL);
    EXPECT_OK(gemm_try(handle, "cuda", subject));
    const json_t *result = json_array_get(gemm_results(handle), 0);
    autotune_gemm_close(handle);
    return result;
}

static const char *winner_of(const json_t *result) {
    return json_text_at(json_object_get(result, "config"), "variant");
}

Test(double_gemm, the_fastest_algorithm_wins_under_tunableops_name_for_it) {
    const json_t *result = tune(&product);
    char line[TUNABLEOP_RESULT_SIZE];
    cr_expect_str_eq(winner_of(result), FASTEST);
    cr_assert(
        tunableop_format_result(json_text_at(result, "signature"), winner_of(result), 1, line));
    EXPECT_CONTAINS(line, "GemmTunableOp_Half_NN,nn_40_32_32_ld_40_32_48,Gemm_Cublaslt_id_2_tile");
    setenv("AUTOTUNE_GEMM_ALGORITHMS", "2", 1);
    cr_expect_str_eq(winner_of(tune(&product)), FASTEST, "the count is no part of the key");
    setenv("AUTOTUNE_MODE", "retune", 1);
    result = tune(&product);
    cr_expect(json_number_at(result, "trials") == 2 && strcmp(winner_of(result), "default") == 0);
}

Test(double_gemm, a_wrong_algorithm_is_rejected_unless_the_tolerance_allows_it) {
    plant("wrong-algorithm");
    gemm_case subject = product;
    for (int beta = 0; beta < 2; beta++) {
        subject.beta = (float)beta;
        const json_t *trial = trial_with(stored_trials(tune(&subject)), "variant", FASTEST);
        cr_expect_str_eq(json_text_at(trial, "status"), "wrong");
    }
    const char *text = "GemmTunableOp_Half_NN,nn_40_32_32\n";
    write_file("one.csv", text, strlen(text));
    EXPECT_CONTAINS(
        run("bin/autotune gemm one.csv --candidate-steps 40 --tolerance 0.01_0.1", 0).out, FASTEST);
    cr_expect_null(
        strstr(run("bin/autotune gemm one.csv --candidate-steps 40 --tolerance 0.01_0.01", 0).out,
               FASTEST));
}

Test(double_gemm, a_fresh_answer_is_valid_until_the_driver_changes) {
    autotune_gemm_handle *handle = gemm_open_on("cuda", NULL);
    EXPECT_OK(gemm_try(handle, "cuda", &product));
    json_t *told = keep_json(json_loads(autotune_gemm_json(handle), 0, NULL));
    autotune_gemm_close(handle);
    json_t *archive = run_json("bin/autotune-db export");
    json_t *validators =
        json_object_get(json_array_get(json_object_get(archive, "entries"), 0), "validators");
    cr_expect(json_equal(json_object_get(told, "validators"), validators));
    EXPECT_CONTAINS(json_text_at(validators, "device"), ", cuBLASLt");
    EXPECT_CONTAINS(run("bin/autotune-db inspect", 0).out, "variant=cublaslt_id_2_tile_1");
    EXPECT_CONTAINS(run("bin/autotune-db prune", 0).out, "removed 0 ");

    json_object_set_new(validators, "device",
                        json_string("NVIDIA driver 1.0 for CUDA 1.0, cuBLASLt 1.0.0"));
    cr_assert_eq(json_dump_file(archive, "old.json", 0), 0);
    run("bin/autotune-db import old.json --db old.db", 0);
    EXPECT_CONTAINS(run("bin/autotune-db inspect 1 --db old.db", 0).out, "device is now 'NVIDIA");
}

static void write_shapes(int count) {
    FILE *file = fopen("shapes.csv", "w");
    cr_assert(file);
    for (int i = 0; i < count; i++)
        fprintf(file, "GemmTunableOp_Half_TN,tn_%d_32_32\n", 32 + 8 * i);
    fclose(file);
}

/* The first two are of one model, and race for the shapes. */
Test(double_gemm, each_model_of_gpu_tunes_each_shape_once) {
    plant("three-gpus");
    write_shapes(4);
    outcome all = run("bin/autotune gemm shapes.csv --candidate-steps 20 --algorithms 3", 0);
    cr_expect_eq(count_of(all.out, "cuda:0") + count_of(all.out, "cuda:1"), 4, "%s", all.out);
    cr_expect_eq(count_of(all.out, "cuda:2"), 4);
    cr_expect_eq(json_array_size(stored_entries()), 8);
    outcome second = run("bin/autotune gemm shapes.csv --device cuda:1", 0);
    cr_expect_eq(count_of(second.out, "cuda:1  cache"), 4, "%s", second.out);
}

Test(double_gemm, offline_tuning_outlives_an_algorithm_that_ruins_the_context) {
    plant("two-gpus,crashing-algorithm");
    write_shapes(2);
    json_t *report =
        run_json("bin/autotune gemm shapes.csv --candidate-steps 20 --algorithms 3 --json");
    const json_t *results = json_object_get(report, "results");
    cr_assert_eq(json_array_size(results), 2);
    for (size_t i = 0; i < 2; i++) {
        const json_t *trials = stored_trials(json_array_get(results, i));
        cr_expect_str_eq(json_text_at(trial_with(trials, "variant", FASTEST), "status"), "crashed");
    }
}

Test(double_gemm, what_a_gpu_cannot_run_or_hold_is_listed) {
    plant("old-gpu,little-memory");
    const char *text = "GemmTunableOp_BFloat16_NN,nn_8_8_8\nGemmTunableOp_Half_NN,nn_8_8_8\n"
                       "GemmTunableOp_float_NN,nn_4096_8_4096\n";
    write_file("some.csv", text, strlen(text));
    outcome listed = run("bin/autotune gemm some.csv --candidate-steps 20 --algorithms 2", 0);
    EXPECT_CONTAINS(listed.out, "line 1: cublasLtMatmulAlgoGetHeuristic: CUBLAS_STATUS_NOT_SUPP");
    EXPECT_CONTAINS(listed.out, "line 3: a buffer of");
    EXPECT_CONTAINS(listed.out, "1 tuned, 2 skipped");
}
