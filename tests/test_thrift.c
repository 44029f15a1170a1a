/* What trades time for memory, and the update that joins its gradient's product. */
#include "base/random.h"
#include "model/audit.h"
#include "model/thrift.h"
#include "tests/support/sandbox.h"
#include "tests/support/small_nets.h"

#include <math.h>
#include <string.h>

TestSuite(thrift, SANDBOXED);

enum { BATCH = 5, LENGTH = 120, WIDTH = 32, HIDDEN = 512, VOCABULARY = 200 };

static const autotune_trainer_options on_cpu = {sizeof on_cpu, "cpu", 2, .seed = 3};
static const recipe plainest = {&precisions[PRECISION_FP32]};

/* Its table is tied, and its second block uses one weight twice. */
static autotune_model *language_model(void) {
    autotune_model *m = autotune_model_new("words");
    autotune_tensor table = autotune_model_parameter(m, "table", 2, (size_t[]){VOCABULARY, WIDTH},
                                                     AUTOTUNE_INIT_NORMAL, 0.3);
    autotune_tensor twice = autotune_model_parameter(m, "twice", 2, (size_t[]){HIDDEN, WIDTH},
                                                     AUTOTUNE_INIT_NORMAL, 0.1);
    autotune_tensor x = autotune_model_embedding(m, autotune_model_tokens(m, LENGTH), table, 0);
    for (int block = 0; block < 3; block++) {
        char name[16];
        snprintf(name, sizeof name, "down%d", block);
        autotune_tensor y = block ? autotune_model_linear(m, x, twice, 0)
                                  : autotune_model_dense(m, "up", x, HIDDEN);
        x = autotune_model_add(m, x,
                               autotune_model_dense(m, name, autotune_model_gelu(m, y), WIDTH));
    }
    autotune_model_cross_entropy(m, autotune_model_linear(m, autotune_model_relu(m, x), table, 0));
    return m;
}

static autotune_batch batch_of(size_t count, uint64_t seed) {
    int32_t *tokens = keep_memory(calloc(count * LENGTH + 1, sizeof *tokens));
    random_stream random = {seed};
    for (size_t i = 0; i <= count * LENGTH; i++)
        tokens[i] = (int32_t)random_below(&random, VOCABULARY);
    return (autotune_batch){sizeof(autotune_batch), count, tokens, tokens + 1};
}

static autotune_trainer *create(const autotune_optimizer *optimizer) {
    autotune_model *model = language_model();
    autotune_trainer *trainer = NULL;
    EXPECT_OK(trainer_create(model, optimizer, BATCH, &on_cpu, &trainer));
    autotune_model_free(model);
    return trainer;
}

/* Three steps, the last on a short batch. Returns the second trainer's arena. */
static size_t expect_alike(const autotune_optimizer *optimizer, recipe one, recipe other,
                           double limit, size_t early_updates) {
    autotune_trainer *pair[] = {create(optimizer), create(optimizer)};
    EXPECT_OK(trainer_configure(pair[0], one, NULL));
    EXPECT_OK(trainer_configure(pair[1], other, NULL));
    for (size_t step = 0; step < 3; step++) {
        autotune_batch batch = batch_of(step < 2 ? BATCH : BATCH - 2, step);
        double losses[2];
        for (size_t i = 0; i < 2; i++)
            EXPECT_OK(autotune_trainer_step(pair[i], &batch, &losses[i]));
        cr_expect_float_eq(losses[1], losses[0], limit * losses[0]);
        cr_expect_leq(small_distance(pair[0], pair[1], HOME_GRADIENTS), limit);
    }
    cr_expect_leq(small_distance(pair[0], pair[1], HOME_WEIGHTS), limit);
    cr_expect_eq(count_ops_with(pair[1], WITH_UPDATE), early_updates);
    size_t arena = pair[1]->steps[0].executor.code.arena_size;
    autotune_trainer_free(pair[0]);
    autotune_trainer_free(pair[1]);
    return arena;
}

Test(thrift, each_saving_gives_the_same_update_in_less_memory) {
    const autotune_optimizer sgd = {sizeof sgd, AUTOTUNE_SGD, 0.1, .momentum = 0.9, .clip_norm = 1};
    for (compile_mode mode = COMPILE_EAGER; mode <= COMPILE_MAX_AUTOTUNE; mode += 3) {
        size_t arenas[8];
        for (size_t form = 0; form < 8; form++) {
            recipe how = {plainest.precision,
                          mode,
                          FORM_FUSED,
                          .micro_batch = form & 1 ? 2 : 0,
                          .loss_chunk = form & 2 ? 100 : 0,
                          .recomputes = form & 4};
            arenas[form] = expect_alike(&sgd, plainest, how, 1e-4, 0);
        }
        cr_expect(arenas[1] < arenas[0] / 2 && arenas[4] < arenas[0] && arenas[7] < arenas[1]);
    }
}

Test(thrift, a_chunked_loss_holds_one_chunk_of_logits) {
    autotune_model *model = autotune_model_new("wide");
    autotune_tensor x = autotune_model_input(model, 1, (size_t[]){8});
    autotune_model_cross_entropy(model, autotune_model_dense(model, "head", x, 1024));
    autotune_trainer *trainer = NULL;
    EXPECT_OK(trainer_create(model, NULL, 4096, &on_cpu, &trainer));
    EXPECT_OK(trainer_configure(
        trainer, (recipe){plainest.precision, COMPILE_REDUCE_OVERHEAD, .loss_chunk = 256}, NULL));
    cr_expect_lt(trainer->steps[0].executor.code.arena_size, 300 * sizeof(float[1024]));
    autotune_trainer_free(trainer);
    autotune_model_free(model);
}

/* Of the large weights, only the one that is used twice waits; and all do under clipping. */
Test(thrift, an_update_joins_its_product_only_where_nothing_needs_the_whole_gradient) {
    const size_t size = sizeof(autotune_optimizer);
    const autotune_optimizer optimizers[] = {{size, AUTOTUNE_ADAMW, 0.01, .weight_decay = 0.1},
                                             {size, AUTOTUNE_SGD, 0.1, .weight_decay = 0.1},
                                             {size, AUTOTUNE_ADAM, 0.01, .clip_norm = 0.1}};
    for (size_t i = 0; i < 8; i++) {
        recipe late = {&precisions[i % 2 ? PRECISION_BF16 : PRECISION_FP32],
                       COMPILE_REDUCE_OVERHEAD, FORM_FUSED};
        recipe early = {late.precision, COMPILE_MAX_AUTOTUNE, FORM_FUSED, .recomputes = i >= 6};
        expect_alike(&optimizers[i / 2 % 3], late, early, 0, i / 2 == 2 ? 0 : 4);
    }
}

static json_t *config_under(autotune_trainer *trainer, autotune_batch sample, uint64_t limit) {
    autotune_options options = {sizeof options, .mode = AUTOTUNE_MODE_OFF,
                                .memory_limit_bytes = limit};
    EXPECT_OK(trainer_tune(trainer, &sample, &options));
    json_t *result =
        keep_json(json_loads(autotune_result_json(autotune_trainer_result(trainer)), 0, NULL));
    autotune_trainer_free(trainer);
    return json_object_get(result, "config");
}

Test(thrift, micro_batches_are_not_offered_across_batch_norm_or_dropout) {
    cr_expect_str_eq(json_text_at(config_under(create(NULL), batch_of(BATCH, 0), 0), "micro_batch"),
                     "5");
    for (small_net which = SMALL_RESNET; which <= SMALL_GPT; which++) {
        json_t *config = config_under(small_trainer(which, BATCH, on_cpu, plainest),
                                      small_batch(which, BATCH, 0), 0);
        cr_expect_null(json_object_get(config, "micro_batch"));
        cr_expect_str_eq(json_text_at(config, "recompute"), "if-needed");
    }
}

Test(thrift, the_result_names_no_kernel_for_a_shape_that_the_step_lacks) {
    const char *op = "matmul_f32_600x512x32_bt_bias";
    setenv("AUTOTUNE_PIN", "compile=max-autotune", 1);
    cr_expect(json_object_get(config_under(create(NULL), batch_of(BATCH, 0), 0), op));
    setenv("AUTOTUNE_PIN", "compile=max-autotune,micro_batch=2", 1);
    cr_expect_null(json_object_get(config_under(create(NULL), batch_of(BATCH, 0), 0), op));
}

Test(thrift, under_a_limit_the_baseline_itself_is_cut_to_fit) {
    autotune_trainer *whole = create(NULL);
    EXPECT_OK(trainer_configure(whole, plainest, NULL));
    size_t limit = whole->homes_size + whole->steps[0].executor.code.arena_size * 6 / 10;
    autotune_trainer_free(whole);
    cr_expect_str_eq(
        json_text_at(config_under(create(NULL), batch_of(BATCH, 0), limit), "micro_batch"), "2");
}

Test(thrift, a_step_recomputes_only_if_the_limit_leaves_it_too_little_room) {
    size_t counts[2];
    for (size_t tight = 0; tight < 2; tight++) {
        autotune_trainer *trainer = small_trainer(SMALL_RESNET, BATCH, on_cpu,
                                                  (recipe){plainest.precision, COMPILE_DEFAULT});
        autotune_space *space = autotune_space_new();
        EXPECT_OK(thrift_declare(&(thrift){0}, trainer, tight ? 1 << 20 : 1ULL << 40, space));
        EXPECT_OK(trainer_configure(trainer, plainest, NULL));
        counts[tight] = trainer->steps[0].executor.code.instruction_count;
        autotune_space_free(space);
        autotune_trainer_free(trainer);
    }
    cr_expect_gt(counts[1], counts[0]);
}

static const device_kind *real_kind;
static size_t largest_allocation;

static autotune_status allocate_and_note(device *self, size_t size, void **memory) {
    largest_allocation = size > largest_allocation ? size : largest_allocation;
    return real_kind->allocate(self, size, memory);
}

Test(thrift, kernels_are_tested_in_the_idle_arena_which_stays_poisoned) {
    autotune_trainer *trainer = create(NULL);
    EXPECT_OK(trainer_configure(trainer, plainest, NULL));
    const executor *step = &trainer->steps[0].executor;
    memset(step->arena, 0xFF, step->code.arena_size);
    real_kind = trainer->engine.device.kind;
    device_kind watched = *real_kind;
    watched.allocate = allocate_and_note;
    trainer->engine.device.kind = &watched;
    audit tests = {0};
    EXPECT_OK(audit_kernels(&tests, trainer));
    cr_expect_gt(json_object_size(tests.passed), 10);
    cr_expect_lt(largest_allocation, sizeof(float) * BATCH * LENGTH * HIDDEN);
    for (size_t i = 0; i < step->code.arena_size / sizeof(float); i++)
        cr_assert(isnan(((const float *)step->arena)[i]));
    audit_free(&tests);
    autotune_trainer_free(trainer);
}
