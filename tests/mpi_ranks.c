/* Several ranks under mpirun, on loopback. The trainer aborts if they ever step out of lockstep. */
#include "base/array.h"
#include "tests/support/programs.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void enter(void) {
    static const char *const settings[][2] = {{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                                              {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                                              {"OMPI_MCA_pml", "ob1"},
                                              {"OMPI_MCA_btl", "self,tcp"},
                                              {"OMPI_MCA_btl_tcp_if_include", "lo"},
                                              {"OMPI_MCA_oob_tcp_if_include", "lo"},
                                              {"OMPI_MCA_mpi_yield_when_idle", "1"},
                                              {"ASAN_OPTIONS", "detect_leaks=0:handle_segv=0"},
                                              {"AUTOTUNE_BUDGET", "12"}};
    sandbox_enter();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        setenv(settings[i][0], settings[i][1], 1);
}

TestSuite(ranks, .init = enter, .fini = sandbox_leave);

static const char *job(const char *prefix, size_t ranks, const char *program) {
    char *line = NULL;
    cr_assert_gt(asprintf(&line,
                          "%s" MPIRUN " --oversubscribe --timeout 300 -n %zu " BUILD_DIR "/%s",
                          prefix, ranks, program),
                 0);
    return keep_memory(line);
}

static void expect_all_say(size_t ranks, const char *arguments, const char *words) {
    char program[128];
    snprintf(program, sizeof program, "tests/mpi_victim %s", arguments);
    const char *out = run(job("", ranks, program), 0).out;
    cr_expect_eq(count_of(out, words), ranks, "%s: %s", arguments, out);
}

static const char *last_reason(const char *a) {
    json_t *entries = stored_entries();
    json_t *trials = stored_trials(json_array_get(entries, json_array_size(entries) - 1));
    return json_text_at(trial_with(trials, "a", a), "reason");
}

Test(ranks, all_search_the_parts_in_the_same_rounds) {
    expect_all_say(2, "parts=1", "a=5 {");
}

Test(ranks, the_slowest_rank_counts_and_one_ranks_rejection_is_everyones) {
    for (size_t ranks = 2; ranks <= 4; ranks += 2) {
        expect_all_say(ranks, "first=1 rank=1 fault=slow at=5", "a=4 {\"id\": ");
        expect_all_say(ranks, "first=2 rank=1 fault=wrong at=45", "a=3 {");
        EXPECT_CONTAINS(last_reason("5"), "rank 1: step 1: output 'gradients'");
    }
    expect_all_say(4, "first=3 rank=3 fault=refuse at=5", "a=4 {");
    cr_expect_str_eq(last_reason("5"), "rank 3: apply returned 1");
    expect_all_say(2, "first=4 rank=0 fault=fail at=5", "a=4 {");
    cr_expect_eq(json_array_size(stored_entries()), 6,
                 "one each, and the rank count is in the key");
    cr_expect_eq(count_files(CACHE_FILE "*"), 1);
}

Test(ranks, all_take_the_answer_that_only_one_has) {
    expect_all_say(4, "shift=0 fault=slow at=45", "a=3 {\"id\": 1, \"source\": \"search\"");
    expect_all_say(4, "shift=2", "a=3 {\"id\": 1, \"source\": \"cache\"");
    run_sql("cache0.db", "UPDATE executables SET executable = random()");
    expect_all_say(4, "shift=2 rank=1 fault=wrong at=3", "a=5 {\"id\": 1, \"source\": \"search\"");
}

Test(ranks, an_error_on_one_is_an_error_on_all_and_no_deadlock) {
    expect_all_say(4, "rank=2 fault=null at=3", "a=0 rank 2: state 'weights'");
    expect_all_say(2, "rank=1 fault=null at=0", "rank 1: state 'weights'");
    expect_all_say(2, "rank=1 fault=fail at=0",
                   "the baseline failed: step 1: rank 1: step returned");
    expect_all_say(2, "rank=1 fault=space at=0", "the ranks differ in their spaces");
    expect_all_say(2, "rank=1 fault=cancel at=2", "cancelled the search");
}

Test(ranks, a_crash_on_one_is_noted_so_that_a_rerun_converges) {
    static const char program[] = "tests/mpi_victim rank=1 fault=segv at=5 supervise=1";
    cr_expect_neq(await(start_program(job("", 2, program), "out", "err")), 0);
    cr_expect_eq(count_of(run(job("", 2, program), 0).out, "a=4 {"), 2);
    cr_expect_str_eq(last_reason("5"), "it crashed with SIGSEGV");
    cr_expect_eq(count_files(CACHE_FILE "*"), 1);
}

Test(ranks, a_supervisor_around_mpirun_ends_a_hang) {
    setenv("AUTOTUNE_TRIAL_TIMEOUT", "5", 1);
    const char *line = job("bin/autotune run -- ", 2, "tests/mpi_victim rank=1 fault=hang at=5");
    cr_expect_eq(count_of(run(line, 0).out, "a=4 {"), 2);
}

Test(ranks, the_example_tunes_its_buckets_and_keeps_its_replicas_equal) {
    setenv("AUTOTUNE_BUDGET", "1", 1);
    for (size_t ranks = 2; ranks <= 4; ranks += 2) {
        outcome first = run(job("", ranks, "examples/data_parallel 30"), 0);
        for (int runs = 1; runs < 3 && strstr(first.out, "\"undecided\""); runs++)
            first = run(job("", ranks, "examples/data_parallel 30"), 0);
        outcome second = run(job("", ranks, "examples/data_parallel 30"), 0);
        EXPECT_CONTAINS(first.out, "\"source\": \"search\"");
        EXPECT_CONTAINS(second.out, "\"source\": \"cache\"");
        EXPECT_CONTAINS(first.out, "the replicas agree");
        cr_expect_str_eq(strchr(first.out, '\n'), strchr(second.out, '\n'));
    }
}

/* The weight is the first rank's, after 150 right steps. */
Test(ranks, a_live_run_keeps_one_update_on_each_whatever_befalls_one) {
    static const char *const cases[][2] = {{"first=1 fault=slow at=5", "a=4 {"},
                                           {"first=2 fault=wrong at=5 from=60", "a=4 {"},
                                           {"first=3 fault=fail at=5 from=100", "a=4 {"},
                                           {"first=4 fault=null at=3", "a=0 rank 1: state"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char program[128];
        snprintf(program, sizeof program, "tests/mpi_victim live=%d rank=1 %s", i == 1 ? 500 : 150,
                 cases[i][0]);
        const char *out = run(job("", 2, program), 0).out;
        cr_expect_eq(count_of(out, cases[i][1]), 2, "%s", out);
        if (i == 0 || i == 2)
            EXPECT_CONTAINS(out, "weight=-1.9464 ");
    }
}
