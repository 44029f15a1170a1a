/* One cache, many processes, and kills at any point. */
#include "base/random.h"
#include "tests/support/programs.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

TestSuite(sharing, SANDBOXED);

enum { PROCESSES = 32 };

/* Returns how many searched. */
static size_t run_together(int keys) {
    pid_t children[PROCESSES];
    char line[64];
    char out[16];
    size_t searches = 0;
    for (int i = 0; i < PROCESSES; i++) {
        snprintf(line, sizeof line, "tests/victim nap=100 first=%d", i % keys);
        snprintf(out, sizeof out, "out%d", i);
        children[i] = start_program(line, out, "err");
    }
    for (int i = 0; i < PROCESSES; i++) {
        snprintf(out, sizeof out, "out%d", i);
        cr_expect_eq(await(children[i]), 0);
        EXPECT_CONTAINS(read_file(out, NULL), "a=5 {");
        searches += count_of(read_file(out, NULL), "\"source\": \"search\"");
    }
    cr_expect_eq(json_array_size(stored_entries()), keys);
    cr_expect_eq(count_files(CACHE_FILE "*"), 1);
    run("bin/autotune-db check", 0);
    return searches;
}

Test(sharing, processes_that_start_on_a_missing_file_each_store_their_entry) {
    cr_expect_eq(run_together(PROCESSES), PROCESSES);
}

Test(sharing, those_with_one_key_search_once) {
    cr_expect_eq(run_together(2), 2);
}

static pid_t start_a_slow_search(void) {
    pid_t holder = start_program("tests/victim fault=hang at=3", "held", "held-err");
    await_words("held", "hanging");
    return holder;
}

Test(sharing, a_waiter_goes_on_from_a_peer_that_dies) {
    pid_t holder = start_a_slow_search();
    pid_t waiter = start_program("tests/victim x=", "out", "err");
    usleep(300000);
    kill(holder, SIGKILL);
    await(holder);
    cr_expect_eq(await(waiter), 0);
    EXPECT_CONTAINS(read_file("out", NULL), "a=5 {");
    json_t *trials = stored_trials(json_array_get(stored_entries(), 0));
    cr_expect(json_is_true(json_object_get(trial_with(trials, "a", "1"), "inherited")));
}

Test(sharing, a_peer_that_is_stopped_is_not_waited_for_and_a_busy_one_only_for_the_budget) {
    pid_t holder = start_a_slow_search();
    setenv("AUTOTUNE_BUDGET", "1", 1);
    EXPECT_CONTAINS(run("tests/victim x=", 0).out, "a=0 {\"id\": null, \"source\": \"baseline\"");
    kill(holder, SIGSTOP);
    EXPECT_CONTAINS(run("tests/victim x=", 0).out, "\"source\": \"search\"");
    kill(holder, SIGKILL);
    await(holder);
}

Test(sharing, a_file_in_the_way_of_a_claim_is_left_alone) {
    char path[96];
    run("tests/victim x=", 0);
    snprintf(path, sizeof path, CACHE_FILE "-search-%s",
             json_text_at(json_array_get(stored_entries(), 0), "key"));
    write_file(path, "mine", 4);
    setenv("AUTOTUNE_MODE", "retune", 1);
    EXPECT_CONTAINS(run("tests/victim x=", 0).out, "\"source\": \"search\"");
    cr_expect_str_eq(read_file(path, NULL), "mine");
}

Test(sharing, a_thousand_random_kills_lose_no_stored_entry) {
    random_stream random = {1};
    size_t stored = 5; /* the signatures below this have been answered */
    setenv("AUTOTUNE_BUDGET", "1", 1);
    run("tests/victim count=5", 0);
    for (int kills = 0; kills < 1000; kills++) {
        char line[64];
        snprintf(line, sizeof line, "tests/victim count=99 first=%zu", stored);
        unlink("starts");
        pid_t child = start_program(line, "out", "err");
        while (access("starts", F_OK) != 0)
            usleep(200);
        usleep((useconds_t)random_below(&random, 30000));
        kill(child, SIGKILL);
        await(child);
        const char *out = read_file("out", NULL);
        cr_assert_null(strstr(out, "\"id\": null"), "%s", out);
        stored += count_of(out, "}\n");
    }
    char line[64];
    snprintf(line, sizeof line, "tests/victim count=%zu", stored);
    setenv("AUTOTUNE_MODE", "cache-only", 1);
    cr_expect_eq(count_of(run(line, 0).out, "\"source\": \"cache\""), stored);
    cr_log_info("%zu entries were stored between the kills", stored);
    run("bin/autotune-db check", 0);
}
