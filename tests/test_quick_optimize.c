/* From a description to a tuned trainer. */
#include "base/array.h"
#include "tests/support/sandbox.h"
#include "tests/support/tangle.h"

#include <string.h>

TestSuite(quick_optimize, SANDBOXED);

static json_t *result_of(const autotune_trainer *trainer) {
    return keep_json(json_loads(autotune_result_json(autotune_trainer_result(trainer)), 0, NULL));
}

static autotune_status optimize(autotune_model *model, const autotune_optimizer *optimizer,
                                autotune_trainer **trainer) {
    autotune_batch sample = tangle_batch(32, 0);
    autotune_status status = autotune_quick_optimize(model, optimizer, &sample, NULL, trainer);
    autotune_model_free(model);
    return status;
}

static void train(autotune_trainer *trainer, tangle_weights *weights) {
    for (uint64_t step = 0; step < 200; step++) {
        autotune_batch batch = tangle_batch(step % 50 == 49 ? 5 : 32, step);
        EXPECT_OK(autotune_trainer_step(trainer, &batch, NULL));
    }
    autotune_batch test = tangle_batch(100, 999);
    double accuracy = 0;
    EXPECT_OK(autotune_trainer_evaluate(trainer, &test, NULL, &accuracy));
    cr_expect_gt(accuracy, 0.85);
    tangle_read(trainer, HOME_WEIGHTS, weights);
    autotune_trainer_free(trainer);
}

Test(quick_optimize, the_run_that_searched_and_the_rerun_train_alike) {
    const autotune_optimizer adamw = {sizeof adamw, .learning_rate = 0.01, .clip_norm = 1};
    const char *const sources[] = {"search", "cache"};
    tangle_weights *weights = keep_memory(calloc(2, sizeof *weights));
    for (size_t run = 0; run < 2; run++) {
        autotune_trainer *trainer = NULL;
        EXPECT_OK(optimize(tangle_model(), &adamw, &trainer));
        cr_expect_str_eq(json_text_at(result_of(trainer), "source"), sources[run]);
        train(trainer, &weights[run]);
    }
    cr_expect_arr_eq(&weights[0], &weights[1], sizeof *weights);
}

static const backend *real_backend;

static const char *offer_all_of_a_cpu(const engine *on, const char *name) {
    return strcmp(name, "bf16") == 0 || strcmp(name, "int16") == 0
               ? NULL
               : real_backend->refuses_precision(on, name);
}

/* On any CPU: where a precision is not native, our portable kernels have it. */
Test(quick_optimize, the_check_passes_every_correct_configuration_in_each_precision) {
    autotune_model *model = tangle_model();
    autotune_trainer *trainer = NULL;
    autotune_batch sample = tangle_batch(32, 0);
    tangle_weights *weights = keep_memory(calloc(2, sizeof *weights));
    EXPECT_OK(trainer_create(model, NULL, 32, &(autotune_trainer_options){.threads = 1}, &trainer));
    real_backend = trainer->engine.backend;
    backend generous = *real_backend;
    generous.refuses_precision = offer_all_of_a_cpu;
    trainer->engine.backend = &generous;
    tangle_read(trainer, HOME_WEIGHTS, &weights[0]);
    autotune_options options = {sizeof options, 600, .pin = "compile!=max-autotune"};
    EXPECT_OK(trainer_tune(trainer, &sample, &options));
    tangle_read(trainer, HOME_WEIGHTS, &weights[1]);
    cr_expect_arr_eq(&weights[0], &weights[1], sizeof *weights);
    json_t *trials = stored_trials(result_of(trainer));
    cr_expect_eq(json_array_size(trials), (size_t)3 * 3 * 3);
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        cr_expect(strstr("ok dropped winner", json_text_at(trial, "status")), "%s",
                  json_text_at(trial, "reason"));
    }
    autotune_trainer_free(trainer);
    autotune_model_free(model);
}

Test(quick_optimize, ops_are_timed_in_the_step_and_their_kernels_reach_it) {
    const char *knob = "matmul_f32_96x4x19_bt_bias";
    autotune_trainer *trainer = NULL;
    setenv("AUTOTUNE_PIN",
           "precision=fp32,compile=max-autotune,matmul_f32_96x4x19_bt_bias=portable", 1);
    EXPECT_OK(optimize(tangle_model(), NULL, &trainer));
    cr_expect_str_eq(json_text_at(json_object_get(result_of(trainer), "config"), knob), "portable");
    const executor *step = &trainer->steps[0].executor;
    int found = 0;
    for (size_t n = 0; n < step->code.instruction_count; n++) {
        char name[PROBLEM_NAME_SIZE];
        const kernel *each = &step->launches[n].kernel;
        found += strcmp(problem_name(&each->problem, name), knob) == 0 &&
                 strcmp(each->variant->name, "portable") == 0;
    }
    cr_expect_eq(found, 1);
    json_t *trials = stored_trials(result_of(trainer));
    size_t timed = 0;
    for (size_t i = 0; i < json_array_size(trials); i++)
        timed += json_array_size(
            json_object_get(json_object_get(json_array_get(trials, i), "profile"), "parts"));
    cr_expect_gt(timed, 5);
    autotune_trainer_free(trainer);
}

Test(quick_optimize, a_precision_that_is_left_out_says_why) {
    autotune_trainer *trainer = NULL;
    setenv("AUTOTUNE_PIN", "precision=tf32", 1);
    EXPECT_INVALID(optimize(tangle_model(), NULL, &trainer), "it needs a GPU's tensor cores");
    cr_expect_null(trainer);
}

static void expect_bad_model(autotune_model *model, const char *words) {
    autotune_trainer *trainer = NULL;
    EXPECT_INVALID(optimize(model, NULL, &trainer), words);
}

static autotune_model *with_input(void) {
    autotune_model *model = autotune_model_new("m");
    cr_assert_eq(autotune_model_input(model, 1, (size_t[]){8}), 1);
    return model;
}

Test(quick_optimize, a_bad_model_is_refused_with_its_first_error) {
    autotune_model *m = with_input();
    autotune_tensor w =
        autotune_model_parameter(m, "w", 2, (size_t[]){4, 9}, AUTOTUNE_INIT_NORMAL, 1);
    autotune_model_cross_entropy(m, autotune_model_relu(m, autotune_model_linear(m, 1, w, 0)));
    expect_bad_model(m, "model 'm', tensor 3 (linear): weight 'w' is [4, 9], but x has 8 features");

    m = with_input();
    autotune_model_add(m, 1, autotune_model_dense(m, "fc", 1, 4));
    expect_bad_model(m, "a is [8], but b is [4]");

    m = with_input();
    autotune_model_dense(m, "fc", autotune_model_dense(m, "fc", 1, 4), 4);
    expect_bad_model(m, "duplicate parameter 'fc.weight'");

    m = with_input();
    autotune_model_dense(m, "fc", 1, 0);
    expect_bad_model(m, "'fc.weight': dimension 0 cannot be 0");

    m = with_input();
    autotune_model_relu(m, 17);
    expect_bad_model(m, "x (17) is not a tensor of this model");

    m = with_input();
    autotune_model_dense(m, "unused", 1, 4);
    autotune_model_cross_entropy(m, autotune_model_dense(m, "fc", 1, 4));
    expect_bad_model(m, "the loss does not depend on parameter 'unused.weight'");

    m = with_input();
    autotune_model_cross_entropy(m, 1);
    expect_bad_model(m, "it has no parameters");

    expect_bad_model(with_input(), "it has no loss");
    cr_expect_eq(autotune_model_dense(NULL, "fc", autotune_model_input(NULL, 0, NULL), 4), 0);
    expect_bad_model(NULL, "the model is NULL");
}

Test(quick_optimize, a_bad_optimizer_is_refused) {
    autotune_trainer *trainer = NULL;
    autotune_optimizer optimizer = {sizeof optimizer, .beta2 = 1};
    EXPECT_INVALID(optimize(tangle_model(), &optimizer, &trainer), "optimizer.beta2 is 1");
    optimizer = (autotune_optimizer){sizeof optimizer, .momentum = 0.9};
    EXPECT_INVALID(optimize(tangle_model(), &optimizer, &trainer),
                   "momentum does not apply to Adam");
}
