/* autotune-db compare, on measurements with planted times. */
#include "profiler/runs.h"
#include "tests/support/plant.h"

#include <math.h>

TestSuite(db_compare, SANDBOXED);

enum { ROUNDS = 24 };

static random_stream noise;

/* A run is off by `spread` as a whole, and each of its rounds by another 1%. */
static void simulate(double ms, double spread, double rounds[ROUNDS]) {
    double level = ms * exp(spread * random_normal(&noise));
    for (size_t i = 0; i < ROUNDS; i++)
        rounds[i] = level * exp(0.01 * random_normal(&noise));
}

static void plant_run(const char *label, const char *signature, double ms, const char *driver) {
    double rounds[ROUNDS];
    simulate(ms, 0, rounds);
    json_t *times = json_array();
    for (size_t i = 0; i < ROUNDS; i++)
        times = json_push(times, json_real(rounds[i]));
    json_t *file = keep_json(json_pack(
        "{ss si s[] s[] s[] s[{ss ss ss ss s{ss} s{} s{s[f] so}}]}", "format", "autotune",
        "version", 1, "entries", "misses", "hints", "measurements", "label", label, "created",
        "2030-01-01T00:00:00Z", "signature", signature, "device", "npu", "validators", "device",
        driver, "config", "rounds_ms", "baseline", 20.0, "tuned", times));
    cr_assert_eq(json_dump_file(file, "run.json", 0), 0);
    run(DB "import run.json", 0);
}

Test(db_compare, a_regression_of_9_percent_fails_and_the_same_build_passes) {
    plant_run("stable", "mlp", 10, "1");
    plant_run("fix", "mlp", 10.9, "2");
    plant_run("backout", "mlp", 10.15, "1");
    outcome failed = run(DB "compare stable fix backout --fail-above 5", 1);
    EXPECT_CONTAINS(failed.err, "% slower than stable on mlp, which is over 5%");
    EXPECT_CONTAINS(failed.out, "fix has device '2', for '1'");
    EXPECT_CONTAINS(run(DB "compare stable backout --fail-above 0", 3).out, "unclear");
    EXPECT_CONTAINS(run(DB "compare fix stable --fail-above 5%", 0).out, "faster");
    run(DB "compare stable fix --fail-above 12", 0);

    const json_t *fix =
        item_of(item_of(run_json(DB "compare stable fix --json"), "workloads", 0), "labels", 1);
    cr_expect_float_eq(json_number_at(fix, "change_percent"), 9, 1);
    cr_expect(json_number_value(item_of(fix, "change_ci", 0)) < 9 &&
              json_number_value(item_of(fix, "change_ci", 1)) > 9);
    cr_expect(json_is_true(json_object_get(fix, "spread_assumed")));
}

Test(db_compare, runs_that_disagree_widen_the_interval) {
    for (int i = 0; i < 3; i++) {
        plant_run("before", "mlp", 9 + i, "1");
        plant_run("after", "mlp", 9.9 + i, "1");
    }
    outcome gate = run(DB "compare before after --fail-above 5", 3);
    EXPECT_CONTAINS(gate.out, "unclear");
    EXPECT_CONTAINS(gate.err, "more runs of each label would settle it");
    json_t *result =
        keep_json(json_loads(run(DB "compare before after --fail-above 5 --json", 3).out, 0, NULL));
    cr_expect(json_is_false(json_object_get(result, "passed")));
    cr_expect_gt(
        json_integer_at(item_of(item_of(result, "workloads", 0), "labels", 1), "runs_to_settle"),
        3);
    run(DB "compare before after --fail-above 15", 0);
    cr_expect_eq(json_number_at(json_array_get(run_json(DB "compare --json"), 0), "runs"), 3);
    plant_run("worse", "mlp", 30, "1");
    EXPECT_CONTAINS(run(DB "compare before after worse --fail-above 5", 1).err, "worse is");
    EXPECT_CONTAINS(run(DB "prune --label after", 0).out, "removed 3 of the measurements");
    cr_expect_eq(json_array_size(run_json(DB "compare --json")), 2);
}

/* With a spread of 10% and a change of 10%, t is the root of half the runs of a label. Eight runs
 * give 2, short of 2.145; nine give 2.121, past 2.120. */
Test(db_compare, the_runs_that_would_settle_it_are_those_of_students_test) {
    run_group before = {3, 0, 2 * 0.01};
    run_group after = {3, 0.1, 2 * 0.01};
    cr_expect_eq(runs_to_settle(&before, &after, 1000), 6);
    cr_expect_eq(runs_to_settle(&before, &before, 1000), 0);
}

Test(db_compare, a_gate_never_passes_without_looking) {
    plant_run("one", "mlp", 10, "1");
    plant_run("two", "gpt", 10, "1");
    EXPECT_CONTAINS(run(DB "compare one tow --fail-above 5", 1).err, "labelled 'tow'");
    EXPECT_CONTAINS(run(DB "compare one two", 1).err, "no model and device in common");
    run(DB "compare one --fail-above 5", 2);
    run(DB "compare --fail-above 5", 2);
    run(DB "compare one one", 2);
    run(DB "compare one two --fail-above nan", 2);
    plant_run("one", "gpt", 5, "1");
    plant_run("two", "mlp", 10, "1");
    EXPECT_CONTAINS(run(DB "compare one two --fail-above 5", 1).err, "on gpt");
    run(DB "compare one two --fail-above 5 --model mlp", 0);
}

typedef struct rates {
    double covered, failed, unclear; /* the true change by the interval; and a gate at 5% */
} rates;

static rates simulate_gates(size_t runs, double spread, double ratio) {
    enum { GATES = 2000 };
    rates seen = {0};
    for (size_t gate = 0; gate < GATES; gate++) {
        run_group groups[2] = {{0}};
        double rounds[ROUNDS];
        for (size_t i = 0; i < 2 * runs; i++) {
            simulate(i % 2 ? ratio : 1, spread, rounds);
            runs_add(&groups[i % 2], rounds, ROUNDS);
        }
        run_change change = runs_compare(&groups[0], &groups[1]);
        seen.covered += (change.low <= ratio && ratio <= change.high) / (double)GATES;
        seen.failed += (change.low > 1 && change.ratio > 1.05) / (double)GATES;
        seen.unclear += (change.low <= 1 && change.ratio > 1.05) / (double)GATES;
    }
    return seen;
}

Test(db_compare, the_interval_covers_and_the_gate_errs_as_the_manual_says) {
    static const struct {
        size_t runs;
        double spread, least_caught, most_false;
    } cases[] = {{1, 0.01, 0.97, 0.002},
                 {1, 0.02, 0.8, 0.04},
                 {3, 0.02, 0.93, 0.005},
                 {5, 0.02, 0.99, 0.002},
                 {5, 0.05, 0.6, 0.035}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rates same = simulate_gates(cases[i].runs, cases[i].spread, 1);
        rates slower = simulate_gates(cases[i].runs, cases[i].spread, 1.09);
        cr_log_info("%zu runs, spread %g: covers %.3f, false alarms %.4f (unclear %.4f), "
                    "catches %.3f (unclear %.3f)",
                    cases[i].runs, cases[i].spread, slower.covered, same.failed, same.unclear,
                    slower.failed, slower.unclear);
        cr_expect_geq(slower.covered, 0.935, "case %zu", i);
        cr_expect_geq(slower.failed, cases[i].least_caught, "case %zu", i);
        cr_expect_leq(same.failed, cases[i].most_false, "case %zu", i);
    }
}

Test(db_compare, bench_stores_what_compare_reads) {
#define BENCH "bin/autotune bench mlp --device cpu --batch 1 --threads 1 --seconds 0.01 --label "
    setenv("AUTOTUNE_MODE", "off", 1);
    run(BENCH "x');--", 0);
    run(BENCH "\033[2J", 0);
    const json_t *workload = item_of(run_json(DB "compare x');-- \033[2J --json"), "workloads", 0);
    EXPECT_CONTAINS(json_text_at(workload, "signature"), "mlp batch=1");
    cr_expect_gt(json_number_at(item_of(workload, "labels", 1), "tuned_ms"), 0);
    EXPECT_CONTAINS(run(DB "compare", 0).out, "?[2J");
}
