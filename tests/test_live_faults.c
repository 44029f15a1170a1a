/* Whatever goes wrong in a live run, each call keeps one right update. */
#include "tests/support/live_runs.h"

#include "device/cpu.h"
#include "tests/support/fake_clock.h"
#include "tests/support/programs.h"

#include <criterion/redirect.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(live_faults, SANDBOXED);

static trainee *buggy(trainee_bug bug, int64_t from) {
    trainee *job = live_trainee(2);
    job->bug = bug;
    job->bug_from = from;
    return job;
}

static double runner_up(trainee *job) {
    return job->switches == 2 ? 0.7 : 1;
}

Test(live_faults, a_wrong_fast_configuration_leaves_no_trace_and_the_right_one_wins) {
    static const trainee_bug bugs[] = {BUG_FLIPPED_GRADIENT, BUG_STALE_INPUT, BUG_DROPPED_DECAY,
                                       BUG_FROZEN_COUNTER, BUG_FAILS};
    for (size_t i = 0; i < 2 * sizeof bugs / sizeof *bugs; i++) {
        unlink(CACHE_FILE);
        trainee *job = buggy(bugs[i / 2], 0);
        job->slowness = i % 2 ? runner_up : NULL;
        json_t *result = live_run(job, 500);
        cr_expect(trainee_matches_twin(job), "bug %d", job->bug);
        cr_expect_eq(switches_of(result), i % 2 ? 2 : 0, "bug %d", job->bug);
        cr_expect(
            json_text_is(stored_row(FAST), "status", job->bug == BUG_FAILS ? "failed" : "wrong"));
    }
}

/* Trains until the winner is dropped. The twin follows its wrong steps, to see the next ones. */
static json_t *train_until_dropped(trainee *job, autotune_live *live) {
    live_train(job, live, (int)(job->bug_from - 1 - job->batch));
    cr_assert_eq(switches_of(live_result(live)), FAST);
    for (int i = 0; i < 400; i++) {
        job->twin = job->state;
        live_train(job, live, 1);
        if (job->switches == 0 && switches_of(live_result(live)) == 0)
            break;
    }
    cr_expect(trainee_matches_twin(job), "the baseline's update is kept");
    return live_result(live);
}

Test(live_faults, a_winner_that_goes_wrong_later_is_dropped_and_stays_out) {
    static const struct {
        trainee_bug bug;
        const char *buffer;
    } cases[] = {{BUG_FLIPPED_GRADIENT, "'gradient'"},
                 {BUG_STALE_INPUT, "'gradient'"},
                 {BUG_DROPPED_DECAY, "'weights'"},
                 {BUG_FROZEN_COUNTER, "'updates'"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char words[64];
        unlink(CACHE_FILE);
        trainee *job = buggy(cases[i].bug, 500);
        job->slowness = runner_up;
        autotune_live *live = live_begin(job);
        const char *reason = json_text_at(last_switch(train_until_dropped(job, live)), "reason");
        EXPECT_CONTAINS(reason, cases[i].buffer);
        snprintf(words, sizeof words, "at step %d of training", (int)job->batch);
        EXPECT_CONTAINS(reason, words);
        snprintf(words, sizeof words, " to %d went unaudited", (int)job->batch - 1);
        EXPECT_CONTAINS(reason, words);
        cr_expect(json_text_is(stored_row(FAST), "status", "wrong"), "the cache hears at once");
        live_train(job, live, 100);
        cr_expect_eq(switches_of(live_end(live)), 2);
        cr_expect(trainee_matches_twin(job));
    }
}

static int never_fast(trainee *job) {
    cr_assert_neq(job->switches, FAST);
    return 0;
}

Test(live_faults, no_later_run_or_search_tries_a_dropped_winner_under_the_same_code) {
    trainee *job = buggy(BUG_FLIPPED_GRADIENT, 100);
    autotune_live *live = live_begin(job);
    train_until_dropped(job, live);
    live_end(live);
    for (int run = 0; run < 3; run++) {
        job = live_trainee(2);
        job->on_apply = never_fast;
        run_sql(CACHE_FILE,
                "UPDATE OR REPLACE executables SET executable = substr(executable, 1, 16)");
        if (run == 0)
            live_run(job, 100);
        else
            EXPECT_OK(autotune_search(&job->work, &job->options, NULL));
    }
    run_sql(CACHE_FILE, "UPDATE OR REPLACE executables SET executable = 'other code'");
    cr_expect_eq(switches_of(live_run(live_trainee(2), 200)), FAST, "it may have been mended");
}

Test(live_faults, the_user_is_told, .init = cr_redirect_stderr) {
    char text[4096] = "";
    setenv("AUTOTUNE_LOG", "info", 1);
    trainee *job = buggy(BUG_FLIPPED_GRADIENT, 100);
    job->options.quiet = 1;
    live_run(job, 400);
    fclose(stderr);
    cr_assert_gt(fread(text, 1, sizeof text - 1, cr_get_redirected_stderr()), 0);
    EXPECT_CONTAINS(text, "warning: trainee: the winner (fused=1 tiled=0 packed=1) is dropped");
    EXPECT_CONTAINS(text, "went unaudited");
}

Test(live_faults, a_cached_winner_trains_under_other_code_or_words_only_once_it_is_checked) {
    static const char *const changes[] = {"'other code'", "substr(executable, 1, 16) || 'words'"};
    static const trainee_bug bugs[] = {BUG_NONE, BUG_FLIPPED_GRADIENT, BUG_STALE_INPUT};
    for (size_t i = 0; i < 6; i++) {
        char sql[128];
        unlink(CACHE_FILE);
        live_run(live_trainee(2), 100);
        snprintf(sql, sizeof sql, "UPDATE executables SET executable = %s", changes[i % 2]);
        run_sql(CACHE_FILE, sql);
        trainee *job = buggy(bugs[i / 2], 0);
        cr_expect_eq(switches_of(live_run(job, 100)), job->bug ? 0 : FAST, "case %zu", i);
        cr_expect(trainee_matches_twin(job), "case %zu", i);
        job = buggy(bugs[i / 2], 0);
        live_run(job, 1);
        cr_expect(job->steps == 1 && job->switches == (job->bug ? 0 : FAST), "case %zu", i);
    }
}

static int64_t slow_from;
static double slowdown;

static double winner_slows(trainee *job) {
    return job->switches == FAST && job->batch >= slow_from ? slowdown : runner_up(job);
}

static double machine_slows(trainee *job) {
    return job->batch >= slow_from ? slowdown : 1;
}

Test(live_faults, a_winner_that_has_become_slower_is_raced_again) {
    static const double slowdowns[] = {1.6, 3};
    for (size_t i = 0; i < 4; i++) {
        unlink(CACHE_FILE);
        trainee *job = live_trainee(2);
        slow_from = 400;
        slowdown = slowdowns[i % 2];
        job->slowness = i < 2 ? winner_slows : machine_slows;
        json_t *result = live_run(job, 550);
        cr_expect_eq(switches_of(result), i < 2 ? 2 : FAST);
        cr_expect_eq(json_number_at(last_switch(result), "step") > 400, i < 2);
        cr_expect_eq(switches_of(json_array_get(stored_entries(), 0)), switches_of(result));
        cr_expect(trainee_matches_twin(job));
    }
}

Test(live_faults, a_winner_that_has_become_slower_stays_where_none_could_beat_it) {
    trainee *job = live_trainee(10);
    slow_from = 400;
    slowdown = 2;
    job->slowness = winner_slows;
    json_t *result = live_run(job, 550);
    cr_expect_eq(switches_of(result), FAST);
    cr_expect_lt(json_number_at(last_switch(result), "step"), 400);
}

Test(live_faults, a_checkpoint_that_is_loaded_between_calls_reaches_the_winners_copies) {
    trainee *job = buggy(BUG_STALE_WEIGHTS, 0);
    trainee_state checkpoint = job->state;
    autotune_live *live = live_begin(job);
    for (int load = 0; load < 6; load++) {
        live_train(job, live, load % 3 ? 9 : 77);
        cr_assert(trainee_matches_twin(job));
        job->state = job->twin = checkpoint;
    }
    cr_expect_eq(switches_of(live_end(live)), FAST);
}

Test(live_faults, a_schedule_is_followed_or_else_the_winner_is_dropped) {
    for (int i = 0; i < 4; i++) {
        unlink(CACHE_FILE);
        trainee *job = buggy(i % 2 ? BUG_STALE_RATE : BUG_NONE, 0);
        autotune_live *live = live_begin(job);
        for (int step = 1; step <= 400; step++) {
            if (step > (i < 2 ? 0 : 200))
                job->state.rate = job->twin.rate = step % 2 ? 0.01F : 0.02F;
            live_train(job, live, 1);
        }
        cr_expect_eq(switches_of(live_end(live)), job->bug ? 0 : FAST, "case %d", i);
        cr_expect(trainee_matches_twin(job), "case %d", i);
        cr_expect(job->bug || job->ms < 0.65 * job->untuned_ms);
    }
}

static random_stream dice;
static double failure_rate;

static int fail_at_random(trainee *job) {
    return job->switches != 0 && random_unit(&dice) < failure_rate;
}

static int break_at_random(trainee *job) {
    bool fails = fail_at_random(job);
    job->state.weights[3] += (float)fails;
    return fails;
}

static double any_speed(trainee *job) {
    return job->switches ? 0.5 + random_unit(&(random_stream){(uint64_t)job->switches}) : 1;
}

Test(live_faults, under_random_failures_each_call_keeps_exactly_one_update) {
    int winners = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        if (seed % 3 == 0)
            unlink(CACHE_FILE);
        trainee *job = live_trainee(2);
        dice = job->costs.random = (random_stream){seed};
        failure_rate = pow(10, -0.5 - 2.5 * random_unit(&dice));
        job->costs.jitter = 0.1 * random_unit(&dice);
        job->costs.warm_up = (double)(seed % 2);
        job->options.skip_check = seed % 7 == 0;
        job->slowness = any_speed;
        job->on_step = fail_at_random;
        job->on_apply = break_at_random;
        autotune_live *live = live_begin(job);
        job->state = job->twin; /* before any step, a failed `apply` may do harm, as in a search */
        for (int step = 0; step < 200; step++) {
            live_train(job, live, 1);
            if (!trainee_matches_twin(job))
                cr_assert_fail("seed %d, step %d", (int)seed, step + 1);
        }
        job->on_apply = NULL;
        winners += json_number_at(last_switch(live_end(live)), "step") > 1;
    }
    cr_expect_gt(winners, 15);
}

static int fail_on_some_batches(trainee *job) {
    return job->batch % 5 == 0;
}

Test(live_faults, a_batch_on_which_the_baseline_fails_too_is_an_error_and_costs_no_winner) {
    live_run(live_trainee(2), 100);
    trainee *job = live_trainee(2);
    job->on_step = fail_on_some_batches;
    autotune_live *live = live_begin(job);
    for (int i = 1; i <= 100; i++) {
        autotune_status status = trainee_step(job, live);
        if (i % 5 == 0)
            EXPECT_ERROR(status, AUTOTUNE_ERROR_WORKLOAD, "the baseline failed");
        cr_assert(i % 5 == 0 || (status == AUTOTUNE_OK && trainee_matches_twin(job)));
        job->state = job->twin;
    }
    json_t *result = live_end(live);
    cr_expect_eq(switches_of(result), FAST);
    cr_expect_eq(json_number_at(json_object_get(result, "live"), "steps"), 80);
}

enum { LARGE = 2 << 20 };
static float *large;
static enum {
    FAILS_BEFORE,
    FAILS_AFTER,
    FAILS_AFTER_SPARSE,
    FAILS_TO_START,
    LARGE_CASES
} large_case;

static void list_large(trainee *job, autotune_buffers *list) {
    (void)job;
    autotune_buffers_add(list, "large", large, LARGE, AUTOTUNE_F32, AUTOTUNE_STATE);
}

static int fail_at_150(trainee *job) {
    bool fails = job->switches == FAST &&
                 (large_case == FAILS_TO_START ? job->batch > 150 && !(job->position - 1)
                                               : job->batch == 150);
    large[large_case == FAILS_AFTER_SPARSE ? LARGE / 2 : 0] +=
        (float)!(fails && large_case == FAILS_BEFORE);
    return fails;
}

static size_t memory_in_use(void) {
    size_t bytes = 0;
    EXPECT_OK(cpu_device.memory_in_use(NULL, &bytes));
    return bytes;
}

Test(live_faults, large_state_is_not_held_between_audits_and_a_half_update_is_never_hidden) {
    large = keep_memory(calloc(LARGE, sizeof *large));
    for (large_case = 0; large_case < LARGE_CASES; large_case++) {
        unlink(CACHE_FILE);
        trainee *job = live_trainee(2);
        job->options.pin = "tiled=0";
        job->on_buffers = list_large;
        job->on_step = fail_at_150;
        for (size_t i = 0; i < LARGE; i++)
            large[i] = 1;
        size_t before = memory_in_use();
        autotune_live *live = live_begin(job);
        live_train(job, live, 149);
        cr_assert_eq(job->switches, FAST);
#ifndef __SANITIZE_ADDRESS__ /* which keeps what is freed */
        cr_expect_lt(memory_in_use(), before + LARGE * sizeof *large / 2);
#endif
        cr_expect_gt(before, LARGE * sizeof *large);
        autotune_status status = trainee_step(job, live);
        if (large_case == FAILS_AFTER || large_case == FAILS_AFTER_SPARSE)
            EXPECT_ERROR(status, AUTOTUNE_ERROR_WORKLOAD, "changed 'large'");
        live_train(job, live, 150);
        if (large_case == FAILS_BEFORE || large_case == FAILS_TO_START)
            cr_expect(large[0] == 301 && trainee_matches_twin(job), "case %d", large_case);
        cr_expect_eq(switches_of(live_end(live)), 0);
    }
}

static float extra[4];
static int64_t extra_from;

static void list_extra(trainee *job, autotune_buffers *list) {
    bool is_listed = extra_from ? job->batch >= extra_from : job->switches != 0;
    if (is_listed)
        autotune_buffers_add(list, "extra", extra, 4, AUTOTUNE_F32, AUTOTUNE_STATE);
}

Test(live_faults, state_may_be_added_between_calls_but_not_by_a_candidate) {
    for (extra_from = 3; extra_from < 60; extra_from += 7) {
        unlink(CACHE_FILE);
        trainee *job = live_trainee(2);
        job->on_buffers = list_extra;
        cr_expect_eq(switches_of(live_run(job, 200)), FAST);
        cr_expect(trainee_matches_twin(job));
    }
    unlink(CACHE_FILE);
    trainee *job = live_trainee(2);
    extra_from = 0;
    job->on_buffers = list_extra;
    autotune_live *live = live_begin(job);
    live_train(job, live, 3);
    EXPECT_INVALID(trainee_step(job, live), "state 'extra' appeared");
    live_train(job, live, 20);
    live_end(live);
    cr_expect(trainee_matches_twin(job));
}

static int read_unlisted_generator(trainee *job) {
    job->gradient[0] += 5 * (float)random_signed(&dice);
    return 0;
}

static int give_nan(trainee *job) {
    job->gradient[TRAINEE_WIDTH - 1] = NAN;
    return 0;
}

Test(live_faults, a_job_that_cannot_be_checked_trains_on_untuned) {
    for (int i = 0; i < 2; i++) {
        unlink(CACHE_FILE);
        trainee *job = live_trainee(2);
        job->on_step = i ? give_nan : read_unlisted_generator;
        json_t *result = live_run(job, 300);
        cr_expect_eq(switches_of(result), 0);
        cr_expect_eq(job->state.updates, 300);
        cr_expect_lt(job->steps, 340);
    }
}

Test(live_faults, a_cache_that_cannot_be_used_costs_only_the_memory_of_it) {
    write_file(CACHE_FILE, "not a cache", 11);
    cr_expect_eq(switches_of(live_run(live_trainee(2), 100)), FAST);
    trainee *job = buggy(BUG_FLIPPED_GRADIENT, 30);
    autotune_live *live = live_begin(job);
    cr_expect_eq(job->switches, FAST);
    cr_expect_eq(switches_of(train_until_dropped(job, live)), 0);
    live_end(live);
    cr_expect_str_eq(read_file(CACHE_FILE, NULL), "not a cache");
}

Test(live_faults, inspect_and_the_report_show_the_run_also_after_an_export) {
    trainee *job = buggy(BUG_FLIPPED_GRADIENT, 300);
    job->slowness = runner_up;
    job->costs.jitter = 0.02;
    const json_t *live = json_object_get(live_run(job, 1000), "live");
    run("bin/autotune-db export --format json --output all.json", 0);
    run("bin/autotune-db import all.json --db copy.db", 0);
    const char *text = run("bin/autotune-db inspect 1 --db copy.db", 0).out;
    cr_expect_eq((double)count_of(text, " audit "), json_number_at(live, "audits"));
    cr_expect_eq(count_of(text, " switch "),
                 json_array_size(json_object_get(live, "switches")) - 1);
    cr_expect_eq(count_of(text, " drop "), 1);
    EXPECT_CONTAINS(text, "steps of tiled=1");

    const json_t *shown = json_object_get(run_json("bin/autotune-db inspect 1 --json"), "live");
    const json_t *stretches = json_object_get(shown, "stretches");
    double steps = 0;
    for (size_t i = 0; i < json_array_size(stretches); i++) {
        cr_assert_eq(json_number_at(json_array_get(stretches, i), "step"), steps + 1);
        steps += json_number_at(json_array_get(stretches, i), "steps");
    }
    cr_expect(steps == 1000 && json_array_size(stretches) < 256);
    cr_expect_float_eq(
        json_number_at(json_array_get(stretches, json_array_size(stretches) - 1), "ms"), 14, 0.7);

    const char *page = run("bin/autotune-db report", 0).out;
    cr_expect_eq((double)count_of(page, ", audit: the baseline took"),
                 json_number_at(live, "audits"));
    EXPECT_CONTAINS(page, ", drop: at step ");
}

static int64_t bad_every;

static int fail_on_bad_batches(trainee *job) {
    return job->batch % bad_every == 0;
}

static json_t *run_past_bad_batches(trainee *job, int steps) {
    job->on_step = fail_on_bad_batches;
    autotune_live *live = live_begin(job);
    for (int i = 0; i < steps; i++)
        if (trainee_step(job, live) != AUTOTUNE_OK)
            job->state = job->twin;
    return live_end(live);
}

Test(live_faults, bad_batches_cost_no_candidate_and_stop_no_audit) {
    for (bad_every = 4; bad_every < 16; bad_every++) {
        unlink(CACHE_FILE);
        cr_expect_eq(switches_of(run_past_bad_batches(live_trainee(2), 150)), FAST, "%d",
                     (int)bad_every);
    }
    bad_every = 7;
    cr_expect_eq(switches_of(run_past_bad_batches(buggy(BUG_STALE_INPUT, 100), 400)), 0);
}

Test(live_faults, a_job_that_ends_later_does_not_bring_back_what_another_dropped) {
    static trainee other;
    for (int is_cached = 0; is_cached < 2; is_cached++) {
        unlink(CACHE_FILE);
        if (is_cached)
            live_run(live_trainee(2), 100);
        trainee_start(&other, FAST, 2, fake_clock_spend);
        other.options.training_steps = 300;
        other.costs.fast = is_cached ? FAST : ALL_ON;
        autotune_live *later = live_begin(&other);
        live_train(&other, later, 50);
        trainee *job = buggy(BUG_FLIPPED_GRADIENT, 20);
        job->costs.fast = other.costs.fast;
        cr_expect_eq(switches_of(live_run(job, 60)), 0);
        live_train(&other, later, 100);
        live_end(later);
        autotune_space_free(other.space);
        cr_expect_eq(switches_of(json_array_get(stored_entries(), 0)), 0);
        cr_expect(json_text_is(stored_row(other.costs.fast), "status", "wrong"));
    }
}

static int flip_the_runner_up(trainee *job) {
    for (size_t i = 0; job->switches == 2 && i < TRAINEE_WIDTH; i++)
        job->gradient[i] = -job->gradient[i];
    return 0;
}

Test(live_faults, other_code_that_breaks_the_winner_may_have_mended_a_loser) {
    trainee *job = buggy(BUG_FLIPPED_GRADIENT, 0);
    job->slowness = runner_up;
    cr_assert_eq(switches_of(live_run(job, 200)), 2);
    run_sql(CACHE_FILE, "UPDATE executables SET executable = 'other code'");
    job = live_trainee(2);
    job->slowness = runner_up;
    job->on_step = flip_the_runner_up;
    cr_expect_eq(switches_of(live_run(job, 200)), FAST);
    cr_expect(trainee_matches_twin(job));
}

static trainee inner;
static autotune_live *inner_run;

static int step_inner(trainee *job) {
    (void)job;
    return trainee_step(&inner, inner_run) != AUTOTUNE_OK;
}

static int exit_if_switched(trainee *job) {
    if (job->switches)
        exit(3);
    return 0;
}

Test(live_faults, a_death_in_a_run_within_a_step_is_not_the_outer_winners) {
    cr_assert_eq(switches_of(live_run(live_trainee(2), 1000)), FAST);
    pid_t child = fork();
    if (child == 0) {
        trainee *job = live_trainee(2);
        trainee_start(&inner, FAST, 2, fake_clock_spend);
        inner.work.signature = "inner";
        inner.on_step = exit_if_switched;
        autotune_live *live = live_begin(job);
        live_train(job, live, 20);
        inner_run = live_begin(&inner);
        job->on_step = step_inner;
        live_train(job, live, 20);
        _exit(0);
    }
    int status = 0;
    cr_assert(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 3);
    cr_expect_eq(switches_of(live_run(live_trainee(2), 3)), FAST);
}
