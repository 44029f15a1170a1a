/* Checkpoints, and other programs' weights. */
#include "base/array.h"
#include "formats/safetensors.h"
#include "model/weight_names.h"
#include "tests/support/programs.h"
#include "tests/support/small_nets.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME "model.safetensors"
#define FIXTURE FIXTURE_DIR "/checkpoint-v1.safetensors"

TestSuite(checkpoint, SANDBOXED);

enum { BATCH = 4 };

static const recipe plainest = {&precisions[PRECISION_FP32]};

static void take_steps(autotune_trainer *trainer, small_net which, uint64_t first, uint64_t end) {
    for (uint64_t step = first; step < end; step++) {
        autotune_batch batch = small_batch(which, BATCH, step);
        EXPECT_OK(autotune_trainer_step(trainer, &batch, NULL));
    }
}

static void expect_seamless(small_net which, recipe how, size_t micro_batch) {
    autotune_trainer_options options = {sizeof options, "cpu", 1, 3, .micro_batch = micro_batch};
    autotune_trainer *unbroken = small_trainer(which, BATCH, options, how);
    EXPECT_OK(autotune_trainer_set_learning_rate(unbroken, 0.0123456789));
    take_steps(unbroken, which, 0, 3);
    EXPECT_OK(autotune_trainer_save(unbroken, FILE_NAME, "row \"7\"\né"));
    take_steps(unbroken, which, 3, 6);

    options.seed++;
    autotune_trainer *resumed = small_trainer(which, BATCH, options, how);
    char *note = NULL;
    take_steps(resumed, which, 9, 10);
    EXPECT_OK(autotune_trainer_resume(resumed, ".", &note));
    cr_expect_str_eq(keep_memory(note), "row \"7\"\né");
    take_steps(resumed, which, 3, 6);
    for (home where = HOME_WEIGHTS; where <= HOME_SECOND_MOMENTS; where++)
        cr_expect_eq(small_distance(unbroken, resumed, where), 0, "net %d, home %d", which, where);
    autotune_trainer_free(unbroken);
    autotune_trainer_free(resumed);
}

Test(checkpoint, a_resumed_run_equals_an_unbroken_one) {
    const recipe fast = {&precisions[PRECISION_BF16], COMPILE_REDUCE_OVERHEAD, FORM_FUSED,
                         LAYOUT_NHWC};
    for (small_net which = SMALL_RESNET; which <= SMALL_GPT; which++) {
        expect_seamless(which, plainest, 0);
        expect_seamless(which, fast, 2);
    }
}

static autotune_trainer *finish(autotune_model *model, autotune_tensor logits,
                                autotune_optimizer_kind kind) {
    autotune_model_cross_entropy(model, logits);
    autotune_optimizer optimizer = {sizeof optimizer, kind};
    autotune_trainer_options options = {sizeof options, "cpu", 1};
    autotune_trainer *trainer = NULL;
    EXPECT_OK(trainer_create(model, &optimizer, 2, &options, &trainer));
    EXPECT_OK(trainer_configure(trainer, plainest, NULL));
    autotune_model_free(model);
    return trainer;
}

/* With 2 classes and AdamW, it is the fixture's model. */
static autotune_trainer *line(size_t classes, autotune_optimizer_kind kind) {
    autotune_model *model = autotune_model_new("line");
    autotune_tensor x = autotune_model_input(model, 1, (size_t[]){3});
    x = autotune_model_batch_norm(model, "norm", x, 0, 0);
    return finish(model, autotune_model_dense(model, "head", x, classes), kind);
}

static float element(autotune_trainer *trainer, home where, const char *name, size_t index) {
    float values[16];
    EXPECT_OK(
        trainer_read_tensor(trainer, where, graph_find_parameter(trainer->graph, name), values));
    return values[index];
}

static void expect_fixture_state(autotune_trainer *trainer, const char *path) {
    char *note = NULL;
    EXPECT_OK(autotune_trainer_resume(trainer, path, &note));
    cr_expect_str_eq(keep_memory(note), "epoch 3");
    cr_expect_eq(element(trainer, HOME_WEIGHTS, "head.weight", 4), 1.5F);
    cr_expect_eq(element(trainer, HOME_WEIGHTS, "norm.running_var", 2), 6.25F);
    cr_expect_eq(element(trainer, HOME_FIRST_MOMENTS, "head.bias", 1), 12.125F);
    cr_expect_eq(element(trainer, HOME_SECOND_MOMENTS, "norm.weight", 0), 23.0F);
    const update_control *control = trainer->homes[HOME_CONTROL];
    cr_expect(control->step == 5000000000 && control->learning_rate == 0.25F &&
              control->seed == 4000000000 && control->loss_scale == 512 &&
              control->good_steps == 7);
    autotune_trainer_free(trainer);
}

/* The safetensors package for Python wrote the fixture, as docs/files.md describes the format. */
Test(checkpoint, version_1_stays_readable_and_survives_a_round_trip) {
    autotune_trainer *trainer = line(2, AUTOTUNE_ADAMW);
    EXPECT_OK(autotune_trainer_resume(trainer, FIXTURE, NULL));
    EXPECT_OK(autotune_trainer_save(trainer, FILE_NAME, "epoch 3"));
    autotune_trainer_free(trainer);
    expect_fixture_state(line(2, AUTOTUNE_ADAMW), FIXTURE);
    expect_fixture_state(line(2, AUTOTUNE_ADAM), FILE_NAME);
}

Test(checkpoint, another_optimizer_can_take_the_weights_alone) {
    autotune_trainer *trainer = line(2, AUTOTUNE_SGD);
    EXPECT_INVALID(autotune_trainer_resume(trainer, FIXTURE, NULL),
                   "the state of adam, but the trainer uses sgd");
    EXPECT_OK(autotune_trainer_load(trainer, FIXTURE));
    cr_expect_eq(element(trainer, HOME_WEIGHTS, "head.weight", 4), 1.5F);
    cr_expect_eq(((update_control *)trainer->homes[HOME_CONTROL])->step, 0);
    char *note = "";
    EXPECT_OK(autotune_trainer_save(trainer, FILE_NAME, NULL));
    EXPECT_OK(autotune_trainer_resume(trainer, FILE_NAME, &note));
    cr_expect_null(note);
    autotune_trainer_free(trainer);
}

Test(checkpoint, a_file_that_does_not_fit_is_named_and_changes_nothing) {
    static const struct {
        const char *before, *after, *words;
    } patches[] = {
        {"\"head.bias\"", "\"head.bean\"", "it has no tensor 'head.bias'"},
        {"second_moment.head.bias", "second_moment.head.bean", "no tensor 'optimizer.second_mom"},
        {"[2,3]", "[3,2]", "head.weight' is [3, 2], but the model needs [2, 3]"},
        {"[2,3]", "[2,4]", "head.weight': it has 24 bytes for 8 elements of F32"},
        {"[2,3]", "[-23]", "is not a possible size"},
        {"F32", "I32", "is I32, not F32"},
        {"\"dtype\"", "\"style\"", "lacks a valid dtype"},
        {"[0,8]", "[1,9]", "does not start where the one before it ends"},
        {"[0,8]", "[0;8]", "its header is damaged"},
        {"version\\\":1", "version\\\":2", "its format is version 2"},
        {"step\\\":5", "step\\\":-", "its autotune.state is damaged"},
        {"autotune.state", "another.writer", "no optimizer state to resume"}};
    autotune_trainer *trainer = line(2, AUTOTUNE_ADAMW);
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(patches); i++) {
        char *data = read_file(FIXTURE, &size);
        char *place = strstr(data + 8, patches[i].before);
        cr_assert(place, "%s", patches[i].before);
        memcpy(place, patches[i].after, strlen(patches[i].after));
        write_file(FILE_NAME, data, size);
        EXPECT_INVALID(autotune_trainer_resume(trainer, FILE_NAME, NULL), patches[i].words);
        EXPECT_CONTAINS(autotune_last_error(), FILE_NAME ": ");
    }
    const char *whole = read_file(FIXTURE, NULL);
    for (size_t kept = 0; kept <= size + 1; kept += kept + 1 == size ? 2 : 1) {
        write_file(FILE_NAME, whole, kept);
        EXPECT_INVALID(autotune_trainer_load(trainer, FILE_NAME),
                       kept < size ? "truncated" : "1 bytes after its last tensor");
    }
    write_file(FILE_NAME, "PK\3\4 and so on", 14);
    EXPECT_INVALID(autotune_trainer_load(trainer, FILE_NAME), "torch.save()");
    EXPECT_ERROR(autotune_trainer_load(trainer, "nowhere"), AUTOTUNE_ERROR_IO, "nowhere: No such");
    EXPECT_INVALID(autotune_trainer_load(trainer, NULL), "the path is missing");
    cr_expect_eq(element(trainer, HOME_WEIGHTS, "norm.weight", 0), 1);
    autotune_trainer_free(trainer);
}

Test(checkpoint, a_failed_save_leaves_the_old_file_and_no_draft) {
    autotune_trainer *trainer = line(1000, AUTOTUNE_ADAMW);
    write_file("real", "old", 3);
    cr_assert(chmod("real", 0640) == 0 && symlink("real", FILE_NAME) == 0);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, usual.rlim_max});
    autotune_status status = autotune_trainer_save(trainer, FILE_NAME, NULL);
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_ERROR(status, AUTOTUNE_ERROR_IO, "cannot save " FILE_NAME ": File too large");
    EXPECT_INVALID(autotune_trainer_save(trainer, FILE_NAME, "\xFF"), "not UTF-8");
    EXPECT_INVALID(autotune_trainer_save(trainer, ".", NULL), "it is a folder");
    EXPECT_OK(autotune_trainer_write(trainer, "norm.bias", (float[]){0, NAN, 0}, 3));
    EXPECT_ERROR(autotune_trainer_save(trainer, FILE_NAME, NULL), AUTOTUNE_ERROR_WORKLOAD,
                 "tensor 'norm.bias' is not finite");
    cr_expect_str_eq(read_file("real", NULL), "old");
    cr_expect_eq(count_files("*.partial"), 0);

    struct stat saved;
    write_file("real.1.partial", "of a killed run", 15);
    EXPECT_OK(autotune_trainer_write(trainer, "norm.bias", (float[]){0, 0, 0}, 3));
    EXPECT_OK(autotune_trainer_save(trainer, FILE_NAME, NULL));
    EXPECT_OK(autotune_trainer_load(trainer, "real"));
    cr_expect(stat("real", &saved) == 0 && (saved.st_mode & 0777) == 0640);
    autotune_trainer_free(trainer);
}

static autotune_trainer *gpt2_like(void) {
    autotune_model *model = autotune_model_new("gpt");
    autotune_tensor table =
        autotune_model_parameter(model, "wte.weight", 2, (size_t[]){5, 2}, AUTOTUNE_INIT_NORMAL, 1);
    autotune_tensor x = autotune_model_embedding(model, autotune_model_tokens(model, 3), table, 0);
    x = autotune_model_attention(model, autotune_model_dense(model, "h.0.attn.c_attn", x, 6), 1, 1);
    x = autotune_model_dense(model, "h.0.attn.c_proj", x, 2);
    return finish(model, autotune_model_linear(model, x, table, 0), AUTOTUNE_ADAMW);
}

static autotune_status count_up(void *user, size_t index, float *values) {
    const stored_tensor *tensor = (stored_tensor *)user + index;
    for (size_t i = 0; i < tensor->shape[0] * size_max(tensor->shape[1], 1); i++)
        values[i] = (float)i;
    return AUTOTUNE_OK;
}

static autotune_status load_made_up(autotune_trainer *trainer, stored_tensor *tensors,
                                    size_t count) {
    EXPECT_OK(
        safetensors_write(FILE_NAME, &(tensor_source){tensors, count, NULL, count_up, tensors}));
    return autotune_trainer_load(trainer, ".");
}

Test(checkpoint, gpt2_loads_with_its_layers_either_way_round) {
    stored_tensor tensors[] = {{"transformer.h.0.attn.c_attn.weight", .rank = 2, .shape = {2, 6}},
                               {"transformer.h.0.attn.c_attn.bias", .rank = 1, .shape = {6}},
                               {"transformer.h.0.attn.c_proj.weight", .rank = 2, .shape = {2, 2}},
                               {"transformer.h.0.attn.c_proj.bias", .rank = 1, .shape = {2}},
                               {"transformer.h.0.attn.bias", .rank = 2, .shape = {3, 3}},
                               {"transformer.wte.weight", .rank = 2, .shape = {5, 2}},
                               {"lm_head.weight", .rank = 2, .shape = {5, 2}},
                               {"transformer.h.1.attn.c_attn.bias", .rank = 1, .shape = {6}}};
    autotune_trainer *trainer = gpt2_like();
    EXPECT_OK(load_made_up(trainer, tensors, 7));
    cr_expect_eq(element(trainer, HOME_WEIGHTS, "h.0.attn.c_attn.weight", 1), 6);
    cr_expect_eq(element(trainer, HOME_WEIGHTS, "h.0.attn.c_proj.weight", 1), 2);
    cr_expect_eq(element(trainer, HOME_WEIGHTS, "wte.weight", 1), 1);
    tensors[0].shape[0] = 6;
    tensors[0].shape[1] = 2;
    EXPECT_OK(load_made_up(trainer, tensors, 7));
    cr_expect_eq(element(trainer, HOME_WEIGHTS, "h.0.attn.c_proj.weight", 1), 1);
    EXPECT_INVALID(load_made_up(trainer, tensors, 8), "no place for tensor 'transformer.h.1.attn");
    tensors[6].shape[0] = 4;
    EXPECT_INVALID(load_made_up(trainer, tensors, 7), "but the model ties the two");
    autotune_trainer_free(trainer);
}

static void write_index(const char *first, const char *second, const stored_tensor *tensors) {
    json_t *map = json_object();
    for (size_t i = 0; i < 5; i++)
        map = json_put(map, tensors[i].name, json_string(i < 2 ? first : second));
    json_t *index =
        keep_json(json_pack("{s{si} so}", "metadata", "total_size", 1, "weight_map", map));
    cr_assert_eq(json_dump_file(index, FILE_NAME ".index.json", JSON_SORT_KEYS), 0);
}

/* As save_model() leaves a compiled GPT-2: with its table under the head's name alone. */
Test(checkpoint, shards_load_by_their_index) {
    stored_tensor tensors[] = {
        {"_orig_mod.lm_head.weight", .rank = 2, .shape = {5, 2}},
        {"_orig_mod.transformer.h.0.attn.c_attn.bias", .rank = 1, .shape = {6}},
        {"_orig_mod.transformer.h.0.attn.c_attn.weight", .rank = 2, .shape = {2, 6}},
        {"_orig_mod.transformer.h.0.attn.c_proj.weight", .rank = 2, .shape = {2, 2}},
        {"_orig_mod.transformer.h.0.attn.c_proj.bias", .rank = 1, .shape = {2}}};
    const char *names[] = {"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"};
    for (size_t i = 0; i < 2; i++)
        EXPECT_OK(safetensors_write(
            names[i], &(tensor_source){tensors + 2 * i, 2 + i, NULL, count_up, tensors + 2 * i}));
    autotune_trainer *trainer = gpt2_like();
    write_index(names[0], names[1], tensors);
    EXPECT_OK(autotune_trainer_load(trainer, "."));
    cr_expect_eq(element(trainer, HOME_WEIGHTS, "wte.weight", 9), 9);
    cr_expect_eq(element(trainer, HOME_WEIGHTS, "h.0.attn.c_proj.weight", 1), 2);
    EXPECT_OK(autotune_trainer_load(trainer, FILE_NAME ".index.json"));
    EXPECT_INVALID(autotune_trainer_load(trainer, names[0]), "name their folder or their index");
    write_index(names[0], names[0], tensors);
    EXPECT_INVALID(autotune_trainer_load(trainer, "."), "which the index puts there");
    write_index(names[0], "../other", tensors);
    EXPECT_INVALID(autotune_trainer_load(trainer, "."), "a file in the same folder");
    write_index(names[0], "absent", tensors);
    EXPECT_ERROR(autotune_trainer_load(trainer, "."), AUTOTUNE_ERROR_IO, "json: absent: No such");
    tensors[0] = tensors[4];
    tensors[0].name = "h.0.attn.c_proj.bias";
    EXPECT_INVALID(load_made_up(trainer, tensors, 5), "stand for the same one");
    autotune_trainer_free(trainer);
}

Test(checkpoint, other_programs_names_lead_to_ours) {
    static const char *const cases[][2] = {
        {"resnet.embedder.embedder.convolution.weight", "conv1.weight"},
        {"resnet.embedder.embedder.normalization.running_var", "bn1.running_var"},
        {"encoder.stages.2.layers.11.layer.1.normalization.bias", "layer3.11.bn2.bias"},
        {"resnet.encoder.stages.1.layers.0.shortcut.convolution.weight",
         "layer2.0.downsample.0.weight"},
        {"classifier.1.bias", "fc.bias"},
        {"timm_model.fc.weight", "fc.weight"},
        {"module.model.transformer.h.3._orig_mod.ln_1.bias", "h.3.ln_1.bias"},
        {"module.model.own", "model.own"}};
    autotune_model *model = autotune_model_new("names");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        autotune_model_parameter(model, cases[i][1], 1, (size_t[]){1}, AUTOTUNE_INIT_NORMAL, 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const graph_node *node = weight_named(model, cases[i][0]);
        cr_expect_str_eq(node ? node->name : "", cases[i][1]);
    }
    cr_expect_null(weight_named(model, "teacher.fc.bias"));
    autotune_model_free(model);
}

Test(checkpoint, other_floating_types_are_converted) {
    static const char bytes[] = "\xA1\0\0\0\0\0\0\0"
                                "{\"a\":{\"dtype\":\"F16\",\"shape\":[1],\"data_offsets\":[0,2]},"
                                "\"b\":{\"dtype\":\"BF16\",\"shape\":[],\"data_offsets\":[2,4]},"
                                "\"c\":{\"dtype\":\"F64\",\"shape\":[],\"data_offsets\":[4,12]}} "
                                "\0\x3E\xC0\x3F\0\0\0\0\0\0\xF8\x3F";
    safetensors file;
    write_file(FILE_NAME, bytes, sizeof bytes - 1);
    EXPECT_OK(safetensors_open(&file, FILE_NAME));
    cr_assert_eq(file.count, 3);
    for (size_t i = 0; i < file.count; i++) {
        float value = 0;
        EXPECT_OK(safetensors_read(&file, &file.tensors[i], &value));
        cr_expect_eq(value, 1.5F, "%s", file.tensors[i].dtype);
    }
    safetensors_close(&file);
}
