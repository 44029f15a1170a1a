/* Whole searches on the GPU: a built-in trainer's, and those of trainers with their own kernels. */
#include "base/array.h"
#include "tests/support/cuda/gpu_box.h"
#include "tests/support/programs.h"

#include <string.h>

TestSuite(gpu_search, ON_GPU);

static json_t *tune_and_train(const char *pins, tangle_weights *weights) {
    autotune_model *model = small_mlp();
    autotune_batch sample = tangle_batch(TANGLE_BATCH, 1);
    autotune_options search = {sizeof search, .budget_seconds = 800, .pin = pins};
    autotune_trainer_options options = {sizeof options, "cuda", .search = &search};
    autotune_optimizer adamw = {sizeof adamw, .learning_rate = 0.01};
    autotune_trainer *trainer = NULL;
    EXPECT_OK(autotune_quick_optimize(model, &adamw, &sample, &options, &trainer));
    json_t *result = json_loads(autotune_result_json(autotune_trainer_result(trainer)), 0, NULL);
    for (uint64_t step = 0; step < 150; step++) {
        autotune_batch batch = tangle_batch(TANGLE_BATCH, step);
        EXPECT_OK(autotune_trainer_step(trainer, &batch, NULL));
    }
    autotune_batch test = tangle_batch((size_t)10 * TANGLE_BATCH, 999);
    double accuracy = 0;
    EXPECT_OK(autotune_trainer_evaluate(trainer, &test, NULL, &accuracy));
    cr_expect_gt(accuracy, 0.85);
    tangle_read(trainer, HOME_WEIGHTS, weights);
    autotune_trainer_free(trainer);
    autotune_model_free(model);
    return keep_json(result);
}

static void expect_all_correct(const json_t *trials) {
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        cr_expect(strstr("ok dropped winner", json_text_at(trial, "status")), "%s: %s",
                  (char *)keep_memory(json_dumps(json_object_get(trial, "config"), 0)),
                  json_text_at(trial, "reason"));
    }
}

static json_t *search_and_rerun(const char *pins) {
    tangle_weights *weights = keep_memory(calloc(2, sizeof *weights));
    json_t *searched = tune_and_train(pins, &weights[0]);
    cr_expect_str_eq(json_text_at(searched, "source"), "search");
    cr_expect_str_eq(json_text_at(tune_and_train(pins, &weights[1]), "source"), "cache");
    cr_expect_arr_eq(&weights[0], &weights[1], sizeof *weights);
    expect_all_correct(stored_trials(searched));
    return searched;
}

Test(gpu_search, every_precision_mode_and_form_passes_the_check_and_is_profiled) {
    json_t *result = search_and_rerun("compile!=max-autotune");
    json_t *trials = stored_trials(result);
    cr_expect_eq(json_array_size(trials), (size_t)4 * 3 * 3);
    cr_expect_str_eq(json_text_at(result, "timer"), "cupti");
    const json_t *graphed =
        json_object_get(trial_with(trials, "compile", "reduce-overhead"), "profile");
    cr_expect_gt(json_number_at(graphed, "graph_launches"), 10);
    cr_expect_gt(json_array_size(json_object_get(graphed, "kernels")), 5);
    EXPECT_CONTAINS(run("bin/autotune-db inspect 1", 0).out, "advance_f32");
    EXPECT_CONTAINS(run("bin/autotune-db trials 1", 0).out, "LAUNCHES");
}

Test(gpu_search, max_autotune_measures_each_products_algorithms_inside_the_step) {
    json_t *result = search_and_rerun("compile=max-autotune,optimizer=fused");
    for (size_t i = 0; i < GPU_PRECISIONS; i++)
        cr_expect(trial_with(stored_trials(result), "precision", precisions[i].name));
    json_t *trials = stored_trials(result);
    size_t timed = 0;
    for (size_t i = 0; i < json_array_size(trials); i++)
        timed += json_array_size(
            json_object_get(json_object_get(json_array_get(trials, i), "profile"), "parts"));
    cr_expect_gt(timed, 7);
}

/* A trainer whose state is spread over the GPU and the host. `fast` leaves the last element out. */
typedef struct sprawl {
    engine engine;
    kernel add, add_all_but_one;
    void *weights, *ones;
    size_t count;
    float on_host;
    int fast;
} sprawl;

static int sprawl_apply(void *user, const autotune_config *config) {
    ((sprawl *)user)->fast = (int)autotune_config_int(config, "fast");
    return 0;
}

static int sprawl_step(void *user) {
    sprawl *self = user;
    self->on_host += 0.5F;
    return (int)kernel_run(self->fast ? &self->add_all_but_one : &self->add,
                           (void *[MOST_OPERANDS]){self->weights, self->weights, self->ones});
}

static void sprawl_buffers(void *user, autotune_buffers *list) {
    sprawl *self = user;
    autotune_buffers_add(list, "on host", &self->on_host, 1, AUTOTUNE_F32, AUTOTUNE_STATE);
    autotune_buffers_add(list, "weights", self->weights, self->count, AUTOTUNE_F32, AUTOTUNE_STATE);
}

Test(gpu_search, state_on_the_gpu_is_found_compared_in_chunks_and_restored) {
    sprawl subject = {.count = 70001, .on_host = 1};
    size_t size = subject.count * sizeof(float);
    engine *on = &subject.engine;
    kernel_problem add = {KERNEL_ADD, AUTOTUNE_F32, AUTOTUNE_F32, 1, subject.count};
    EXPECT_OK(engine_open(on, "cuda", 0));
    EXPECT_OK(kernel_open(&subject.add, on, &add, DEFAULT_VARIANT));
    add.columns--;
    EXPECT_OK(kernel_open(&subject.add_all_but_one, on, &add, DEFAULT_VARIANT));
    EXPECT_OK(engine_allocate(on, size, &subject.weights));
    EXPECT_OK(engine_allocate(on, size, &subject.ones));
    EXPECT_OK(on->device.kind->fill(&on->device, subject.weights, 0x3E, size));
    EXPECT_OK(on->device.kind->fill(&on->device, subject.ones, 0x3F, size));
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "fast", "0,1");
    autotune_workload work = {sizeof work,  "sprawl",    space,         &subject,
                              sprawl_apply, sprawl_step, sprawl_buffers};
    EXPECT_OK(autotune_search(&work, NULL, NULL));

    const json_t *entry = json_array_get(stored_entries(), 0);
    cr_expect_str_eq(json_text_at(entry, "device"), on->device.identity);
    EXPECT_CONTAINS(json_text_at(trial_with(stored_trials(entry), "fast", "1"), "reason"),
                    "state 'weights': 1 or more elements from 70000");
    char *after = keep_memory(malloc(size));
    EXPECT_OK(engine_read(on, after, subject.weights, size));
    cr_expect(subject.on_host == 1 && after[0] == 0x3E && memcmp(after, after + 1, size - 1) == 0);
    autotune_space_free(space);
    kernel_close(&subject.add);
    kernel_close(&subject.add_all_but_one);
    engine_release(on, subject.weights);
    engine_release(on, subject.ones);
    engine_close(on);
}
