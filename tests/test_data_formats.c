/* Resized images, CIFAR-10, text and llm.c's tokens; and training on them across a checkpoint. */
#include "base/array.h"
#include "base/text.h"
#include "formats/dataset.h"
#include "tests/support/images.h"
#include "tests/support/programs.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(data_formats, SANDBOXED);

static const sample_shape colour = {.image = {3, 32, 32}, .classes = 10};
static const sample_shape sequence = {.length = 4, .classes = 1000};

static autotune_status try_reading(const char *path, sample_shape shape) {
    dataset data;
    autotune_status status = dataset_read(&data, path, shape);
    dataset_free(&data);
    return status;
}

static void expect_fitted(image_set set, image_size size, const float *expected) {
    float levels[256];
    float values[16];
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        levels[i] = (float)i;
    image_fetch(&set, 0, levels, size, values);
    for (size_t i = 0; i < image_values(size); i++)
        cr_expect_float_eq(values[i], expected[i], 1e-4, "value %zu is %g", i, values[i]);
}

/* As PyTorch's interpolate(mode="bilinear", antialias=True) has them. */
Test(data_formats, images_grow_shrink_and_change_colour) {
    uint8_t pixels[] = {0, 70, 140, 7, 100, 200};
    expect_fitted((image_set){1, {1, 1, 2}, false, pixels}, (image_size){3, 1, 4},
                  (float[]){0, 17.5F, 52.5F, 70, 0, 17.5F, 52.5F, 70, 0, 17.5F, 52.5F, 70});
    expect_fitted((image_set){1, {1, 4, 1}, false, pixels}, (image_size){1, 2, 1},
                  (float[]){50, 73});
    expect_fitted((image_set){1, {1, 2, 3}, false, pixels}, (image_size){1, 1, 2},
                  (float[]){34.0625F, 138.125F});
    expect_fitted((image_set){1, {3, 1, 2}, true, pixels}, (image_size){3, 1, 2},
                  (float[]){0, 7, 70, 100, 140, 200});
    expect_fitted((image_set){1, {3, 1, 2}, false, pixels}, (image_size){1, 1, 2},
                  (float[]){93.58F, 47.839F});
}

Test(data_formats, idx_images_need_a_height_and_a_width_to_be_resized) {
    write_images("train-images-idx3-ubyte", 3);
    write_labels("train-labels-idx1-ubyte", 3);
    EXPECT_OK(try_reading(".", colour));
    write_labels("train-images-idx3-ubyte", 3);
    EXPECT_INVALID(try_reading(".", colour), "ubyte: each image has 1 values, but the model takes");
}

enum { RECORD = 3073 };

/* An item's planes hold 10, 20 and 30 more than its label. */
static void write_cifar(const char *path, size_t size, uint8_t first_label) {
    uint8_t *bytes = keep_memory(malloc(size + 1));
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(first_label + i / RECORD + (i % RECORD + 1023) / 1024 * 10);
    write_file(path, bytes, size);
}

Test(data_formats, cifar_batches_join_up_and_damage_is_named) {
#define INNER "cifar-10-batches-bin/"
    cr_assert_eq(mkdir(INNER, 0700), 0);
    write_cifar(INNER "data_batch_1.bin", (size_t)2 * RECORD, 0);
    write_cifar(INNER "data_batch_2.bin", (size_t)2 * RECORD, 5);
    write_cifar(INNER "test_batch.bin", RECORD, 9);
    dataset data;
    static float input[3 * 32 * 32];
    int32_t label = 0;
    EXPECT_OK(dataset_read(&data, ".", colour));
    cr_assert(data.train.count == 4 && data.test.count == 1);
    dataset_fetch(&data, &data.train, 3, input, &label);
    cr_expect(label == 6 && input[1023] == data.levels[16] && input[1024] == data.levels[26] &&
              input[3071] == data.levels[36]);
    dataset_free(&data);

    write_cifar(INNER "data_batch_4.bin", RECORD, 0);
    EXPECT_ERROR(try_reading(INNER, colour), AUTOTUNE_ERROR_IO, "data_batch_3.bin: No such file");
    write_cifar(INNER "data_batch_3.bin", RECORD + 5, 0);
    EXPECT_INVALID(try_reading(INNER, colour), "data_batch_3.bin: truncated");
    write_cifar(INNER "data_batch_3.bin", 0, 0);
    EXPECT_INVALID(try_reading(INNER, colour), "data_batch_3.bin: truncated");
    write_cifar(INNER "data_batch_3.bin", (size_t)2 * RECORD, 9);
    EXPECT_INVALID(try_reading(INNER, colour), "data_batch_3.bin: item 1 has label 10");
}

static void expect_sequence(const dataset *data, const data_split *from, size_t index,
                            const int32_t expected[5]) {
    int32_t tokens[4];
    int32_t labels[4];
    dataset_fetch(data, from, index, tokens, labels);
    cr_expect_arr_eq(tokens, expected, sizeof tokens);
    cr_expect_arr_eq(labels, expected + 1, sizeof labels);
}

Test(data_formats, text_is_read_as_bytes_and_split_by_its_names) {
    dataset data;
    write_file("a.txt", "abcdefgh", 8);
    write_file("latest.txt", "\xEF\xBB\xBFné\r\n", 8);
    write_file("wiki.valid.txt", "123456789", 9);
    write_file("._a.txt", "\0", 1);
    EXPECT_OK(dataset_read(&data, ".", sequence));
    cr_assert(data.train.count == 2 && data.test.count == 2);
    expect_sequence(&data, &data.train, 1, (int32_t[]){'n', 0xC3, 0xA9, '\r', '\n'});
    expect_sequence(&data, &data.test, 1, (int32_t[]){'5', '6', '7', '8', '9'});
    dataset_free(&data);
    EXPECT_OK(try_reading("wiki.valid.txt", sequence));
    write_file("train.txt", "abcd", 4);
    EXPECT_INVALID(try_reading(".", sequence), "too little training data: a sample takes 5");
    EXPECT_INVALID(try_reading("._a.txt", sequence), "._a.txt: not a text file");
    cr_assert_eq(mkdir("empty", 0700), 0);
    EXPECT_ERROR(try_reading("empty", sequence), AUTOTUNE_ERROR_IO, "has no .txt or .bin file");
}

typedef struct shard {
    int32_t header[256];
    uint16_t tokens[10];
} shard;

static shard shard_from(uint16_t first) {
    shard made = {{20240520, 1, COUNT_OF(made.tokens)}};
    for (size_t i = 0; i < COUNT_OF(made.tokens); i++)
        made.tokens[i] = (uint16_t)(first + i);
    return made;
}

Test(data_formats, token_shards_join_up_and_damage_is_named) {
    shard shards[] = {shard_from(100), shard_from(700), shard_from(995)};
    dataset data;
    write_file("web.txt", "what the tokens were made of", 28);
    write_file("web_train_9.bin", &shards[0], sizeof *shards);
    write_file("web_train_10.bin", &shards[1], sizeof *shards);
    write_file("web_val_0.bin", &shards[0], sizeof *shards);
    EXPECT_OK(dataset_read(&data, ".", sequence));
    cr_assert(data.train.count == 4 && data.test.count == 2);
    expect_sequence(&data, &data.train, 3, (int32_t[]){704, 705, 706, 707, 708});
    dataset_free(&data);

    for (size_t kept = 0; kept < sizeof *shards; kept++) {
        write_file("x.bin", shards, kept);
        EXPECT_INVALID(try_reading("x.bin", sequence), "x.bin: truncated");
    }
    write_file("x.bin", shards, sizeof *shards + 1);
    EXPECT_INVALID(try_reading("x.bin", sequence), "more data than the 10 tokens");
    write_file("x", &shards[2], sizeof *shards);
    EXPECT_INVALID(try_reading("x", sequence), "x: token 5 is 1000, but the model's tokens are 0");
    shards[0].header[1] = 7;
    write_file("x.bin", shards, sizeof *shards);
    EXPECT_INVALID(try_reading("x.bin", sequence), "it is of version 7");
}

Test(data_formats, tokens_without_a_header_are_read_as_nanogpt_writes_them) {
    uint16_t tokens[101];
    dataset data;
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        tokens[i] = (uint16_t)(0x141 + i); /* no byte is 0, so they could pass for text */
    write_file("train.bin", tokens, sizeof tokens);
    write_file("val.bin", tokens + 1, 5 * sizeof *tokens);
    write_file("input.txt", "what the tokens were made of", 28);
    write_file("meta.pkl", "\x80\4", 2);
    EXPECT_OK(dataset_read(&data, ".", sequence));
    cr_assert(data.train.count == 25 && data.test.count == 1);
    expect_sequence(&data, &data.train, 1, (int32_t[]){325, 326, 327, 328, 329});
    expect_sequence(&data, &data.test, 0, (int32_t[]){322, 323, 324, 325, 326});
    dataset_free(&data);
    write_file("train.tokens", tokens, sizeof tokens);
    EXPECT_INVALID(try_reading("train.tokens", sequence), "must be in a plain file named .bin");
    write_file("x.bin", tokens, sizeof tokens - 1);
    EXPECT_INVALID(try_reading("x.bin", sequence), "truncated: 201 bytes");
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        tokens[i] = (uint16_t)(i % 4); /* as for DNA */
    write_file("x.bin", tokens, sizeof tokens - 2);
    EXPECT_OK(try_reading("x.bin", sequence));
}

Test(data_formats, what_else_is_named_bin_is_not_taken_for_tokens) {
    static const char *const starts[][2] = {{"", "it holds text"},
                                            {"PK\3\4", "a zip"},
                                            {"\x1F\x8B\x08", "gzipped"},
                                            {"\x93NUMPY", "numpy.save()"},
                                            {"\xA1\xD9\x34\x01", "it starts with 20240801"}};
    char bytes[128];
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        memset(bytes, 'a', sizeof bytes);
        memcpy(bytes, starts[i][0], strlen(starts[i][0]));
        write_file("x.bin", bytes, sizeof bytes);
        EXPECT_INVALID(try_reading("x.bin", sequence), starts[i][1]);
    }
    write_file("x.bin", (uint32_t[32]){5, 900, 70000}, 128);
    EXPECT_INVALID(try_reading("x.bin", sequence), "32 or 64 bits wide");
}

static json_t *train(const char *common, const char *rest) {
    char line[256];
    snprintf(line, sizeof line,
             "bin/autotune train %s --no-tune --device cpu --threads 1 --json %s", common, rest);
    return run_json(line);
}

/* The break falls within an epoch, and then at the end of one. */
Test(data_formats, train_goes_on_from_a_checkpoint_as_if_it_had_never_stopped) {
    const char *const runs[] = {"mlp --batch 4 --micro-batch 2 --data .", "mlp --batch 2"};
    write_images("train-images-idx3-ubyte", 10);
    write_labels("train-labels-idx1-ubyte", 10);
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        json_t *whole = train(runs[i], "--steps 7 --seed 5 --learning-rate 0.002");
        train(runs[i], "--steps 4 --seed 5 --learning-rate 2e-3 --save c");
        train(runs[i], "--steps 2 --load c --save c");
        json_t *last = train(runs[i], "--steps 1 --load c");
        cr_expect_str_eq(json_text_at(last, "weights_hash"), json_text_at(whole, "weights_hash"));
        cr_expect_eq(json_integer_at(last, "total_steps"), 7);
    }
    cr_expect_str_eq(
        json_text_at(train(runs[0], "--steps 1 --load c --learning-rate 0"), "weights_hash"),
        json_text_at(train(runs[1], "--steps 2 --load c --learning-rate 0"), "weights_hash"));
}

Test(data_formats, train_saves_as_it_goes_and_checks_its_paths_before_it_searches) {
    EXPECT_CONTAINS(run("bin/autotune train mlp --no-tune --threads 1 --batch 2 --steps 9 --save c "
                        "--save-every 1 --learning-rate 1e30",
                        1)
                        .err,
                    "not finite");
    cr_expect_eq(access("c", F_OK), 0);
    EXPECT_CONTAINS(run("bin/autotune train resnet18 --load c", 1).err,
                    "c: it has no tensor 'conv1");
    EXPECT_CONTAINS(run("bin/autotune train mlp --save no/c", 1).err, "cannot save no/c: No such");
    EXPECT_CONTAINS(run("bin/autotune train mlp --learning-rate -1", 2).err, "takes a number");
    EXPECT_CONTAINS(run("bin/autotune train mlp --save-every 5", 2).err, "needs --save");
    cr_expect_neq(access(CACHE_FILE, F_OK), 0);
}

#define ONE_STEP "bin/autotune train mlp --no-tune --device cpu --threads 1 --batch 1 --steps 1 "

static void expect_spared(const char *line, const char *path, const char *words) {
    size_t size = 0;
    const char *before = read_file(path, &size);
    const char *message = run(line, 1).err;
    EXPECT_CONTAINS(message, path);
    EXPECT_CONTAINS(message, words);
    cr_expect_arr_eq(read_file(path, NULL), before, size);
}

Test(data_formats, train_replaces_only_its_own_models_checkpoint) {
    size_t size = 0;
    write_file("ours", "", 0);
    run(ONE_STEP "--save ours", 0);
    write_file("train.txt", "a line of text", 14);
    expect_spared("bin/autotune train gpt-tiny --data train.txt --save train.txt", "train.txt",
                  "is not a checkpoint of gpt-tiny");
    expect_spared("bin/autotune train resnet18 --save ours", "ours",
                  "not a checkpoint of resnet18");
    char *weights = read_file("ours", &size);
    *strstr(weights + 8, "autotune.state") = 'x';
    write_file("public", weights, size);
    expect_spared(ONE_STEP "--load public --save public", "public", "it holds weights alone");
    EXPECT_CONTAINS(run("bin/autotune train mlp --save ./" CACHE_FILE, 1).err, "is the cache's");
    cr_expect_neq(access(CACHE_FILE, F_OK), 0);
}

/* /proc tells when the trainer, which is the supervisor's child, has begun to hold SIGTERM. */
static void await_training(pid_t supervisor) {
    char path[64];
    char line[128] = "";
    for (int naps = 0; naps < 6000; naps++) {
        usleep(10000);
        snprintf(path, sizeof path, "/proc/%d/task/%d/children", supervisor, supervisor);
        text_read_line(path, line, sizeof line);
        snprintf(path, sizeof path, "/proc/%ld/status", strtol(line, NULL, 10));
        FILE *status = fopen(path, "re");
        bool holds = false;
        while (status && fgets(line, sizeof line, status))
            holds |= text_starts_with(line, "SigCgt:") &&
                     strtoull(line + strlen("SigCgt:"), NULL, 16) >> (SIGTERM - 1) & 1;
        if (status)
            fclose(status);
        if (holds)
            return;
    }
    cr_assert_fail("it never began to train");
}

Test(data_formats, a_signal_costs_no_training) {
    static const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        unlink("c");
        pid_t child = start_program("bin/autotune train mlp --no-tune --device cpu --threads 1 "
                                    "--batch 1 --steps 100000 --save c",
                                    "out", "err");
        await_training(child);
        kill(child, signals[i]);
        kill(child, signals[i]);
        cr_assert_eq(await(child), -signals[i]);
        json_t *resumed = train("mlp --batch 1", "--steps 1 --load c");
        char unbroken[32];
        snprintf(unbroken, sizeof unbroken, "--steps %.0f", json_number_at(resumed, "total_steps"));
        cr_expect_str_eq(json_text_at(resumed, "weights_hash"),
                         json_text_at(train("mlp --batch 1", unbroken), "weights_hash"));
    }
}

Test(data_formats, gpt_tiny_learns_a_text) {
    char text[300];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = "to be "[i % 6];
    write_file("train.txt", text, sizeof text);
    write_file("val.txt", text + 1, 129);
    json_t *result = train("gpt-tiny --batch 1 --data .", "--steps 8");
    cr_expect(json_number_at(result, "test_loss") > 0 && json_number_at(result, "test_loss") < 4.5,
              "it starts at 9");
    cr_expect(json_number_at(result, "test_accuracy") > 0.15 &&
              json_number_at(result, "test_accuracy") <= 1);
}

Test(data_formats, the_encoder_example_restores_masked_tokens) {
    setenv("AUTOTUNE_MODE", "off", 1);
    setenv("OMP_NUM_THREADS", "1", 1);
    const char *words = strstr(run("examples/bert_encoder c", 0).err, "accuracy ");
    cr_assert(words);
    cr_expect_gt(strtod(words + strlen("accuracy "), NULL), 95, "%s", words);
    cr_expect_eq(access("c", F_OK), 0);
}
