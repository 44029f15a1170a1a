/* What a live run gains and costs, and what it shares with other runs. */
#include "tests/support/fake_clock.h"
#include "tests/support/live_runs.h"

#include <string.h>
#include <unistd.h>

TestSuite(live, SANDBOXED);

static double share_of(const trainee *job) {
    return job->ms / job->untuned_ms;
}

static trainee *noisy_trainee(double speedup, int seed) {
    trainee *job = live_trainee(speedup);
    job->costs.fast = 1 + seed % (PLANTED_CONFIGS - 1);
    job->costs.jitter = 0.02;
    job->costs.random.state = (uint64_t)seed;
    return job;
}

Test(live, a_gain_is_found_wherever_it_lies_and_a_rerun_starts_on_it) {
    for (int seed = 0; seed < PLANTED_CONFIGS - 1; seed++) {
        unlink(CACHE_FILE);
        trainee *job = noisy_trainee(2, seed);
        json_t *result = live_run(job, 1000);
        cr_expect(trainee_matches_twin(job));
        cr_expect_eq(switches_of(result), job->costs.fast);
        cr_expect_eq(job->switches, job->costs.fast);
        cr_expect_leq(share_of(job), 0.56);
        cr_expect_leq(json_number_at(last_switch(result), "step"), 20, "it gains early");
        cr_expect(json_text_is(result, "source", "search"));
        cr_expect(json_is_true(json_object_get(result, "complete")));
        cr_expect_float_eq(json_number_at(result, "speedup"), 2, 0.15);

        job = noisy_trainee(2, seed);
        autotune_live *live = live_begin(job);
        live_train(job, live, 1);
        cr_expect(job->steps == 1 && job->switches == job->costs.fast);
        live_train(job, live, 999);
        result = live_end(live);
        cr_expect(trainee_matches_twin(job));
        cr_expect_leq(share_of(job), 0.51);
        cr_expect(json_text_is(result, "source", "cache"));
        cr_expect_eq(json_number_at(result, "trials"), 0);
    }
}

Test(live, with_nothing_to_gain_it_never_costs_more_than_its_first_look_or_two_percent) {
    for (int seed = 0; seed < 5; seed++) {
        unlink(CACHE_FILE);
        trainee *job = noisy_trainee(1, seed);
        autotune_live *live = live_begin(job);
        for (int step = 1; step <= 4000; step++) {
            live_train(job, live, 1);
            if ((double)(job->steps - step) > fmax(22, 0.02 * step))
                cr_assert_fail("%d steps ran for %d", (int)job->steps, step);
        }
        cr_expect_eq(switches_of(live_end(live)), 0);
        cr_expect_gt(job->steps, 4000 + 30, "it goes on looking");
    }
}

Test(live, a_short_run_of_known_length_gets_a_short_look) {
    trainee *job = live_trainee(1);
    job->options.training_steps = 200;
    live_run(job, 200);
    cr_expect_leq(share_of(job), 1.03);

    unlink(CACHE_FILE);
    job = live_trainee(1.25);
    job->costs.fast = ALL_ON;
    job->options.training_steps = 150;
    json_t *result = live_run(job, 150);
    cr_expect_eq(switches_of(result), ALL_ON);
    cr_expect_lt(share_of(job), 0.95);
    cr_expect_eq(json_number_at(json_array_get(stored_entries(), 0), "checked_steps"), 16);
}

static void slow_list(trainee *job, autotune_buffers *list) {
    (void)job;
    (void)list;
    fake_clock_spend(0.2);
}

Test(live, steps_that_are_shorter_than_the_tuners_own_work_are_tuned_too) {
    trainee *job = live_trainee(2);
    job->step_ms = 0.05;
    job->on_buffers = slow_list;
    cr_expect_eq(switches_of(live_run(job, 100)), FAST);
}

static double three_speeds(trainee *job) {
    return job->switches == ALL_ON ? 0.75 : 1;
}

Test(live, the_first_gain_trains_while_the_search_goes_on) {
    trainee *job = live_trainee(2);
    job->slowness = three_speeds;
    job->options.training_steps = 300; /* for a short first look; the run then goes past it */
    json_t *result = live_run(job, 1000);
    const json_t *switches = json_object_get(json_object_get(result, "live"), "switches");
    cr_assert_eq(json_array_size(switches), 3);
    cr_expect_eq(switches_of(json_array_get(switches, 1)), ALL_ON);
    cr_expect_eq(switches_of(json_array_get(switches, 2)), FAST);
    cr_expect(trainee_matches_twin(job));
}

static double by_batch(trainee *job) {
    return 0.25 + 4 * random_unit(&(random_stream){(uint64_t)job->batch});
}

Test(live, batches_of_any_length_neither_fake_a_gain_nor_hide_one) {
    for (int seed = 0; seed < 6; seed++) {
        unlink(CACHE_FILE);
        trainee *job = noisy_trainee(seed % 2 ? 1.25 : 1, seed);
        job->slowness = by_batch;
        job->batch = 1000 * (int64_t)seed;
        json_t *result = live_run(job, 1000);
        cr_expect_eq(switches_of(result), seed % 2 ? job->costs.fast : 0);
        cr_expect_float_eq(json_number_at(result, "speedup"), job->costs.speedup, 0.06);
        cr_expect_leq(share_of(job), seed % 2 ? 0.89 : 1.035);
    }
}

Test(live, warm_up_after_apply_is_not_held_against_anyone) {
    trainee *job = live_trainee(1.5);
    job->costs.warm_up = 1;
    job->costs.cold = 2;
    job->options.training_steps = 5000;
    json_t *result = live_run(job, 1000);
    cr_expect_eq(switches_of(result), FAST);
    cr_expect_float_eq(json_number_at(result, "speedup"), 1.5, 0.01);
}

Test(live, what_its_own_restarts_cost_is_counted_against_it) {
    for (int gains = 0; gains < 2; gains++) {
        unlink(CACHE_FILE);
        trainee *job = live_trainee(1 + gains);
        job->costs.warm_up = 3;
        const json_t *live = json_object_get(live_run(job, 10000), "live");
        double net = json_number_at(live, "spent_s") - json_number_at(live, "saved_s");
        cr_expect_leq(job->now, gains ? 5600 : 10000 * 1.02 + 4);
        cr_expect_float_eq(net, 0.02 * (job->now - 10000), 0.5);
    }
}

Test(live, a_pause_between_calls_is_no_sample_and_no_hang) {
    trainee *job = live_trainee(2);
    job->options.trial_timeout_seconds = 0.1;
    job->options.budget_seconds = 5;
    autotune_live *live = live_begin(job);
    for (int step = 1; step <= 120; step++) {
        live_train(job, live, 1);
        fake_clock_spend(step % 3 ? 0 : 1e6);
        if (step == 100)
            usleep(350000); /* the watchdog goes by real time */
    }
    json_t *result = live_end(live);
    cr_expect_eq(switches_of(result), FAST);
    cr_expect_float_eq(json_number_at(result, "best_ms"), 10, 0.01);
    cr_expect(json_text_is(live_run(live_trainee(2), 5), "source", "cache"));
}

static json_t *search(trainee *job) {
    autotune_result *made = NULL;
    EXPECT_OK(autotune_search(&job->work, &job->options, &made));
    json_t *result = keep_json(json_loads(autotune_result_json(made), 0, NULL));
    autotune_result_free(made);
    return result;
}

Test(live, answers_are_shared_with_a_search_both_ways) {
    live_run(live_trainee(2), 100);
    trainee *job = live_trainee(2);
    cr_expect(json_text_is(search(job), "source", "cache"));
    cr_expect(job->switches == FAST && job->steps == 0);

    unlink(CACHE_FILE);
    search(live_trainee(2));
    job = live_trainee(2);
    cr_expect(json_text_is(live_run(job, 100), "source", "cache"));
    cr_expect_leq(job->steps, 102);
    cr_expect(trainee_matches_twin(job));
}

Test(live, a_job_that_was_stopped_goes_on_from_its_ledger) {
    trainee *job = live_trainee(2);
    job->costs.fast = 4;
    json_t *result = live_run(job, 7);
    cr_expect(json_text_is(result, "verdict", "undecided"));
    double tried = json_number_at(result, "trials") - 1;
    cr_assert_geq(tried, 3);
    job = live_trainee(2);
    job->costs.fast = 4;
    result = live_run(job, 100);
    cr_expect_eq(switches_of(result), 4);
    cr_expect_geq(json_number_at(result, "inherited_trials"), 3);
    cr_expect_eq(json_array_size(stored_entries()), 1);
}

Test(live, the_ledger_is_stored_as_it_goes_and_a_search_takes_it_up) {
    trainee *job = live_trainee(2);
    job->costs.fast = 4;
    autotune_live *live = live_begin(job);
    live_train(job, live, 7);
    cr_expect_geq(json_number_at(search(job), "inherited_trials"), 3);
    live_end(live);
    const json_t *entry = json_array_get(stored_entries(), 0);
    cr_expect(json_is_true(json_object_get(entry, "complete")), "the better answer stays");
}

Test(live, a_winner_that_was_cut_short_trains_while_its_search_goes_on) {
    trainee *job = live_trainee(2);
    job->slowness = three_speeds;
    job->options.training_steps = 300;
    autotune_live *first = live_begin(job);
    while (switches_of(json_array_get(stored_entries(), 0)) != ALL_ON && job->batch < 100)
        live_train(job, first, 1);
    live_end(first);
    job = live_trainee(2);
    job->slowness = three_speeds;
    autotune_live *live = live_begin(job);
    cr_expect_eq(job->switches, ALL_ON);
    live_train(job, live, 600);
    cr_expect_eq(switches_of(live_end(live)), FAST);
    cr_expect_lt(share_of(job), 0.75);
    cr_expect(trainee_matches_twin(job));
}

static void expect_baseline_only(autotune_mode mode) {
    trainee *job = live_trainee(2);
    job->options.mode = mode;
    json_t *result = live_run(job, 50);
    cr_expect(json_text_is(result, "source", "baseline"));
    cr_expect(job->steps == 50 && job->switches == 0 && trainee_matches_twin(job));
}

Test(live, modes_mean_what_they_do_for_a_search) {
    expect_baseline_only(AUTOTUNE_MODE_OFF);
    expect_baseline_only(AUTOTUNE_MODE_CACHE_ONLY);
    cr_expect_neq(access(CACHE_FILE, F_OK), 0);
    expect_baseline_only(AUTOTUNE_MODE_RECORD);
    run_sql(CACHE_FILE, "CREATE TABLE one (n CHECK (n = 1)); "
                        "INSERT INTO one SELECT count(*) FROM misses; DROP TABLE one");
    live_run(live_trainee(2), 100);
    expect_baseline_only(AUTOTUNE_MODE_OFF);

    trainee *job = live_trainee(2);
    job->options.mode = AUTOTUNE_MODE_CACHE_ONLY;
    cr_expect_eq(switches_of(live_run(job, 50)), FAST);
    job = live_trainee(2);
    job->costs.fast = 2;
    job->options.mode = AUTOTUNE_MODE_RETUNE;
    live_run(job, 4);
    cr_expect_eq(switches_of(json_array_get(stored_entries(), 0)), FAST, "until it knows better");
    cr_expect_eq(switches_of(live_run(job, 100)), 2);
    cr_expect_eq(switches_of(json_array_get(stored_entries(), 0)), 2);
}

static int refuse_untiled(trainee *job) {
    cr_assert(job->switches & 2);
    return 0;
}

Test(live, pins_hold_for_every_step) {
    trainee *job = live_trainee(2);
    job->costs.fast = 3;
    job->options.pin = "tiled=1";
    job->on_step = refuse_untiled;
    cr_expect_eq(switches_of(live_run(job, 100)), 3);
}

Test(live, a_budget_is_for_all_looks_together) {
    trainee *job = live_trainee(1);
    job->options.budget_seconds = 0.2;
    json_t *result = live_run(job, 3000);
    cr_expect_leq(job->steps, 3000 + 11);
    cr_expect(json_is_false(json_object_get(json_object_get(result, "live"), "searching")));
}

static int note_phase(void *user, const autotune_progress *now) {
    char *phases = user;
    if (!strchr(phases, now->phase[0]))
        strncat(phases, now->phase, 1);
    return strchr(phases, '!') && now->trials >= 3;
}

Test(live, progress_is_reported_and_can_cancel_without_losing_the_update) {
    char phases[8] = "";
    trainee *job = live_trainee(2);
    job->options.progress = note_phase;
    job->options.progress_user = phases;
    live_run(job, 100);
    cr_expect_str_eq(phases, "bscd");

    unlink(CACHE_FILE);
    memcpy(phases, "!", 2);
    autotune_live *live = live_begin(job);
    int cancelled = 0;
    for (int i = 0; i < 50; i++)
        cancelled += trainee_step(job, live) == AUTOTUNE_ERROR_CANCELLED;
    cr_expect_eq(switches_of(live_end(live)), 0);
    cr_expect_eq(cancelled, 1);
    cr_expect(trainee_matches_twin(job));
    cr_expect_geq(json_number_at(json_array_get(stored_entries(), 0), "trials"), 3);
}

static int compiled;

static double compile_seconds(void *user, const autotune_config *config) {
    (void)user;
    return planted_switches(config) & 4 && !compiled ? 2 : 0;
}

static int compile(trainee *job) {
    if (job->switches & 4 && !compiled++)
        fake_clock_spend(2000);
    return 0;
}

Test(live, compiling_waits_until_the_run_can_pay_for_it) {
    trainee *job = live_trainee(2);
    job->work.compile_seconds = compile_seconds;
    job->on_apply = compile;
    autotune_live *live = live_begin(job);
    live_train(job, live, 3000);
    cr_expect_eq(compiled, 0);
    live_train(job, live, 17000);
    cr_expect_eq(switches_of(live_end(live)), FAST);
}

static double always_dear(void *user, const autotune_config *config) {
    (void)user;
    return planted_switches(config) ? 0.02 : 0;
}

Test(live, a_short_runs_first_look_is_not_stretched_for_what_is_dear_to_try) {
    trainee *job = live_trainee(1);
    job->work.compile_seconds = always_dear;
    job->options.training_steps = 200;
    live_run(job, 200);
    cr_expect_eq(job->steps, 200 + 2, "the baseline's first block");
}

static const char *never_tile(void *user, const char *knob) {
    (void)user;
    return strcmp(knob, "tiled") == 0 ? "0" : NULL;
}

Test(live, a_shortlist_narrows_the_space) {
    trainee *job = live_trainee(2);
    job->work.shortlist = never_tile;
    json_t *result = live_run(job, 100);
    cr_expect_eq(switches_of(result), FAST);
    cr_expect_eq(json_number_at(result, "trials"), 4);
}

static void list_after_a_step(trainee *job, autotune_buffers *list) {
    if (job->steps && job->position && job->copied_batch == job->batch)
        autotune_buffers_add(list, "late", job->gradient, 1, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
}

Test(live, an_output_may_be_listed_only_after_a_step) {
    trainee *job = live_trainee(2);
    job->on_buffers = list_after_a_step;
    cr_expect_eq(switches_of(live_run(job, 100)), FAST);
    cr_expect(trainee_matches_twin(job));
}

static int shortlists;

/* Its own search is for a step that costs as much. */
static const char *ask_another_search(void *user, const char *knob) {
    trainee alone;
    autotune_result *made = NULL;
    (void)user;
    if (strcmp(knob, "packed") != 0)
        return NULL;
    shortlists++;
    trainee_start(&alone, ALL_ON, 2, fake_clock_spend);
    alone.work.signature = "alone";
    EXPECT_OK(autotune_search(&alone.work, NULL, &made));
    bool has_found = strstr(autotune_result_json(made), "\"verdict\": \"winner\"");
    autotune_result_free(made);
    autotune_space_free(alone.space);
    return has_found ? "1" : "0";
}

static double fused_is_faster(trainee *job) {
    return job->switches == 1 ? 0.7 : 1;
}

Test(live, shortlists_get_their_own_searches_once_savings_can_pay_for_them) {
    trainee *job = live_trainee(2);
    job->slowness = fused_is_faster;
    job->work.shortlist = ask_another_search;
    autotune_live *live = live_begin(job);
    live_train(job, live, 100);
    cr_expect(shortlists == 1 && switches_of(live_result(live)) == 1);
    live_train(job, live, 8000);
    cr_expect_eq(switches_of(live_end(live)), FAST);
    cr_expect_leq(shortlists, 4);
    cr_expect(trainee_matches_twin(job));
}

Test(live, what_it_was_given_may_be_freed_once_it_has_begun) {
    trainee *job = live_trainee(2);
    char *signature = strdup("borrowed");
    char *db = strdup(CACHE_FILE);
    job->work.signature = signature;
    job->options.db = db;
    autotune_live *live = live_begin(job);
    free(memset(signature, 'x', 8));
    free(memset(db, 'x', 8));
    autotune_space_free(job->space);
    job->space = NULL;
    live_train(job, live, 100);
    cr_expect(json_text_is(live_end(live), "signature", "borrowed"));
    cr_expect_eq(switches_of(json_array_get(stored_entries(), 0)), FAST);
}

static autotune_live *running;

static int call_again(trainee *job) {
    (void)job;
    EXPECT_INVALID(autotune_live_step(running), "a callback");
    EXPECT_INVALID(autotune_live_end(running, NULL), "a callback");
    return 0;
}

Test(live, misuse_is_an_error_that_names_its_cause) {
    trainee *job = live_trainee(2);
    autotune_live *live = NULL;
    EXPECT_INVALID(autotune_live_begin(NULL, NULL, &live), "workload is NULL");
    EXPECT_INVALID(autotune_live_begin(&job->work, NULL, NULL), "NULL");
    job->options.pin = "fusd=1";
    job->switches = -1;
    EXPECT_INVALID(autotune_live_begin(&job->work, &job->options, &live), "fusd");
    cr_expect(!live && job->switches == 0);
    EXPECT_INVALID(autotune_live_step(live), "NULL");
    EXPECT_OK(autotune_live_end(live, NULL));
    job->options.pin = NULL;
    job->on_step = call_again;
    running = live_begin(job);
    live_train(job, running, 3);
    live_end(running);
}
