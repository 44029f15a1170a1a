/* Candidates that end the process, with a supervisor and without. */
#include "base/array.h"
#include "base/text.h"
#include "tests/support/programs.h"
#include "tests/support/toy.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void enter(void) {
    sandbox_enter();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    setenv("ASAN_OPTIONS", "handle_segv=0:handle_abort=0", 1); /* these crashes are meant */
}

TestSuite(deaths, .init = enter, .fini = sandbox_leave);

#define VICTIM "tests/victim "
#define UNDER_RUN "bin/autotune run -- " BUILD_DIR "/"

/* Since the last call. */
static size_t starts(void) {
    size_t count = strlen(read_file("starts", NULL));
    unlink("starts");
    return count;
}

static const json_t *trial_of(const char *a) {
    json_t *entries = stored_entries();
    cr_assert_eq(json_array_size(entries), 1, "unfinished searches are cleared away");
    return trial_with(stored_trials(json_array_get(entries, 0)), "a", a);
}

static void expect_trial(const char *a, const char *status, const char *words) {
    cr_expect_str_eq(json_text_at(trial_of(a), "status"), status, "a=%s: %s", a,
                     json_text_at(trial_of(a), "status"));
    EXPECT_CONTAINS(json_text_at(trial_of(a), "reason"), words);
}

static const struct {
    const char *fault, *status, *reason;
    int exit_status;
} deaths[] = {{"segv", "crashed", "it crashed with SIGSEGV", -SIGSEGV},
              {"worker", "crashed", "SIGSEGV", -SIGSEGV},
              {"overflow", "crashed", "SIGSEGV", -SIGSEGV},
              {"abort", "crashed", "SIGABRT", -SIGABRT},
              {"exit", "crashed", "it called exit()", 0},
              {"segv after=30", "crashed", "SIGSEGV", -SIGSEGV},
              /* Only a supervisor sees the first of these, or ends the second. */
              {"_exit", "crashed", "ended the process with status 7"},
              {"hang", "timeout", "hung past the trial time-out"}};

static const char *line_for(const char *start, size_t death) {
    char *line = NULL;
    cr_assert_gt(asprintf(&line, "%s at=5 fault=%s", start, deaths[death].fault), 0);
    setenv("AUTOTUNE_TRIAL_TIMEOUT", death + 1 == COUNT_OF(deaths) ? "2" : "300", 1);
    unlink(CACHE_FILE);
    return keep_memory(line);
}

Test(deaths, one_among_the_parts_costs_one_restart_and_no_trial) {
    const char *out = run(UNDER_RUN VICTIM "parts=1 in_parts=abort", 0).out;
    EXPECT_CONTAINS(out, "a=5 {");
    EXPECT_CONTAINS(out, "\"rejected_trials\": 0");
    cr_expect_eq(starts(), 2);
}

Test(deaths, under_a_supervisor_each_costs_one_restart) {
    for (size_t i = 0; i < COUNT_OF(deaths); i++) {
        const char *out =
            run(line_for(i % 2 ? VICTIM "supervise=1" : UNDER_RUN VICTIM "x=", i), 0).out;
        EXPECT_CONTAINS(out, "a=4 {");
        cr_expect_eq(starts(), 2, "%s", deaths[i].fault);
        expect_trial("5", deaths[i].status, deaths[i].reason);
        cr_expect(json_is_true(json_object_get(trial_of("1"), "inherited")), "it resumes");
        cr_expect_eq(count_files(CACHE_FILE "*"), 1);
    }
}

Test(deaths, without_one_a_rerun_converges_the_same_way) {
    for (size_t i = 0; i + 2 < COUNT_OF(deaths); i++) {
        const char *line = line_for(VICTIM "x=", i);
        cr_expect_str_empty(run(line, deaths[i].exit_status).out);
        EXPECT_CONTAINS(run(line, 0).out, "a=4 {");
        expect_trial("5", deaths[i].status, deaths[i].reason);
    }
}

Test(deaths, a_hang_is_noted_as_it_happens) {
    const char *line = line_for(VICTIM "x=", COUNT_OF(deaths) - 1);
    setenv("AUTOTUNE_LOG", "info", 1);
    pid_t child = start_program(line, "out", "err");
    await_words("err", "end this job and run it again");
    kill(child, SIGKILL);
    await(child);
    EXPECT_CONTAINS(run(line, 0).out, "a=4 {");
    expect_trial("5", "timeout", "hung");
}

Test(deaths, the_supervisor_needs_no_cache) {
    setenv("AUTOTUNE_DB", "/dev/null/cache.db", 1);
    EXPECT_CONTAINS(run(VICTIM "supervise=1 fault=segv at=245", 0).out, "a=3 {\"id\": null");
    cr_expect_eq(starts(), 4);
}

Test(deaths, an_unexplained_one_is_tried_again_last) {
    run(VICTIM "fault=kill at=1", -SIGKILL);
    run(VICTIM "fault=preempt at=1", SIGTERM);
    cr_expect_eq(json_array_size(stored_trials(json_array_get(stored_entries(), 1))), 6,
                 "every other trial came first");
    EXPECT_CONTAINS(run(VICTIM "x=", 0).out, "a=5 {");
    cr_expect_gt(json_number_at(trial_of("1"), "step_ms"), 0);
}

Test(deaths, three_unexplained_ones_skip_it_for_this_search_only) {
    EXPECT_CONTAINS(run(VICTIM "supervise=1 fault=kill at=5", 0).out, "a=4 {");
    cr_expect_eq(starts(), 4);
    expect_trial("5", "skipped", "died 3 times");
    setenv("AUTOTUNE_MODE", "retune", 1);
    EXPECT_CONTAINS(run(VICTIM "x=", 0).out, "a=5 {");
}

Test(deaths, an_unexplained_one_never_counts_against_the_baseline_or_a_checked_candidate) {
    for (int i = 0; i < 4; i++) {
        run(VICTIM "fault=kill at=0", -SIGKILL);
        run(VICTIM "fault=kill at=5 after=5", -SIGKILL);
    }
    EXPECT_CONTAINS(run(VICTIM "x=", 0).out, "a=5 {");
}

Test(deaths, only_a_death_inside_a_trial_is_restarted) {
    run(VICTIM "supervise=1 fault=segv at=0", -SIGSEGV);
    run(VICTIM "supervise=1 end=abort", -SIGABRT);
    run(UNDER_RUN VICTIM "end=_exit", 7);
    cr_expect_eq(starts(), 3);
    EXPECT_CONTAINS(run("bin/autotune run -- ./nothing", 1).err, "cannot run ./nothing: No such");
    EXPECT_CONTAINS(run("bin/autotune run true", 2).err, "put -- before");
}

Test(deaths, restarts_are_bounded_and_the_job_still_runs) {
    setenv("AUTOTUNE_LOG", "info", 1);
    outcome result = run(VICTIM "supervise=1 fault=segv at=12345 wide=1 count=3", 0);
    cr_expect_eq(starts(), 41);
    cr_expect_eq(count_of(result.err, "restarting after the trial of a="), 40);
    EXPECT_CONTAINS(result.out, "\"source\": \"baseline\", \"signature\": \"victim 2\"");
}

static void expect_gone(const char *hanging) {
    char path[64];
    char line[256] = "";
    snprintf(path, sizeof path, "/proc/%ld/stat", strtol(hanging + strlen("hanging"), NULL, 10));
    for (int naps = 0; naps < 3000; naps++, usleep(10000))
        if (!text_read_line(path, line, sizeof line) || strstr(line, ") Z"))
            return;
    cr_expect_fail("an orphan is left: %s", line);
}

Test(deaths, signals_are_passed_on_and_no_orphan_is_left) {
    static const char script[] = BUILD_DIR "/" VICTIM "fault=hang at=5; echo never";
    const struct {
        const char *line;
        int signal;
    } cases[] = {{VICTIM "supervise=1 fault=hang at=5", SIGTERM},
                 {VICTIM "supervise=1 end=hang first=1", SIGUSR1},
                 {VICTIM "supervise=1 end=hang first=2", SIGKILL},
                 {"bin/autotune run -- sh script", SIGTERM}};
    write_file("script", script, strlen(script));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        pid_t supervisor = start_program(cases[i].line, "out", "err");
        const char *hanging = await_words("out", "hanging");
        kill(supervisor, cases[i].signal);
        cr_expect_eq(await(supervisor), -cases[i].signal);
        expect_gone(hanging);
        cr_expect_eq(starts(), 1);
    }
}

Test(deaths, a_hang_behind_a_script_is_ended_too) {
    static const char script[] = BUILD_DIR "/" VICTIM "fault=hang at=5; exit 3";
    write_file("script", script, strlen(script));
    setenv("AUTOTUNE_TRIAL_TIMEOUT", "2", 1);
    const char *out = run("bin/autotune run -- sh script", 3).out;
    EXPECT_CONTAINS(out, "a=4 {");
    expect_gone(out);
}

Test(deaths, a_cached_winner_that_crashes_a_rebuilt_trainer_is_replaced) {
    run(VICTIM "x=", 0);
    run_sql(CACHE_FILE, "UPDATE executables SET executable = 'older'");
    EXPECT_CONTAINS(run(VICTIM "supervise=1 fault=segv at=5", 0).out, "a=4 {");
    cr_expect_eq(starts(), 1 + 2);
}

static volatile sig_atomic_t handled;

static void handle(int number) {
    handled = number;
}

static int raise_in_five(toy *self) {
    return self->a == 5 ? raise(SIGFPE) : 0;
}

Test(deaths, the_trainers_own_handlers_still_run_and_none_of_ours_stays) {
    struct sigaction before;
    struct sigaction after;
    toy *t = toy_start("0,5");
    t->on_step = raise_in_five;
    sigaction(SIGSEGV, NULL, &before);
    sigaction(SIGFPE, &(struct sigaction){.sa_handler = handle}, NULL);
    toy_search(t);
    cr_expect(handled == SIGFPE && t->a == 5);
    cr_expect(sigaction(SIGFPE, NULL, &after) == 0 && after.sa_handler == handle);
    cr_expect(sigaction(SIGSEGV, NULL, &after) == 0 && after.sa_handler == before.sa_handler);
}

Test(deaths, ctrl_c_ends_our_commands_and_keeps_the_trials) {
    static const char line[] = "bin/autotune search mlp --batch 1 --threads 1 --budget 600 "
                               "--ban compile=max-autotune --json";
    setenv("AUTOTUNE_LOG", "debug", 1);
    pid_t supervisor = start_program(line, "out", "err");
    await_words("err", "trial 3:");
    kill(supervisor, SIGINT);
    cr_expect_eq(await(supervisor), -SIGINT);
    cr_expect_str_empty(read_file("out", NULL));
    const json_t *entry = json_array_get(stored_entries(), 0);
    cr_expect_str_eq(json_text_at(entry, "state"), "searching");
    cr_expect_geq(json_array_size(stored_trials(entry)), 3);
    supervisor = start_program(line, "out", "err");
    await_words("err", "going on from");
    kill(supervisor, SIGINT);
    await(supervisor);
}

Test(deaths, a_thousand_shapes_do_not_cause_a_thousand_searches) {
    unsetenv("AUTOTUNE_TOTAL_BUDGET");
    setenv("AUTOTUNE_BUDGET", "2", 1);
    const char *out = run(VICTIM "count=1000", 0).out;
    size_t searches = count_of(out, "\"source\": \"search\"");
    double seconds = 0;
    json_t *entries = stored_entries();
    for (size_t i = 0; i < json_array_size(entries); i++)
        seconds += json_number_at(json_array_get(entries, i), "search_s");
    cr_expect(seconds > 18 && seconds < 20.1, "%g s", seconds);
    cr_expect_eq(count_of(out, "\"source\": \"baseline\""), 1000 - searches);
    cr_expect_eq(json_array_size(run_json("bin/autotune-db inspect --misses --json")),
                 1000 - searches);

    setenv("AUTOTUNE_BUDGET", "6000", 1); /* each is then over in a moment, and still counts */
    cr_expect_eq(count_of(run(VICTIM "first=1000 count=120", 0).out, "\"source\": \"search\""),
                 100);
    setenv("AUTOTUNE_TOTAL_BUDGET", "0.3", 1);
    out = run(VICTIM "first=2000 count=9", 0).out;
    seconds = 0;
    for (const char *at = out; (at = strstr(at, "\"search_s\": ")); at++)
        seconds += strtod(strchr(at, ':') + 1, NULL);
    cr_expect(seconds > 0.26 && seconds < 0.31, "%g s", seconds);
}

/* The weight is that of 150 right steps. */
Test(deaths, in_a_live_run_each_costs_one_restart_and_a_winners_is_remembered) {
    static const char *const faults[] = {"segv", "segv after=80", "exit after=80", "hang after=80"};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        char line[128];
        snprintf(line, sizeof line, VICTIM "supervise=1 live=150 at=5 fault=%s", faults[i]);
        setenv("AUTOTUNE_TRIAL_TIMEOUT", i == 3 ? "1" : "300", 1);
        unlink(CACHE_FILE);
        EXPECT_CONTAINS(run(line, 0).out, "weight=-1.9464 a=4 {");
        cr_expect_eq(starts(), 2, "%s", faults[i]);
        expect_trial("5", i == 3 ? "timeout" : "crashed", "it ");
        EXPECT_CONTAINS(run(line, 0).out, "weight=-1.9464 a=4 {");
        cr_expect_eq(starts(), 1, "%s", faults[i]);
    }
}

Test(deaths, one_between_the_calls_of_a_live_run_is_not_the_winners) {
    run(VICTIM "live=150 between=segv after=140", -SIGSEGV);
    EXPECT_CONTAINS(run(VICTIM "live=5", 0).out, "a=5 {");
}
