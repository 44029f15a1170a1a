/* Which of cuDNN's engines are taken, and what happens when they are missing or wrong. */
#include "base/random.h"
#include "kernels/cuda/cudnn_session.h"
#include "ops/operands.h"
#include "ops/tolerance.h"
#include "ops/verify.h"
#include "tests/cuda/cudnn/malformed.h"
#include "tests/support/cuda/gpu_box.h"

#include <autotune/model.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static engine gpu;

static void open_gpu(void) {
    gpu_box_enter();
    EXPECT_OK(engine_open(&gpu, "cuda", 0));
}

static void close_gpu(void) {
    engine_close(&gpu);
    sandbox_leave();
}

TestSuite(double_cudnn, .init = open_gpu, .fini = close_gpu);

static void use_own_cache(void) {
    char here[PATH_MAX];
    cr_assert(getcwd(here, sizeof here));
    setenv("XDG_CACHE_HOME", here, 1);
}

static kernel_problem convolution(kernel_op op, autotune_type type, unsigned samples) {
    return image_problem(
        op, type, (image_geometry){samples, {16, 12, 12, 16}, {16, .block = 16}, 3, 3, 1, 1});
}

/* Runs it twice, and says whether the bits were the same. */
static bool repeats(const kernel *subject) {
    operand_set operands;
    EXPECT_OK(operands_make(&operands, &gpu, &subject->problem));
    size_t size = operand_size(&operands.shapes[0]);
    char *results = keep_memory(calloc(2, size));
    for (size_t run = 0; run < 2; run++) {
        EXPECT_OK(kernel_run(subject, operands.device));
        EXPECT_OK(engine_read(&gpu, results + run * size, operands.device[0], size));
    }
    operands_free(&operands);
    return memcmp(results, results + size, size) == 0;
}

Test(double_cudnn, refuses_what_the_real_one_refuses) {
    const cudnn_plan *plan = NULL;
    kernel_problem any = convolution(KERNEL_CONVOLUTION, AUTOTUNE_F32, 1);
    use_own_cache();
    EXPECT_OK(session_find_plan(&gpu, (cudnn_request){&any}, &plan));
    EXPECT_OK(driver_enter(&gpu.device));
    expect_malformed_graphs_to_be_refused(&session_of(&gpu)->target);
    EXPECT_OK(driver_leave(AUTOTUNE_OK));
}

/* The double's tensor cores cut fp32 to TF32, which the reference notices. */
Test(double_cudnn, tensor_cores_serve_fp32_only_as_tf32) {
    kernel_problem problem = convolution(KERNEL_CONVOLUTION, AUTOTUNE_F32, 1);
    kernel subject;
    use_own_cache();
    EXPECT_OK(kernel_open(&subject, &gpu, &problem, DEFAULT_VARIANT));
    EXPECT_OK(verify_kernel(&subject));
    kernel_close(&subject);
    problem.flags = WITH_TF32;
    EXPECT_OK(kernel_open(&subject, &gpu, &problem, DEFAULT_VARIANT));
    subject.problem.flags = 0;
    EXPECT_ERROR(verify_kernel(&subject), AUTOTUNE_ERROR_DEVICE, "element");
    kernel_close(&subject);
}

Test(double_cudnn, engines_that_do_not_repeat_are_taken_only_if_allowed) {
    kernel_problem problem = convolution(KERNEL_CONVOLUTION_FILTER, AUTOTUNE_F32, 2);
    kernel subject;
    use_own_cache();
    cr_expect_null(strstr(keep_memory(engine_kernel_names(&gpu, &problem, true)), "atomic"));
    for (int allowed = 0; allowed < 2; allowed++) {
        setenv("AUTOTUNE_NONDETERMINISTIC", allowed ? "1" : "0", 1);
        int varying = 0;
        for (const kernel_variant *each = cudnn_variants; each < cudnn_variants + CUDNN_VARIANTS;
             each++) {
            if (kernel_open(&subject, &gpu, &problem, each->name) != AUTOTUNE_OK)
                continue;
            varying += !repeats(&subject);
            kernel_close(&subject);
        }
        cr_expect_eq(varying, allowed);
    }
}

/* The kernel that a search gives one convolution of a small network, in a precision. */
static const char *winner_for(kernel_op op, size_t which) {
    enum { SAMPLES = 4, PIXELS = 12 * 12 };
    kernel_problem problem = convolution(op, precisions[which].type, SAMPLES);
    autotune_model *model = autotune_model_new("one filter");
    autotune_tensor x = autotune_model_input(model, 3, (size_t[]){16, 12, 12});
    autotune_tensor filter = autotune_model_parameter(model, "filter", 4, (size_t[]){16, 16, 3, 3},
                                                      AUTOTUNE_INIT_NORMAL, 0.3);
    x = autotune_model_average_pool(model, autotune_model_convolution(model, x, filter, 0, 1, 1), 0,
                                    0, 0);
    autotune_model_cross_entropy(model, autotune_model_flatten(model, x));
    float *inputs = keep_memory(calloc((size_t)SAMPLES * 16 * PIXELS, sizeof *inputs));
    random_stream random = {0};
    for (size_t i = 0; i < (size_t)SAMPLES * 16 * PIXELS; i++)
        inputs[i] = (float)random_normal(&random);
    char pins[128];
    char name[PROBLEM_NAME_SIZE];
    snprintf(pins, sizeof pins, "precision=%s,compile=max-autotune,optimizer=fused,layout=nhwc",
             precisions[which].name);
    autotune_options search = {sizeof search, 800, .pin = pins, .candidate_steps = 60};
    autotune_trainer_options options = {sizeof options, "cuda", .search = &search};
    autotune_batch sample = {sizeof sample, SAMPLES, inputs, (int32_t[SAMPLES]){1, 5, 0, 9}};
    autotune_trainer *trainer = NULL;
    EXPECT_OK(autotune_quick_optimize(model, NULL, &sample, &options, &trainer));
    json_t *result =
        keep_json(json_loads(autotune_result_json(autotune_trainer_result(trainer)), 0, NULL));
    cr_expect_eq(json_number_at(result, "rejected_trials"), 0);
    autotune_trainer_free(trainer);
    autotune_model_free(model);
    return json_text_at(json_object_get(result, "config"), problem_name(&problem, name));
}

/* The two engines sum in opposite orders, so some results round to different bf16 values. */
Test(double_cudnn, the_search_finds_the_fastest_engine_for_a_rounded_gradient) {
    cr_expect_str_eq(winner_for(KERNEL_CONVOLUTION_FILTER, PRECISION_BF16), "cudnn-2");
}

Test(double_cudnn, a_fast_engine_that_is_wrong_loses_and_takes_no_trial_with_it) {
    plant("wrong-engine");
    cr_expect_str_neq(winner_for(KERNEL_CONVOLUTION, PRECISION_FP32), "cudnn-4");
}

static autotune_status plan_afresh(const char *faults, bool *was_cached) {
    kernel_problem problem = convolution(KERNEL_CONVOLUTION_DATA, AUTOTUNE_F32, 1);
    kernel subject;
    plant(faults);
    engine_close(&gpu);
    EXPECT_OK(engine_open(&gpu, "cuda", 0));
    TRY(kernel_open(&subject, &gpu, &problem, DEFAULT_VARIANT));
    *was_cached = session_of(&gpu)->plans->plan.was_cached;
    autotune_status status = verify_at_any_size(&subject, NULL);
    kernel_close(&subject);
    return status;
}

Test(double_cudnn, plans_are_cached_and_made_again_if_cudnn_will_not_load_them) {
    bool was_cached = false;
    use_own_cache();
    EXPECT_ERROR(plan_afresh("no-engines", &was_cached), AUTOTUNE_ERROR_DEVICE,
                 "cuDNN offers 0 fit engines");
    for (int run = 0; run < 3; run++) {
        EXPECT_OK(plan_afresh(run == 2 ? "stale-plans" : "", &was_cached));
        cr_expect_eq(was_cached, run == 1, "run %d", run);
    }
    EXPECT_ERROR(plan_afresh("wrong-convolutions", &was_cached), AUTOTUNE_ERROR_DEVICE,
                 "of their norm");
}

Test(double_cudnn, attention_falls_back_to_products_where_cudnn_has_no_engine) {
    kernel_problem problem = {KERNEL_ATTENTION, AUTOTUNE_BF16, AUTOTUNE_BF16, 22, 48,
                              .layer = {11, 2}};
    kernel subject;
    plant("no-fused-attention");
    EXPECT_OK(kernel_open(&subject, &gpu, &problem, DEFAULT_VARIANT));
    cr_expect_str_eq(subject.variant->name, "sliced");
    cr_expect_str_eq(subject.instead_of->name, "cudnn");
    EXPECT_OK(verify_kernel(&subject));
    kernel_close(&subject);
}

/* The first filter of ResNet-50 at batch 512, which a thread may sum from end to end. */
Test(double_cudnn, a_right_sum_of_millions_of_terms_is_within_the_limit) {
    const size_t terms = (size_t)512 * 112 * 112;
    kernel subject = {convolution(KERNEL_CONVOLUTION_FILTER, AUTOTUNE_F32, 1),
                      gpu.backend->variants[0], &gpu};
    random_stream random = {0};
    double error = 0;
    double norm = 0;
    for (int spot = 0; spot < 4; spot++) {
        float narrow = 0;
        double wide = 0;
        for (size_t i = 0; i < terms; i++) {
            float term = (float)random_signed(&random);
            narrow += term;
            wide += term;
        }
        error = hypot(error, narrow - wide);
        norm = hypot(norm, wide);
    }
    cr_log_info("it is off by %.3g", error / norm);
    cr_expect_gt(error / norm, tolerance_of_norm(&subject, 1000));
    cr_expect_lt(error / norm, tolerance_of_norm(&subject, terms));
}

Test(double_cudnn, one_for_another_cuda_is_refused) {
    kernel_problem problem = convolution(KERNEL_CONVOLUTION, AUTOTUNE_F32, 1);
    kernel subject;
    plant("foreign-cudnn");
    EXPECT_ERROR(kernel_open(&subject, &gpu, &problem, DEFAULT_VARIANT), AUTOTUNE_ERROR_DEVICE,
                 "but this build needs");
}

static bool fuses_attention(kernel_op op, unsigned length) {
    kernel_problem problem = {op, AUTOTUNE_BF16, AUTOTUNE_BF16, length, 64, .layer = {length, 1}};
    return cudnn_variants[0].supports(&cudnn_variants[0], &problem, 0);
}

Test(double_cudnn, attention_is_not_fused_where_a_version_is_known_to_fail) {
    cr_expect(fuses_attention(KERNEL_ATTENTION_BACKWARD, 192));
    plant("cudnn-9.15.0");
    cr_expect_not(fuses_attention(KERNEL_ATTENTION_BACKWARD, 192));
    cr_expect(fuses_attention(KERNEL_ATTENTION_BACKWARD, 256));
    cr_expect(fuses_attention(KERNEL_ATTENTION, 192));
    plant("cudnn-9.10.1");
    cr_expect_not(fuses_attention(KERNEL_ATTENTION, 256));
}

static autotune_status queue_kernel(void *user) {
    void **pair = (void **)user;
    return kernel_run(pair[0], ((operand_set *)pair[1])->device);
}

Test(double_cudnn, a_graph_keeps_its_workspace_when_a_later_kernel_needs_more) {
    kernel_problem problem = convolution(KERNEL_CONVOLUTION, AUTOTUNE_F32, 1);
    kernel small;
    kernel large;
    operand_set operands;
    void *recording = NULL;
    problem.flags = WITH_TF32;
    EXPECT_OK(operands_make(&operands, &gpu, &problem));
    EXPECT_OK(kernel_open(&small, &gpu, &problem, "cudnn"));
    const shared_workspace *first = session_of(&gpu)->workspace;
    EXPECT_OK(gpu.backend->recorder->record(&gpu, queue_kernel,
                                            (void *)(void *[]){&small, &operands}, &recording));
    EXPECT_OK(kernel_open(&large, &gpu, &problem, "cudnn-2"));
    cr_expect_gt(session_of(&gpu)->workspace->size, first->size);
    EXPECT_OK(gpu.backend->recorder->replay(&gpu, recording));
    EXPECT_OK(verify_kernel(&large));
    gpu.backend->recorder->forget(&gpu, recording);
    kernel_close(&small);
    kernel_close(&large);
    operands_free(&operands);
}
