/* A small gain is proved by pairs of steps that are both kept. */
#include "profiler/statistics.h"
#include "tests/support/fake_clock.h"
#include "tests/support/live_runs.h"

#include <unistd.h>

TestSuite(live_near_ties, SANDBOXED);

enum { STEPS = 1000, RUNS = 20 };

static trainee *near_tie(double speedup, int seed) {
    unlink(CACHE_FILE);
    trainee *job = live_trainee(speedup);
    job->costs.fast = 1;
    job->costs.jitter = 0.04;
    job->costs.random.state = (uint64_t)seed;
    job->options.pin = "tiled=0,packed=0";
    job->options.training_steps = STEPS;
    return job;
}

/* Trains until a call's one step was the candidate's, though it has not won. */
static bool train_until_it_is_kept(trainee *job, autotune_live *live) {
    for (int step = 0; step < STEPS / 4; step++) {
        int64_t before = job->steps;
        live_train(job, live, 1);
        if (job->steps == before + 1 && job->switches)
            return !switches_of(live_result(live));
    }
    return false;
}

Test(live_near_ties, a_gain_of_five_percent_pays_within_a_thousand_noisy_steps) {
    double speedups[RUNS];
    size_t paid = 0;
    for (int seed = 0; seed < RUNS; seed++) {
        trainee *job = near_tie(1.05, seed);
        json_t *result = live_run(job, STEPS);
        cr_expect(trainee_matches_twin(job));
        cr_expect_leq(job->ms, 1.03 * job->untuned_ms);
        if (switches_of(result) == 1 && job->ms < 0.99 * job->untuned_ms)
            speedups[paid++] = json_number_at(result, "speedup");
    }
    cr_assert_geq(paid, RUNS - 3);
    cr_expect_float_eq(statistics_mean(speedups, paid), 1.05, 0.015);
}

static int period;

static double with_a_rhythm(trainee *job) {
    return job->batch % period == 0 ? 1.06 : 1;
}

Test(live_near_ties, no_rhythm_of_the_batches_makes_a_winner) {
    for (int seed = 0; seed < 3 * RUNS; seed++) {
        trainee *job = near_tie(1, seed);
        period = 2 + seed % 3;
        job->slowness = with_a_rhythm;
        cr_expect_eq(switches_of(live_run(job, STEPS / 2)), 0, "seed %d", seed);
        cr_expect_eq(job->switches, 0);
    }
}

static double by_batch(trainee *job) {
    return 1 + random_unit(&(random_stream){(uint64_t)job->batch});
}

Test(live_near_ties, batches_that_differ_are_not_paired) {
    trainee *job = near_tie(1.05, 1);
    job->slowness = by_batch;
    autotune_live *live = live_begin(job);
    cr_expect(!train_until_it_is_kept(job, live));
    live_end(live);
}

static double unevenly_at_first(trainee *job) {
    return job->batch < 30 ? 1 + 0.2 * (double)(job->batch % 2) : 1;
}

Test(live_near_ties, a_start_that_is_uneven_only_puts_the_pairs_off) {
    int wins = 0;
    for (int seed = 0; seed < RUNS; seed++) {
        trainee *job = near_tie(1.04, seed);
        job->slowness = unevenly_at_first;
        wins += switches_of(live_run(job, STEPS));
    }
    cr_expect_geq(wins, RUNS / 3);
}

Test(live_near_ties, a_wrong_candidate_makes_no_update) {
    for (trainee_bug bug = BUG_FLIPPED_GRADIENT; bug <= BUG_FROZEN_COUNTER; bug++) {
        trainee *job = near_tie(1.05, 1);
        job->bug = bug;
        cr_expect_eq(switches_of(live_run(job, STEPS)), 0, "bug %d", bug);
        cr_expect(trainee_matches_twin(job), "bug %d", bug);
    }
}

Test(live_near_ties, one_that_fails_in_a_pair_is_undone_and_stays_out) {
    trainee *job = near_tie(1.05, 1);
    autotune_live *live = live_begin(job);
    cr_assert(train_until_it_is_kept(job, live));
    job->bug = BUG_FAILS;
    live_train(job, live, 200);
    cr_expect_eq(switches_of(live_end(live)), 0);
    cr_expect(trainee_matches_twin(job));
    cr_expect(json_text_is(stored_row(1), "status", "failed"));
}

Test(live_near_ties, a_run_that_ends_in_a_pair_leaves_the_baseline_applied) {
    trainee *job = near_tie(1.05, 1);
    autotune_live *live = live_begin(job);
    cr_assert(train_until_it_is_kept(job, live));
    live_end(live);
    cr_expect(job->switches == 0 && trainee_matches_twin(job));
}

static int fail_every_seventh(trainee *job) {
    return job->batch % 7 == 0;
}

Test(live_near_ties, a_batch_that_fails_either_way_costs_no_candidate) {
    trainee *job = near_tie(1.05, 1);
    autotune_live *live = live_begin(job);
    cr_assert(train_until_it_is_kept(job, live));
    job->on_step = fail_every_seventh;
    for (int step = 0; step < STEPS / 2; step++) {
        autotune_status status = trainee_step(job, live);
        cr_assert_eq(status, job->batch % 7 ? AUTOTUNE_OK : AUTOTUNE_ERROR_WORKLOAD);
    }
    cr_expect_eq(switches_of(live_end(live)), 1);
}

static bool has_stalled;

/* As a check does that needs many probes. */
static void stall_after_checks(trainee *job, autotune_buffers *list) {
    (void)list;
    if (!has_stalled && job->steps > job->batch + 9) {
        has_stalled = true;
        fake_clock_spend(27 * job->step_ms);
    }
}

Test(live_near_ties, checks_that_overspend_are_still_followed_by_pairs) {
    trainee *job = near_tie(1.07, 1);
    job->on_buffers = stall_after_checks;
    cr_expect_eq(switches_of(live_run(job, STEPS)), 1);
    cr_expect(has_stalled);
}

Test(live_near_ties, noise_does_not_hasten_the_audits_of_a_small_gain) {
    for (int seed = 0; seed < RUNS; seed++) {
        const json_t *live = json_object_get(live_run(near_tie(1.05, seed), STEPS), "live");
        cr_expect_leq(json_number_at(live, "audits"), 14, "seed %d", seed);
    }
}

static int candidates_steps;

/* It ties in its first block, and is far slower in the next. */
static double slow_after_its_screening(trainee *job) {
    return job->switches && ++candidates_steps > 2 ? 1.8 : 1;
}

Test(live_near_ties, two_samples_far_apart_earn_no_check) {
    for (int seed = 0; seed < RUNS; seed++) {
        trainee *job = near_tie(1, seed);
        candidates_steps = 0;
        job->slowness = slow_after_its_screening;
        live_run(job, STEPS);
        EXPECT_CONTAINS(json_text_at(stored_row(1), "reason"), "not checked");
    }
}

static float edge[TRAINEE_WIDTH];

/* Rounding tips it, as it does a ReLU; and so does the candidate. */
static int tip_edge(trainee *job) {
    for (size_t i = 0; i < TRAINEE_WIDTH; i++)
        edge[i] = 1 + 0.01F * (float)sin(1e9 * job->state.weights[i] + job->switches);
    return 0;
}

static void list_edge(trainee *job, autotune_buffers *list) {
    (void)job;
    autotune_buffers_add(list, "edge", edge, TRAINEE_WIDTH, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
}

static int wins_with_probes(double speedup) {
    int wins = 0;
    for (int seed = 0; seed < RUNS; seed++) {
        trainee *job = near_tie(speedup, seed);
        job->on_step = tip_edge;
        job->on_buffers = list_edge;
        wins += switches_of(live_run(job, STEPS));
        cr_expect(trainee_matches_twin(job));
        cr_expect_leq(job->ms, 1.03 * job->untuned_ms, "seed %d", seed);
    }
    return wins;
}

Test(live_near_ties, one_that_needs_probes_wins_only_if_it_can_repay_its_audits) {
    cr_expect_geq(wins_with_probes(1.04), RUNS - 4);
    cr_expect_leq(wins_with_probes(1.02), 4);
}
