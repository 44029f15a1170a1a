/* The two programs and the examples, run as a user runs them. */
#include "base/array.h"
#include "tests/support/images.h"
#include "tests/support/programs.h"
#include "tests/support/toy.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

TestSuite(programs, SANDBOXED);

static void expect_keys(const json_t *object, const char *keys) {
    for (char *rest = keep_memory(strdup(keys)); rest;) {
        const char *key = strsep(&rest, " ");
        cr_expect(json_object_get(object, key), "no key %s", key);
    }
}

static void write_data(void) {
    write_images("train-images-idx3-ubyte.gz", 100);
    write_labels("train-labels-idx1-ubyte.gz", 100);
    write_images("t10k-images-idx3-ubyte", 50);
    write_labels("t10k-labels-idx1-ubyte", 50);
}

Test(programs, train_searches_once_and_a_rerun_gives_the_same_weights) {
    static const char line[] = "bin/autotune train mlp --data . --epochs 2 --batch 16 --seed 3 "
                               "--budget 4 --json";
    write_data();
    json_t *first = run_json(line);
    for (int runs = 1;
         runs < 3 && json_text_is(json_object_get(first, "tuning"), "verdict", "undecided"); runs++)
        first = run_json(line); /* as on a busy machine */
    json_t *second = run_json(line);
    json_t *tuning = json_object_get(first, "tuning");
    expect_keys(first, "tuning steps step_ms loss weights_hash test_accuracy");
    expect_keys(tuning, "id source device timer config baseline_ms best_ms speedup speedup_ci "
                        "trials search_s break_even_steps");
    cr_expect_str_eq(json_text_at(tuning, "source"), "search");
    cr_expect_str_eq(json_text_at(json_object_get(second, "tuning"), "source"), "cache");
    cr_expect_str_eq(json_text_at(first, "weights_hash"), json_text_at(second, "weights_hash"));
    cr_expect_eq(json_number_at(first, "steps"), 14, "each epoch ends in a short batch");
    cr_expect_gt(json_number_at(first, "test_accuracy"), 0.9);

    EXPECT_CONTAINS(run("bin/autotune search mlp --batch=16 --budget 4", 0).out, "cache: entry");
    json_t *bench =
        run_json("bin/autotune bench mlp --data . --batch 16 --budget 4 --seconds 0.1 --json");
    expect_keys(bench, "baseline_ms all_on_ms tuned_ms");
    cr_expect_eq(json_array_size(run_json("bin/autotune-db inspect --json")), 1);
    cr_expect_eq(json_array_size(run_json("bin/autotune-db inspect --all --json")), 1);
}

static const char *hash_of(const char *line) {
    return json_text_at(run_json(line), "weights_hash");
}

Test(programs, no_tune_leaves_the_cache_alone_and_obeys_seed_and_pins) {
#define UNTUNED "bin/autotune train mlp --no-tune --steps 2 --batch 4 --json"
    cr_expect_str_eq(hash_of(UNTUNED), hash_of(UNTUNED " --seed 0"));
    cr_expect_str_neq(hash_of(UNTUNED), hash_of(UNTUNED " --seed 1"));
    json_t *result = run_json(UNTUNED " --pin optimizer=fused --ban compile=eager");
    json_t *config = json_object_get(json_object_get(result, "tuning"), "config");
    cr_expect_str_eq(json_text_at(config, "optimizer"), "fused");
    cr_expect_str_eq(json_text_at(config, "compile"), "default");
    cr_expect_null(json_object_get(result, "test_accuracy"));
    cr_expect_neq(access(CACHE_FILE, F_OK), 0);
}

static int spoil_eight(toy *self) {
    self->gradient[3] = self->a == 8 ? NAN : self->gradient[3];
    return 0;
}

Test(programs, inspect_and_trials_explain_a_search) {
    toy *t = toy_start("0,5,8");
    t->on_step = spoil_eight;
    t->work.signature = "toy \033[31m%s";
    toy_search(t);
    EXPECT_CONTAINS(run("bin/autotune-db inspect", 0).out,
                    " 1  toy ?[31m%s    2.00x        5  a=5");
    const char *entry = run("bin/autotune-db --db cache.db inspect 1", 0).out;
    EXPECT_CONTAINS(entry, "2.000x (95% confidence: 2.000x to 2.000x)");
    EXPECT_CONTAINS(entry, "pays for itself after");
    EXPECT_CONTAINS(run("bin/autotune-db trials 1", 0).out,
                    "a=8         step 1: output 'gradient': element 3 is NaN");
    json_t *listed = json_array_get(run_json("bin/autotune-db inspect --json"), 0);
    expect_keys(listed, "id signature device config speedup");
    cr_expect_str_eq(json_text_at(listed, "signature"), t->work.signature);
    expect_keys(json_array_get(run_json("bin/autotune-db trials 1 --json"), 2),
                "number config status reason samples_ms");
    cr_expect_str_eq(json_text_at(run_json("bin/autotune-db check --db cache.db --json"), "db"),
                     "cache.db");
    cr_expect_str_eq(
        json_text_at(run_json("bin/autotune-db merge cache.db --db all.db --json"), "db"),
        "all.db");
    EXPECT_CONTAINS(run("bin/autotune-db trials 2", 1).err, "cache.db has no entry 2");

    t->work.signature = "never tuned";
    t->options.mode = AUTOTUNE_MODE_RECORD;
    toy_search(t);
    EXPECT_CONTAINS(run("bin/autotune-db inspect --misses", 0).out, "never tuned");
}

Test(programs, durations_never_need_an_exponent) {
    static const char *const cases[][2] = {{"UPDATE entries SET search_s = 0.0125", " in 12.5 ms,"},
                                           {"UPDATE entries SET search_s = 0.9996", " in 1 s,"},
                                           {"UPDATE entries SET search_s = 1.49", " in 1.49 s,"},
                                           {"UPDATE entries SET search_s = 3600.2", " in 3600 s,"}};
    toy_search(toy_start("0,5"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        run_sql(CACHE_FILE, cases[i][0]);
        EXPECT_CONTAINS(run("bin/autotune-db inspect 1", 0).out, cases[i][1]);
    }
}

Test(programs, reading_never_creates_a_cache) {
    cr_expect_str_eq(run("bin/autotune-db inspect --json", 0).out, "[]\n");
    json_t *found = run_json("bin/autotune doctor --json");
    expect_keys(found, "version device libraries timer precisions cache");
    expect_keys(json_object_get(found, "cuda"), "device problem");
    expect_keys(json_object_get(found, "cache"), "db entries problem");
    cr_expect_gt(json_number_at(found, "kernels_passed"), 30);
    cr_expect_neq(access(CACHE_FILE, F_OK), 0);
}

Test(programs, every_command_has_help_with_an_example) {
    const char *const lines[] = {"bin/autotune --help",        "bin/autotune search --help",
                                 "bin/autotune train -h",      "bin/autotune bench mlp --help",
                                 "bin/autotune doctor --help", "bin/autotune-db --help",
                                 "bin/autotune-db inspect -h", "bin/autotune run --help",
                                 "bin/autotune-db check -h",   "bin/autotune-db trials --help"};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        EXPECT_CONTAINS(run(lines[i], 0).out, "Example:\n  autotune");
    EXPECT_CONTAINS(run("bin/autotune run --help", 0).out, "run [OPTION]... -- COMMAND\n");
    EXPECT_CONTAINS(run("bin/autotune help train", 0).out, "Usage: autotune train");
}

Test(programs, wrong_usage_exits_2_and_failure_1) {
    const struct {
        const char *line, *words;
        int status;
    } cases[] = {{"bin/autotune", "a command is missing", 2},
                 {"bin/autotune tune", "unknown command 'tune'", 2},
                 {"bin/autotune inspect", "did you mean 'autotune-db inspect'?", 2},
                 {"bin/autotune-db train", "did you mean 'autotune train'?", 2},
                 {"bin/autotune run python train.py", "put -- before the command", 2},
                 {"bin/autotune kernel matmul.cu", "give the JSON spec", 1},
                 {"bin/autotune search", "search needs MODEL", 2},
                 {"bin/autotune search vgg", "unknown model 'vgg'", 2},
                 {"bin/autotune search mlp mlp", "unexpected argument", 2},
                 {"bin/autotune search mlp --fast", "unknown option '--fast'", 2},
                 {"bin/autotune search mlp --epochs 1", "search does not take --epochs", 2},
                 {"bin/autotune search mlp --batch 0", "--batch takes a whole number from 1", 2},
                 {"bin/autotune search mlp --budget --json", "--budget needs a value", 2},
                 {"bin/autotune search mlp --pin fused", "--pin takes KNOB=VALUE", 2},
                 {"bin/autotune search mlp --device gpu", "--device takes cpu or cuda[:N]", 2},
                 {"bin/autotune train mlp --epochs 1", "--epochs needs --data", 2},
                 {"bin/autotune-db inspect first", "'first' is not an entry's id", 2},
                 {"bin/autotune search mlp --pin layout=nhwc", "unknown knob 'layout'", 1},
                 {"bin/autotune search mlp --device cuda", "autotune: error: ", 1},
                 {"bin/autotune train mlp --data nowhere", "data folder nowhere", 1},
                 {"bin/autotune bench mlp --data nowhere", "data folder nowhere", 1},
                 {"bin/autotune-db inspect --db .", "not a database file", 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        outcome result = run(cases[i].line, cases[i].status);
        EXPECT_CONTAINS(result.err, cases[i].words);
        cr_expect_str_empty(result.out);
    }
    cr_expect_neq(access(CACHE_FILE, F_OK), 0);
    cr_expect_eq(await(start_program("bin/autotune --help", "/dev/full", "err")), 1);
}

Test(programs, progress_shows_on_a_terminal_only) {
    static const char line[] = "bin/autotune search mlp --batch 4 --budget 1 --pin compile=eager";
    setenv("AUTOTUNE_LOG", "info", 1);
    setenv("AUTOTUNE_MODE", "retune", 1);
    setenv("TERM", "xterm", 1);
    cr_expect_null(strchr(run(line, 0).err, '\r'));
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    cr_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    cr_expect_eq(await(start_program(line, "out", ptsname(terminal))), 0);
    char screen[4096] = "";
    cr_assert_gt(read(terminal, screen, sizeof screen - 1), 0);
    EXPECT_CONTAINS(screen, " s left\033[K\r");
    close(terminal);
}

Test(programs, the_examples_search_and_then_answer_from_the_cache) {
    const char *const examples[] = {"examples/own_kernels", "examples/quick_optimize"};
    setenv("AUTOTUNE_BUDGET", "4", 1);
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        outcome first = run(examples[i], 0);
        /* On a busy machine, a search may take all of its three runs. */
        for (int more = 0; more < 2 && strstr(first.out, "\"verdict\": \"undecided\""); more++)
            first = run(examples[i], 0);
        outcome second = run(examples[i], 0);
        EXPECT_CONTAINS(first.out, "\"source\": \"search\"");
        EXPECT_CONTAINS(second.out, "\"source\": \"cache\"");
        cr_expect_null(strstr(first.out, "hasty"));
        EXPECT_CONTAINS(first.err, "loss");
        cr_expect_str_eq(first.err, second.err);
    }
}

Test(programs, a_live_run_learns_what_an_untuned_one_does) {
    static const char line[] = "bin/autotune train mlp --steps 60 --batch 4 --threads 1 --json ";
    char live[sizeof line + 16];
    char untuned[sizeof line + 16];
    snprintf(live, sizeof live, "%s--live", line);
    snprintf(untuned, sizeof untuned, "%s--no-tune", line);
    setenv("AUTOTUNE_PIN", "precision=fp32", 1);
    const json_t *result = run_json(live);
    const json_t *tuning = json_object_get(result, "tuning");
    cr_expect_float_eq(json_number_at(result, "loss"), json_number_at(run_json(untuned), "loss"),
                       0.01);
    cr_expect_eq(json_number_at(json_object_get(tuning, "live"), "steps"), 60);

    unsetenv("AUTOTUNE_PIN");
    outcome example = run("examples/live_trainer", 0);
    EXPECT_CONTAINS(example.err, "step 1000: loss 0.0000");
    EXPECT_CONTAINS(example.out, "\"live\": {\"steps\": 1000,");
}
