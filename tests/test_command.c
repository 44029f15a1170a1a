/* `autotune command`, as a user runs it. Its trainers print the step times that each test wants. */
#include "tests/support/programs.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(command, SANDBOXED);

#define TIMED "--time '([0-9.]+) ms' "
#define CHECKED TIMED "--check 'loss ([0-9.]+)' "
#define SHELL "/bin/sh line.sh"

AUTOTUNE_PRINTF(2) static void write_script(const char *path, const char *format, ...) {
    FILE *file = fopen(path, "w");
    va_list arguments;
    va_start(arguments, format);
    fputs("#!/bin/sh\n", file);
    vfprintf(file, format, arguments);
    va_end(arguments);
    cr_assert(fclose(file) == 0 && chmod(path, 0700) == 0);
}

/* It trains for ever. `change` may set `ms` and `loss` in step `i` of run number `run`. */
static void write_trainer(const char *change) {
    write_script("train",
                 "run=0; [ -f count ] && read run < count; echo $((run + 1)) > count\n"
                 "echo \"$K\" >> runs; i=0\n"
                 "while :; do i=$((i + 1)); ms=8; loss=$((900000 / (i + 9)))\n"
                 "[ \"$K\" = fast ] && ms=4\n%s\necho \"step $i: loss $loss ($ms ms)\"; done\n",
                 change);
}

static void write_line(const char *options) {
    setenv("AUTOTUNE_LOG", "info", 1);
    write_script("line.sh", "exec " BUILD_DIR "/bin/autotune command --budget 900 %s\n", options);
}

static outcome tune(const char *options, int expected_status) {
    write_line(options);
    return run(SHELL, expected_status);
}

static json_t *tune_json(const char *options) {
    char line[1024];
    snprintf(line, sizeof line, "--json %s", options);
    write_line(line);
    return run_json(SHELL);
}

static const char *winning(const json_t *result, const char *knob) {
    return json_text_at(json_object_get(result, "config"), knob);
}

static void expect_trial(const char *knob, const char *value, const char *status,
                         const char *reason) {
    const json_t *entries = stored_entries();
    const json_t *found = trial_with(
        stored_trials(json_array_get(entries, json_array_size(entries) - 1)), knob, value);
    cr_expect_str_eq(json_text_at(found, "status"), status, "%s is %s: %s", value,
                     json_text_at(found, "status"), json_text_at(found, "reason"));
    EXPECT_CONTAINS(json_text_at(found, "reason"), reason);
}

static size_t count_lines(const char *path) {
    return count_of(read_file(path, NULL), "\n");
}

Test(command, the_fastest_right_build_wins_and_the_rerun_comes_from_the_cache) {
    const char *line =
        "--knob KERNEL=PLAIN,REVERSED,TAILLESS --knob RECOMPUTE=1,0,2 --build "
        "'echo $KERNEL >> builds; " COMPILER " -DKERNEL=$KERNEL -o train " TRAINER_DIR
        "/line_fitter.c' " CHECKED "-- ./train -r {RECOMPUTE}";
    json_t *found = tune_json(line);
    cr_expect_str_eq(json_text_at(found, "source"), "search");
    cr_expect_str_eq(json_text_at(found, "command"), "KERNEL=REVERSED RECOMPUTE=0 ./train -r 0");
    cr_expect_float_eq(json_number_at(found, "speedup"), 4, 1e-6);
    cr_expect_float_eq(json_number_at(found, "best_ms"), 3, 1e-6);
    cr_expect_eq(json_integer_at(found, "trials"), 9);
    cr_expect_eq(json_integer_at(found, "checked_steps"), 32);
    EXPECT_CONTAINS(json_text_at(found, "check_note"), "would have caught an error of 0.102%");
    EXPECT_CONTAINS(read_file("err", NULL), "run many times and stopped early");
    expect_trial("KERNEL", "TAILLESS", "wrong", "value 2 is");

    size_t size = 0;
    const char *builds = read_file("builds", &size);
    cr_expect_eq(count_of(builds, "PLAIN\nPLAIN") + count_of(builds, "REVERSED\nREVERSED"), 0);
    cr_expect_eq(count_of(builds, "TAILLESS"), 1);
    cr_expect_leq(count_of(builds, "\n"), 9, "%s", builds);
    cr_expect_str_eq(builds + size - strlen("REVERSED\n"), "REVERSED\n");

    cr_assert_eq(unlink("train"), 0);
    json_t *again = tune_json(line);
    cr_expect_str_eq(json_text_at(again, "source"), "cache");
    cr_expect(json_equal(json_object_get(again, "config"), json_object_get(found, "config")));
    cr_expect_str_eq(json_text_at(again, "check_note"), json_text_at(found, "check_note"));
    cr_expect(!strstr(read_file("err", NULL), "many times") && access("train", X_OK) == 0);

    EXPECT_CONTAINS(run("bin/autotune-db inspect", 0).out, "KERNEL=REVERSED RECOMPUTE=0");
    EXPECT_CONTAINS(run("bin/autotune-db inspect 1", 0).out, "would have caught");
    run("bin/autotune-db report --output report.html", 0);
    EXPECT_CONTAINS(read_file("report.html", NULL), "TAILLESS");
    run("bin/autotune-db check", 0);
}

Test(command, a_changed_program_is_checked_again) {
    const char *line = "--knob K=slow,fast,other " CHECKED "-- sh train";
    write_trainer("[ $K = other ] && exit 3");
    tune_json(line);
    size_t runs = count_lines("runs");
    cr_expect_str_eq(json_text_at(tune_json(line), "source"), "cache");
    cr_expect_eq(count_lines("runs"), runs);

    write_trainer("[ $K = other ] && exit 4");
    cr_expect_str_eq(json_text_at(tune_json(line), "source"), "cache");
    cr_expect_gt(count_lines("runs"), runs);
    runs = count_lines("runs");
    tune_json(line);
    cr_expect_eq(count_lines("runs"), runs);

    write_trainer("[ $K = other ] && ms=1");
    cr_expect_str_eq(winning(tune_json(line), "K"), "other");
    write_trainer("[ $K = other ] && ms=1 && loss=$((loss + i * 20))");
    cr_expect_str_eq(winning(tune_json(line), "K"), "fast");
    EXPECT_CONTAINS(read_file("err", NULL), "no longer holds");
}

Test(command, an_edited_setting_that_lets_a_knob_gain_is_found) {
    const char *line = "--knob K=slow,fast --steps 8 " CHECKED "-- ./train --config run.json";
    write_trainer("read heeds < $2; [ $heeds = true ] || ms=8");
    write_file("run.json", "false\n", 6);
    cr_expect_str_eq(winning(tune_json(line), "K"), "slow");
    write_file("run.json", "true\n", 5);
    cr_expect_str_eq(winning(tune_json(line), "K"), "fast");
}

Test(command, a_progress_bars_repeats_are_not_steps) {
    write_trainer("printf '\\rerror=%d' $loss\n"
                  "[ $K = slow ] && printf '\\rerror=%d' $loss; echo");
    json_t *found = tune_json("--knob K=slow,fast " TIMED "--check 'error=([0-9]+)' -- ./train");
    cr_expect_str_eq(winning(found, "K"), "fast");
}

Test(command, a_slow_and_talkative_start_is_waited_for) {
    write_trainer("[ $run$i = 01 ] && { seq 200; sleep 3; seq 2; }");
    const char *said = tune("--budget 5 --knob K=slow,fast " CHECKED "-- ./train", 0).err;
    EXPECT_CONTAINS(said, "still waiting");
}

Test(command, a_candidate_may_compile_for_longer_than_a_step_may_hang) {
    write_trainer("[ $K$i = fast1 ] && [ ! -f compiled ] && : > compiled && sleep 2.5");
    cr_expect_str_eq(
        winning(tune_json("--budget 40 --knob K=slow,fast " CHECKED "-- ./train"), "K"), "fast");
}

Test(command, a_comma_that_is_decimal_in_one_time_makes_no_thousands_in_another) {
    write_trainer("[ $K = fast ] && ms=0,987 || ms=1,012");
    EXPECT_CONTAINS(tune("--knob K=slow,fast " CHECKED "-- ./train", 1).err, "LC_ALL=C");
}

Test(command, lines_of_one_run_are_not_independent_evidence) {
    /* Each run is level, and off by up to 30%. The candidate's first three are lucky. */
    write_trainer("ms=$((100 + run * run * 7 % 31)); [ $K = same ] && [ $run -lt 6 ] && ms=90");
    cr_expect_str_eq(winning(tune_json("--knob K=slow,same --steps 8 " CHECKED "-- ./train"), "K"),
                     "slow");
}

Test(command, drift_is_not_taken_for_a_gain) {
    write_trainer("ms=$((40000 / (run + 40)))");
    cr_expect_str_eq(winning(tune_json("--knob K=slow,same --steps 8 " CHECKED "-- ./train"), "K"),
                     "slow");
}

Test(command, a_long_warm_up_is_left_out_and_a_slow_step_that_recurs_is_not) {
    write_trainer("[ $K = fast ] && [ $i -lt 28 ] && ms=50\n"
                  "[ $K = uneven ] && ms=$((i % 4 ? 1 : 40))");
    json_t *found = tune_json("--knob K=slow,uneven,fast " CHECKED "-- ./train");
    cr_expect_str_eq(winning(found, "K"), "fast");
    cr_expect_float_eq(json_number_at(found, "best_ms"), 4, 1e-6);
}

Test(command, limits_follow_the_precision_that_a_knob_names) {
    write_trainer("[ $P = FP32 ] || { ms=4; loss=$((loss * 101 / 100)); }\n"
                  "[ $P = sloppy ] && ms=1; [ $P = FP16 ] && ms=2");
    json_t *found = tune_json("--knob P=FP32,sloppy,FP16,BF16 " CHECKED "-- ./train");
    cr_expect_str_eq(winning(found, "P"), "BF16");
    EXPECT_CONTAINS(json_text_at(found, "check_note"), "2.05%");
    expect_trial("P", "sloppy", "wrong", "value 1 is 90900");
    found = tune_json("--knob P=FP32,sloppy --rtol 0.02 " CHECKED "-- ./train");
    cr_expect_str_eq(winning(found, "P"), "sloppy");
}

Test(command, limits_follow_the_baselines_own_repeats) {
    write_trainer("loss=$((loss + loss * ((run * 37 + i * i * 11) % 21 - 10) / 1000))\n"
                  "[ $K = biased ] && ms=1 && loss=$((loss * 103 / 100))");
    cr_expect_str_eq(winning(tune_json("--knob K=slow,biased,fast " CHECKED "-- ./train"), "K"),
                     "fast");
    expect_trial("K", "biased", "wrong", "on average");
}

Test(command, nothing_wins_unchecked) {
    static const char *const cases[][3] = {
        {"", "", "there is no --check"},
        {"", "--check 'accuracy ([0-9]+)'", "matches no finite number"},
        {"[ $i = 1 ] && echo start 12345", "--check 'start ([0-9]+)'", "before the first update"},
        {"[ $i = 2 ] && echo start 12345", "--check 'start ([0-9]+)'", "before the first update"},
        {"loss=$((loss * (run % 3 + 1)))", "--check 'loss ([0-9]+)'", "fix its seed"},
        {"loss=2", "--check 'loss ([0-9]+)'", "more digits"}};
    char line[256];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_trainer(cases[i][0]);
        snprintf(line, sizeof line, "--knob K=slow,fast %s %s -- ./train", TIMED, cases[i][1]);
        json_t *found = tune_json(line);
        cr_expect(!strcmp(winning(found, "K"), "slow") && json_text_is(found, "check", "weak"));
        EXPECT_CONTAINS(json_text_at(found, "check_note"), cases[i][2]);
    }
    json_t *trusted = tune_json("--knob K=slow,fast --no-check " TIMED "-- ./train");
    cr_expect(!strcmp(winning(trusted, "K"), "fast") && json_text_is(trusted, "check", "off"));
}

Test(command, a_failure_costs_only_its_candidate) {
    write_trainer("case $K$i in segv3) echo 'bad tile' >&2; kill -SEGV $$;;\n"
                  "oom3) kill -KILL $$;; exit3) printf '\\033[31mno cuDNN \\377'; exit 7;;\n"
                  "nan1*) ms=1; loss=nan;; early3) exit 0;; zero*) ms=0.00;; esac");
    json_t *found = tune_json(
        "--knob B=good,bad --knob K=slow,segv,oom,exit,nan,early,zero,fast --build 'echo $B >> "
        "builds; [ $B = good ] || { echo no such option; exit 2; }' " CHECKED "-- ./train");
    cr_expect_str_eq(json_text_at(found, "command"), "B=good K=fast ./train");
    cr_expect_eq(count_of(read_file("builds", NULL), "bad"), 1);
    expect_trial("B", "bad", "failed", "the build ended with status 2; its last lines: no such");
    const json_t *trials = stored_trials(json_array_get(stored_entries(), 0));
    const char *all = keep_memory(json_dumps(trials, 0));
    EXPECT_CONTAINS(all, "signal 11 (Segmentation fault); its last lines: step 1: loss 90000");
    EXPECT_CONTAINS(all, "| bad tile");
    EXPECT_CONTAINS(all, "lack of memory");
    EXPECT_CONTAINS(all, "| no cuDNN ?");
    EXPECT_CONTAINS(all, "it printed 2 values, and the baseline 32");
    EXPECT_CONTAINS(all, "times are 0, negative or not finite");
    cr_expect_eq(json_integer_at(found, "rejected_trials"), 14);
}

#define HANG                                                                                       \
    "{ setsid sh -c 'echo $$ > daemon; exec sleep 900' & sleep 900 & "                             \
    "echo $$ $! > pids; wait; }"

static size_t count_survivors(void) {
    size_t count = 0;
    char *const files[] = {read_file("pids", NULL), read_file("daemon", NULL)};
    for (size_t i = 0; i < 2; i++)
        for (char *rest = files[i]; *rest > '\n';)
            count += kill((pid_t)strtol(rest, &rest, 10), 0) == 0 || errno != ESRCH;
    return count;
}

Test(command, a_hang_costs_only_its_candidate_and_leaves_no_process) {
    write_trainer("[ $K$i = hang2 ] && trap '' TERM && " HANG);
    json_t *found = tune_json("--knob K=slow,hang,fast --timeout 1 " CHECKED "-- ./train");
    cr_expect_str_eq(winning(found, "K"), "fast");
    expect_trial("K", "hang", "timeout", "it hung for 1 s (--timeout); its last lines: step 1");
    cr_expect_eq(count_survivors(), 0);
}

static pid_t start_hanging(void) {
    write_trainer("[ $K$i = hang2 ] && [ ! -s daemon ] && " HANG);
    write_file("daemon", "", 0);
    write_file("pids", "", 0);
    write_line("--knob K=slow,fast,hang --strategy exhaustive " CHECKED "-- ./train");
    pid_t tuner = start_program(SHELL, "out", "err");
    await_words("daemon", "\n");
    await_words("pids", "\n");
    return tuner;
}

Test(command, ctrl_c_leaves_no_process_and_the_next_run_goes_on) {
    pid_t tuner = start_hanging();
    kill(tuner, SIGINT);
    cr_expect_eq(await(tuner), -SIGINT);
    cr_expect_eq(count_survivors(), 0);
    EXPECT_CONTAINS(run(SHELL, 0).err, "going on from 1 earlier trials");
    cr_expect_eq(count_files(CACHE_FILE "-search-*"), 0);
}

Test(command, nor_does_sigkill) {
    pid_t tuner = start_hanging();
    kill(tuner, SIGKILL);
    cr_expect_eq(await(tuner), -SIGKILL);
    for (int naps = 0; naps < 6000 && count_survivors(); naps++)
        usleep(10000);
    cr_expect_eq(count_survivors(), 0);
}

Test(command, without_a_pattern_the_whole_run_is_timed_and_must_end_well) {
    write_script("train", "[ $K = slow ] && echo result 1.500000 || echo result 1.600000\n"
                          "[ $K != late ]");
    json_t *found = tune_json("--knob K=slow,wrong,late --check 'result ([0-9.]+)' -- ./train");
    cr_expect(json_number_at(found, "baseline_ms") > 0 && json_text_is(found, "timer", "host"));
    expect_trial("K", "wrong", "wrong", "value 1 is 1.6");
    expect_trial("K", "late", "failed", "status 1");
}

Test(command, units_and_rates) {
    write_trainer("[ $K = fast ] && rate=10,000 || rate=950; printf '%s tok/s\\r' $rate");
    json_t *found = tune_json("--knob K=slow,fast --no-check --unit us " TIMED "-- ./train");
    cr_expect_float_eq(json_number_at(found, "best_ms"), 0.004, 1e-9);
    found = tune_json("--knob K=slow,fast --no-check --rate --time '([0-9]+) tok' -- ./train");
    cr_expect_float_eq(json_number_at(found, "best_ms"), 0.1, 1e-9);
    EXPECT_CONTAINS(tune("--knob K=slow,fast --no-check --rate '([0-9]+) tok' -- ./train", 0).out,
                    "10000, from 950");
}

Test(command, rules_pins_and_modes) {
    write_trainer("ms=$((ms * 4 / N))");
#define SPACE "--knob K=slow,fast --knob N=1,2,4 " CHECKED
    setenv("AUTOTUNE_MODE", "record", 1);
    cr_expect_str_eq(json_text_at(tune_json(SPACE "-- ./train"), "source"), "baseline");
    cr_expect(access("runs", F_OK) != 0);
    EXPECT_CONTAINS(run("bin/autotune-db inspect --misses", 0).out, "./train");
    unsetenv("AUTOTUNE_MODE");
    json_t *found = tune_json(SPACE "--require \"K == 'slow' or N < 2\" --ban N=4 --pin K=slow "
                                    "--require 'N > 0' -- ./train");
    cr_expect_str_eq(json_text_at(found, "command"), "K=slow N=2 ./train");
    cr_expect_eq(count_of(read_file("runs", NULL), "fast"), 0);
    found = tune_json(SPACE "--require \"K == 'slow' or N < 4\" --pin K=fast -- ./train");
    cr_expect_str_eq(json_text_at(found, "command"), "K=fast N=2 ./train");
    setenv("AUTOTUNE_MODE", "retune", 1);
    cr_expect_str_eq(json_text_at(run_json(SHELL), "source"), "search");
    setenv("AUTOTUNE_MODE", "off", 1);
    cr_expect_str_eq(json_text_at(run_json(SHELL), "command"), "K=fast N=1 ./train");
}

Test(command, values_stay_text_and_the_printed_lines_can_be_pasted) {
    write_script("a=b", "printf '%%s|' \"$V\" \"$@\" > heard; [ \"$V\" = plain ] && ms=8 || ms=4\n"
                        "echo \"$ms ms\"; exit ${STATUS:-0}");
    setenv("VALUE", "$(touch hurt); it's `touch hurt` {V} \"*\"", 1);
    const char *line =
        "--knob \"V=plain,$VALUE\" --build 'printf %s \"$V\" > built' --no-check " TIMED
        "-- ./a=b x{V} '' '${V}'";
    json_t *found = tune_json(line);
    char expected[256];
    snprintf(expected, sizeof expected, "%s|x%s||${V}|", getenv("VALUE"), getenv("VALUE"));
    cr_assert(unlink("heard") == 0 && unlink("built") == 0);
    write_script("pasted", "%s\n%s\n", json_text_at(found, "build"),
                 json_text_at(found, "command"));
    run("/bin/sh pasted", 0);
    cr_expect_str_eq(read_file("heard", NULL), expected);
    cr_expect_str_eq(read_file("built", NULL), getenv("VALUE"));

    char executed[256];
    snprintf(executed, sizeof executed, "--exec %s", line);
    setenv("STATUS", "9", 1);
    const char *out = tune(executed, 9).out;
    EXPECT_CONTAINS(out, json_text_at(found, "command"));
    EXPECT_CONTAINS(out, "\n4 ms\n");
    cr_expect(access("hurt", F_OK) != 0);
}

Test(command, a_build_that_names_no_knob_uses_all_that_are_not_arguments) {
    write_script("build", "echo $B > built; echo $B >> builds");
    write_trainer("read b < built; [ $b = quick ] && ms=2; ms=$((ms / $1))");
    json_t *found =
        tune_json("--knob B=plain,quick --knob N=1,2 --build ./build " CHECKED "-- ./train {N}");
    cr_expect_str_eq(json_text_at(found, "build"), "B=quick N=1 GNUMAKEFLAGS=-B sh -c ./build");
    cr_expect_str_eq(json_text_at(found, "command"), "B=quick N=2 ./train 2");
    cr_expect_eq(count_of(read_file("builds", NULL), "quick\nquick"), 0);
}

Test(command, make_builds_again_although_no_file_has_changed) {
    static const char rules[] = "train:\n\techo 'echo $(MS) ms' > train; chmod +x train\n";
    write_file("Makefile", rules, strlen(rules));
    write_script("train", "echo 1 ms");
    write_script("build", "make train");
    json_t *found = tune_json("--knob MS=8,2,4 --build ./build --no-check " TIMED "-- ./train");
    cr_expect_float_eq(json_number_at(found, "speedup"), 4, 1e-6);
    cr_expect_str_eq(json_text_at(found, "build"), "MS=2 GNUMAKEFLAGS=-B sh -c ./build");
    cr_expect_str_eq(read_file("train", NULL), "echo 2 ms\n");
}

Test(command, a_second_process_waits_for_the_first_ones_answer) {
    write_trainer("");
    write_line("--knob K=slow,fast " CHECKED "-- ./train");
    pid_t first = start_program(SHELL, "first", "first.err");
    const char *out = run(SHELL, 0).out;
    cr_expect_eq(await(first), 0);
    cr_expect_eq(count_of(out, "search:") + count_of(read_file("first", NULL), "search:"), 1);
}

Test(command, it_has_no_pager_and_its_keeper_is_not_named_like_us) {
    write_script("train", "echo $PAGER $GIT_PAGER $(cat /proc/$PPID/comm) > heard; echo 5 ms");
    setenv("PAGER", "less", 1);
    tune("--knob K=1,2 --no-check " TIMED "-- ./train", 0);
    cr_expect_str_eq(read_file("heard", NULL), "cat cat keeper\n");
}

Test(command, the_command_gets_all_the_cores_that_we_were_given) {
    const char *given = run("/bin/grep Cpus_allowed_list /proc/self/status", 0).out;
    setenv("OMP_PROC_BIND", "true", 1);
    EXPECT_CONTAINS(tune("--knob K=1 --exec -- grep Cpus_allowed_list /proc/self/status", 0).out,
                    given);
}

Test(command, bad_input_is_named) {
    static const struct {
        const char *options, *words;
        int status;
    } cases[] = {
        {"-- ./train", "needs a --knob", 2},
        {"--knob K -- ./train", "NAME=VALUES", 2},
        {"--knob K=1 ./train", "put -- before", 2},
        {"--knob K=1 --time '(' -- ./train", "pattern '('", 2},
        {"--knob K=1 --check '(\\d+)' -- ./train", "write [0-9]", 2},
        {"--knob K=1 --time x --unit h -- ./train", "--unit takes", 2},
        {"--knob K=1 --time x --rate y -- ./train", "give one", 2},
        {"--knob K=1 --rate -- ./train", "need a pattern", 2},
        {"--knob K=1,1 -- ./train", "duplicate value", 1},
        {"--knob my-knob=1 -- ./train", "becomes a variable", 1},
        {"--knob K=1 --build 'make {K}' -- ./train", "write \"$K\"", 1},
        {"--knob K=1 --require 'J > 1' -- ./train", "'J'", 1},
        {"--knob K=1 -- ./none {J}", "{J} names no knob", 1},
        {"--knob K=1 -- ./none", "cannot run ./none: No such file", 1},
        {"--knob K=1 --build 'echo oh; false' -- true", "the baseline failed: the build", 1},
        {"--knob K=1 --time 'took (.*)' -- echo 5 ms", "no line matches 'took (.*)'", 1},
        {"--knob K=1 --budget 0.05 -- sleep 900", "before the baseline's first run", 1},
        {"--knob K=1 --memory-limit 1K --no-check " TIMED "-- echo 5 ms", "nothing fits", 1}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        EXPECT_CONTAINS(tune(cases[i].options, cases[i].status).err, cases[i].words);
}
