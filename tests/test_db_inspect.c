/* What autotune-db says about entries, and which of them it prunes. */
#include "tests/support/plant.h"

#include <string.h>
#include <unistd.h>

TestSuite(db_inspect, SANDBOXED);

static size_t count_listed(const char *line) {
    return json_array_size(run_json(line));
}

Test(db_inspect, filters_pick_by_model_and_device_and_are_never_sql) {
    plant_entry(NULL, "mlp batch=8");
    plant_entry(NULL, "ResNet batch=8");
    run_sql(CACHE_FILE, "UPDATE entries SET device = 'npu: Big One' WHERE id = 2");
    cr_expect_eq(count_listed(DB "inspect --json --model batch"), 2);
    cr_expect_eq(count_listed(DB "inspect --json --model resnet"), 1);
    cr_expect_eq(count_listed(DB "inspect --json --device big"), 1);
    cr_expect_eq(count_listed(DB "inspect --json --device cpu --model resnet"), 0);
    cr_expect_eq(count_listed(DB "inspect --json --model %"), 0);
    cr_expect_eq(count_listed(DB "inspect --json --model '--"), 0);
    EXPECT_CONTAINS(run(DB "inspect 1 --model resnet", 1).err, "does not match");
}

static json_t *stale_of(int id) {
    char line[64];
    snprintf(line, sizeof line, DB "inspect %d --json", id);
    return json_object_get(run_json(line), "stale");
}

static void plant_two_versions(void) {
    toy *t = plant_toy("toy");
    t->work.version = "old";
    toy_search(t);
    t->work.version = "new";
    toy_search(t);
}

Test(db_inspect, a_stale_entry_names_the_validator_that_differs) {
    plant_two_versions();
    cr_expect_str_eq(json_text_at(stale_of(1), "workload"), "new");
    cr_expect_eq(json_object_size(stale_of(1)), 1);
    cr_expect_eq(json_object_size(stale_of(2)), 0);
    cr_expect_eq(count_of(run(DB "inspect", 0).out, "workload"), 1);
    EXPECT_CONTAINS(run(DB "inspect 1", 0).out, "stale        workload is now 'new'");

    run_sql(CACHE_FILE, "UPDATE entries SET validators = json_object('autotune', '0.0.1', 'device',"
                        " 'driver 1', 'workload', 'oneDNN 0, kernels 00') WHERE id = 2");
    cr_expect_eq(json_object_size(stale_of(2)), 3, "each is known on this machine");
    run_sql(CACHE_FILE, "UPDATE entries SET device = 'npu: elsewhere' WHERE id = 2");
    cr_expect_eq(json_object_size(stale_of(2)), 1);
    cr_expect_str_eq(json_text_at(stale_of(2), "autotune"), autotune_version());
}

static void expect_contribution(size_t place, const char *knob, double speedup, const char *basis) {
    const json_t *found = item_of(run_json(DB "inspect 1 --json"), "contributions", place);
    cr_expect_str_eq(json_text_at(found, "knob"), knob);
    cr_expect_float_eq(json_number_at(found, "speedup"), speedup, 0.03 * speedup);
    cr_expect_str_eq(json_text_at(found, "basis"), basis);
}

Test(db_inspect, each_knob_is_credited_with_its_planted_gain) {
    plant_entry(NULL, "toy");
    expect_contribution(0, "a", 3, "undone");
    expect_contribution(1, "b", 2, "undone");
    EXPECT_CONTAINS(run(DB "inspect 1", 0).out, "3.000x  a     0 to 1");

    run_sql(CACHE_FILE, "DELETE FROM trials WHERE config = '{\"a\":\"0\",\"b\":\"1\"}'");
    expect_contribution(0, "a", 3, "pair");
    expect_contribution(1, "b", 2, "undone");

    run_sql(CACHE_FILE, "DELETE FROM trials WHERE config = '{\"a\":\"1\",\"b\":\"0\"}'");
    const json_t *shared = item_of(run_json(DB "inspect 1 --json"), "contributions", 1);
    cr_expect_str_eq(json_text_at(shared, "basis"), "fit");
    cr_expect_float_eq(json_number_at(shared, "speedup"), 2.45, 0.1, "they never changed apart");
}

Test(db_inspect, a_traced_step_is_shared_among_kernels_copies_and_gaps) {
    plant_entry(NULL, "toy");
    run_sql(CACHE_FILE, "UPDATE trials SET profile = '{\"span_ms\":2,\"busy_ms\":1.4,\"kernels\":"
                        "[{\"name\":\"big\",\"launches\":3,\"ms\":1},{\"name\":\"small\","
                        "\"launches\":1,\"ms\":0.3}]}' WHERE status = 'winner'");
    const char *out = run(DB "inspect 1", 0).out;
    EXPECT_CONTAINS(out, "50.0%         3  big");
    EXPECT_CONTAINS(out, "30.0%         -  (idle between launches)");
    EXPECT_CONTAINS(out, "5.0%         -  (copies and fills)");
}

static size_t count_pruned(const char *line) {
    return json_array_size(json_object_get(run_json(line), "removed"));
}

Test(db_inspect, prune_takes_what_is_stale_or_abandoned_and_a_dry_run_nothing) {
    plant_two_versions();
    plant_entry(NULL, "running");
    plant_entry(NULL, "abandoned");
    run_sql(CACHE_FILE, "UPDATE entries SET state = 'searching' WHERE id > 2;"
                        "UPDATE entries SET created = '2001-01-01T00:00:00Z' WHERE id = 4");
    size_t size = 0;
    const char *before = read_file(CACHE_FILE, &size);
    EXPECT_CONTAINS(run(DB "prune --dry-run", 0).out, "would remove 2 of the entries");
    cr_expect_eq(count_pruned(DB "prune --stale --dry-run --json"), 1);
    cr_expect_eq(count_pruned(DB "prune --older-than 30 --dry-run --json"), 1);
    cr_expect_eq(count_pruned(DB "prune --model toy --dry-run --json"), 2);
    cr_expect_eq(count_pruned(DB "prune --model running --dry-run --json"), 0);
    EXPECT_CONTAINS(run(DB "prune 1 99", 1).err, "has no entry 99");
    run(DB "prune --hints --misses", 2);
    cr_expect_arr_eq(read_file(CACHE_FILE, NULL), before, size);

    EXPECT_CONTAINS(run(DB "prune", 0).out, "stale: workload");
    cr_expect_eq(json_array_size(stored_entries()), 2);
    cr_expect_eq(count_pruned(DB "prune 3 3 --json"), 1);
    cr_expect_eq(json_number_at(json_array_get(stored_entries(), 0), "id"), 2);
    run(DB "check", 0);
}

Test(db_inspect, a_pruned_file_can_still_be_salvaged_without_its_first_page) {
    plant_two_versions();
    write_text("hint.csv", "GemmTunableOp_float_NN,nn_8_8_8,Default,1\n");
    run(DB "import hint.csv", 0);
    run(DB "prune", 0);
    size_t size = 0;
    char *bytes = read_file(CACHE_FILE, &size);
    memset(bytes, 0x55, 4096);
    write_file(CACHE_FILE, bytes, size);
    EXPECT_CONTAINS(run(DB "check", 1).out, "1 entries, 6 trials, 0 misses, 1 hints");
}

Test(db_inspect, no_command_that_reads_makes_a_cache) {
    run(DB "prune", 0);
    run(DB "compare", 0);
    run(DB "export", 0);
    EXPECT_CONTAINS(run(DB "report", 0).out, "no entries");
    cr_expect_neq(access(CACHE_FILE, F_OK), 0);
}
