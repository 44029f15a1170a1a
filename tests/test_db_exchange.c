/* autotune-db export and merge, and importing our own JSON. */
#include "base/array.h"
#include "tests/support/plant.h"

#include <string.h>
#include <unistd.h>

TestSuite(db_exchange, SANDBOXED);

static void copy_file(const char *from, const char *to) {
    size_t size = 0;
    const char *bytes = read_file(from, &size);
    write_file(to, bytes, size);
}

/* Each row of `other` that the cache lacks breaks a constraint. */
static void expect_same_rows(const char *other) {
    static const char *const tables[] = {"entries", "trials", "executables",
                                         "misses",  "hints",  "measurements"};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        char sql[400];
        snprintf(sql, sizeof sql,
                 "ATTACH '%s' AS other; CREATE TEMP TABLE test (n, all_rows, CHECK (n = 0 AND "
                 "all_rows > 0)); INSERT INTO test SELECT (SELECT count(*) FROM (SELECT * FROM "
                 "other.%s EXCEPT SELECT * FROM main.%s)), (SELECT count(*) FROM other.%s)",
                 other, tables[i], tables[i], tables[i]);
        run_sql(CACHE_FILE, sql);
    }
}

Test(db_exchange, json_carries_every_column_of_every_table) {
    copy_file(FIXTURE_DIR "/cache-v1.db", "old.db");
    run(DB "export --db old.db --output all.json", 0);
    run(DB "import all.json", 0);
    expect_same_rows("old.db");
    cr_expect_str_eq(export_of(CACHE_FILE), read_file("all.json", NULL));

    cr_assert_eq(json_dump_file(keep_json(json_load_file("all.json", 0, NULL)), "sorted.json",
                                JSON_SORT_KEYS | JSON_INDENT(2)),
                 0);
    EXPECT_CONTAINS(run(DB "import sorted.json", 0).out, "0 added, 0 replaced");
}

Test(db_exchange, export_1_imports_whole) {
    copy_file(FIXTURE_DIR "/cache-v1.db", "old.db");
    copy_file(FIXTURE_DIR "/export-v1.json", "old.json");
    EXPECT_CONTAINS(run(DB "import old.json", 0).out, "4 added");
    cr_expect_str_eq(export_of(CACHE_FILE), export_of("old.db"));
    expect_same_rows("old.db");
}

Test(db_exchange, dates_and_whole_numbers_may_come_back_in_another_spelling) {
    static const char *const dates[] = {"2026-12-25 11:02:20Z", "2026-12-25T11:02:20.000+00:00",
                                        "2026-12-26T00:32:20+1330"};
    copy_file(FIXTURE_DIR "/cache-v1.db", "old.db");
    json_t *all = keep_json(json_loads(export_of("old.db"), JSON_DECODE_INT_AS_REAL, NULL));
    for (size_t i = 0; i < COUNT_OF(dates); i++) {
        json_object_set_new(item_of(all, "entries", 0), "created", json_string(dates[i]));
        cr_assert_eq(json_dump_file(all, "all.json", 0), 0);
        EXPECT_CONTAINS(run(DB "import all.json --db old.db", 0).out, "0 added, 0 replaced");
    }
    run(DB "import all.json", 0);
    const json_t *entry = json_array_get(stored_entries(), 0);
    cr_expect_str_eq(json_text_at(entry, "created"), "2026-12-25T11:02:20Z");
    cr_expect_eq(json_integer_at(entry, "peak_bytes"), 5726156);
}

Test(db_exchange, an_imported_entry_of_ours_is_an_answer) {
    plant_entry("far.db", "toy");
    plant_entry("far.db", "another");
    run(DB "export 1 --db far.db --output one.json", 0);
    run(DB "import one.json", 0);
    cr_expect_eq(json_array_size(stored_entries()), 1);
    cr_expect(
        json_equal(run_json(DB "inspect 1 --json"), run_json(DB "inspect 1 --json --db far.db")));
    toy *t = plant_toy("toy");
    cr_expect_str_eq(json_text_at(toy_search(t), "source"), "cache");
    cr_expect_eq(t->steps, 0);
}

Test(db_exchange, a_retune_replaces_an_entry_whose_validators_came_in_another_order) {
    plant_entry("far.db", "toy");
    run_sql("far.db", "UPDATE entries SET validators = json_insert(json_remove(validators, "
                      "'$.device'), '$.device', '')");
    run(DB "merge far.db", 0);
    setenv("AUTOTUNE_MODE", "retune", 1);
    plant_entry(NULL, "toy");
    cr_expect_eq(json_array_size(stored_entries()), 1);
}

Test(db_exchange, a_bad_record_is_named_and_nothing_changes) {
    static const struct {
        const char *from, *to, *words;
    } cases[] = {{"\"version\": 1", "\"version\": 2", "version 2 is newer"},
                 {"\"ranks\": 1", "\"ranks\": \"1\"", "entries[0]: 'ranks' must be a whole number"},
                 {"\"ranks\": 1,", "", "entries[0]: 'ranks' is missing"},
                 {"\"ranks\": 1", "\"ranks\\\");--\": 1", "unknown key 'ranks\");--'"},
                 {"\"number\": 2", "\"number\": 1", "trials[1]: 'number' must be above"},
                 {"\"created\": \"2", "\"created\": \"x", "'created' must be a date"},
                 {"\"baseline\": {\"a\": \"0\"", "\"baseline\": {\"a\": 0", "an object of strings"},
                 {"\"hints\": []", "\"hints\": [7]", "hints[0]: it must be an object"},
                 {"\"entries\"", "\nentries", "line 2"}};
    plant_entry("far.db", "toy");
    const char *good = export_of("far.db");
    write_text("good.json", good);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *at = strstr(good, cases[i].from);
        char *bad = NULL;
        cr_assert(at && asprintf(&bad, "%.*s%s%s", (int)(at - good), good, cases[i].to,
                                 at + strlen(cases[i].from)) > 0,
                  "case %zu", i);
        write_text("bad.json", keep_memory(bad));
        const char *message = run(DB "import good.json bad.json", 1).err;
        EXPECT_CONTAINS(message, "bad.json");
        EXPECT_CONTAINS(message, cases[i].words);
    }
    cr_expect_neq(access(CACHE_FILE, F_OK), 0);
}

Test(db_exchange, a_write_that_fails_halfway_is_rolled_back) {
    plant_entry(NULL, "here");
    copy_file(FIXTURE_DIR "/cache-v1.db", "old.db");
    run_sql(CACHE_FILE, "CREATE TRIGGER fault BEFORE INSERT ON measurements "
                        "BEGIN SELECT RAISE(ABORT, 'no room'); END");
    const char *before = export_of(CACHE_FILE);
    EXPECT_CONTAINS(run(DB "merge old.db", 1).err, "no room");
    cr_expect_str_eq(export_of(CACHE_FILE), before);
}

static void plant_miss(const char *cache, const char *signature, int times) {
    toy *t = plant_toy(signature);
    t->options.db = cache;
    t->options.mode = AUTOTUNE_MODE_RECORD;
    for (int i = 0; i < times; i++)
        toy_search(t);
}

/* All three answer "shared", and 2 and 3 differ in nothing that ranks them. */
static void plant_three_machines(void) {
    plant_entry("1.db", "shared");
    plant_entry("1.db", "own");
    plant_entry("2.db", "shared");
    run_sql("1.db", "UPDATE entries SET complete = 0, created = '2031-01-01T00:00:00Z'");
    run_sql("2.db", "UPDATE entries SET created = '2030-01-01T00:00:00Z'");
    copy_file("2.db", "3.db");
    run_sql("3.db", "UPDATE entries SET search_s = 77");
    plant_entry("3.db", "cut off");
    run_sql("3.db", "UPDATE entries SET state = 'searching' WHERE id = 2");
    plant_miss("1.db", "missed", 3);
    plant_miss("2.db", "missed", 1);
    plant_miss("3.db", "own", 1);
}

Test(db_exchange, merging_again_or_in_another_order_changes_nothing) {
    plant_three_machines();
    run(DB "merge 1.db 2.db 3.db", 0);
    const char *merged = export_of(CACHE_FILE);
    cr_expect_eq(json_array_size(stored_entries()), 2);
    cr_expect_eq(count_of(merged, "\"complete\": true"), 1, "it beats a newer one cut short");
    json_t *misses = run_json(DB "inspect --misses --json");
    cr_expect_eq(json_array_size(misses), 1, "another machine has answered the other");
    cr_expect_eq(json_number_at(json_array_get(misses, 0), "count"), 3);

    static const char *const orders[] = {"123", "132", "213", "231", "312", "32123"};
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        unlink("steps.db");
        for (const char *at = orders[i]; *at; at++) {
            char line[64];
            snprintf(line, sizeof line, DB "merge %c.db --db steps.db", *at);
            run(line, 0);
        }
        cr_expect_str_eq(export_of("steps.db"), merged, "%s", orders[i]);
    }
    run(DB "merge 3.db 2.db 1.db --db back.db", 0);
    cr_expect(
        json_equal(run_json(DB "inspect --json"), run_json(DB "inspect --json --db back.db")));

    size_t size = 0;
    const char *before = read_file(CACHE_FILE, &size);
    EXPECT_CONTAINS(run(DB "merge 2.db 1.db cache.db", 0).out, "0 added, 0 replaced");
    write_text("notes", "not a cache");
    run(DB "merge 3.db notes", 1);
    EXPECT_CONTAINS(run(DB "import 3.db", 1).err, "'autotune-db merge' reads");
    EXPECT_CONTAINS(run(DB "merge 3.db absent.db", 1).err, "absent.db: there is no cache");
    cr_expect_arr_eq(read_file(CACHE_FILE, NULL), before, size);
}

Test(db_exchange, a_merge_keeps_each_version_and_each_build_that_checked_a_winner) {
    plant_entry(NULL, "toy");
    copy_file(CACHE_FILE, "twin.db");
    run_sql("twin.db", "UPDATE executables SET executable = 'other build'");
    toy *t = plant_toy("toy");
    t->options.db = "twin.db";
    t->work.version = "2";
    toy_search(t);
    EXPECT_CONTAINS(run(DB "merge twin.db", 0).out, "1 added, 0 replaced, 1 unchanged");
    const json_t *first = item_of(run_json(DB "export 1"), "entries", 0);
    cr_expect_eq(json_array_size(json_object_get(first, "executables")), 2);
}

Test(db_exchange, csv_cells_stay_text) {
    plant_entry(NULL, "=HYPERLINK(\"x\"),\n\033y");
    run_sql(CACHE_FILE,
            "UPDATE trials SET reason = ' @SUM(1)', config = '{\"a\":\"-5\",\"b\":\"-x\"}'");
    run(DB "export --output entries.CSV", 0);
    const char *entries = read_file("entries.CSV", NULL);
    EXPECT_CONTAINS(entries, ",\"'=HYPERLINK(\"\"x\"\"),  y\",");
    EXPECT_CONTAINS(entries, ",\"a=1 b=1\",6,");
    cr_expect_eq(count_of(entries, "\n"), 2);
    const char *trials = run(DB "export 1 --format csv", 0).out;
    EXPECT_CONTAINS(trials, "reason,\"a\",\"b\"\n1,\"ok\",");
    cr_expect_eq(count_of(trials, "\"' @SUM(1)\",\"-5\",\"'-x\"\n"), 6);
}

Test(db_exchange, a_header_compiles_and_gives_back_each_value) {
    plant_entry(NULL, "*/ \"\n#error ?\?/ caf\xC3\xA9");
    run_sql(CACHE_FILE, "UPDATE entries SET config = json_object('tile x', '32', 'tile-x', '-2', "
                        "'octal', '010', 'on', 'True', 'rate', '1e-3', 'device', 'exit(1)\\')");
    run(DB "export --output tuned.h --prefix T_", 0);
    write_text("use.c", "#include \"tuned.h\"\n#include \"tuned.h\"\n#include <stdio.h>\n"
                        "int main(void) { return 0 > printf(\"%d %d %s %d %g %s %s\", T_TILE_X, "
                        "1-T_TILE_X_2, T_OCTAL, T_ON, T_RATE, T_DEVICE, T_SIGNATURE); }\n");
    run("/usr/bin/env cc -std=c11 -Wall -Werror use.c -o use", 0);
    cr_expect_str_eq(run("/usr/bin/env ./use", 0).out,
                     "32 3 010 1 0.001 exit(1)\\ */ \"\n#error ?\?/ caf\xC3\xA9");
    run(DB "export 1 --format header --prefix 1;", 2);
    plant_entry(NULL, "second");
    EXPECT_CONTAINS(run(DB "export --output tuned.h", 1).err, "2 entries match");
    EXPECT_CONTAINS(read_file("tuned.h", NULL), "T_TILE_X");
}

Test(db_exchange, output_replaces_only_its_own_kind) {
    static const char source[] = "int main(void) { return 0; }\n";
    plant_entry(NULL, "toy");
    write_file("trainer.c", source, sizeof source - 1);
    EXPECT_CONTAINS(run(DB "export --output trainer.c", 1).err, "would be lost");
    EXPECT_CONTAINS(run(DB "report --output trainer.c", 1).err, "would be lost");
    cr_expect_str_eq(read_file("trainer.c", NULL), source);

    write_file("all.json", "", 0);
    run(DB "export --output all.json", 0);
    run(DB "export --output all.csv", 0);
    run(DB "report --output all.html", 0);
    plant_entry(NULL, "second");
    run(DB "export --output all.json", 0);
    run(DB "export --output all.csv", 0);
    run(DB "report --output all.html", 0);
    EXPECT_CONTAINS(read_file("all.json", NULL), "second");
    EXPECT_CONTAINS(read_file("all.csv", NULL), "second");
    EXPECT_CONTAINS(read_file("all.html", NULL), "second");
}

Test(db_exchange, output_spares_what_only_starts_like_its_own) {
    static const char *const cases[][2] = {
        {"report", "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<title>Mine</title>"},
        {"report --json", "[{\"id\": 1, \"key\": \"of mine\"}]"},
        {"export", "{"},
        {"export --format csv", "id,created,state,signed_by\n"},
        {"export --format header", "/* Written by autotools. */\n"},
        {"export --validators mine", "Validator,PT_VERSION,2.14.0\n"}};
    plant_entry(NULL, "gemm fp32 nn m=8 n=8 k=8 lda=8 ldb=8 ldc=8");
    run_sql(CACHE_FILE, "UPDATE entries SET config = '{\"variant\":\"default\"}'");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char line[128];
        write_text("mine", cases[i][1]);
        snprintf(line, sizeof line, DB "%s --output ./mine", cases[i][0]);
        EXPECT_CONTAINS(run(line, 1).err, "would be lost");
        cr_expect_str_eq(read_file("mine", NULL), cases[i][1]);
        snprintf(line, sizeof line, DB "%s --output own%zu", cases[i][0], i);
        run(line, 0);
        run(line, 0);
    }
}

Test(db_exchange, output_never_replaces_a_database) {
    EXPECT_CONTAINS(run(DB "export --output ./cache.db", 1).err, "is the cache's");
    EXPECT_CONTAINS(run(DB "check --output cache.db-journal", 1).err, "is the cache's");
    plant_entry(NULL, "toy");
    EXPECT_CONTAINS(run(DB "export --output cache.db", 1).err, "would be lost");
    EXPECT_CONTAINS(run(DB "report --output no/folder.html", 1).err, "No such file");
    cr_expect_eq(json_array_size(stored_entries()), 1);
}

Test(db_exchange, tunableop_results_have_pytorchs_validators_and_read_back) {
    plant_entry(NULL, "gemm bf16 tn m=8 n=16 k=32 lda=32 ldb=32 ldc=8");
    plant_entry(NULL, "gemm fp32 nn m=8 n=8 k=8 lda=8 ldb=8 ldc=8 threads=2");
    plant_entry(NULL, "toy");
    run_sql(CACHE_FILE, "UPDATE entries SET config = '{\"variant\":\"cublaslt_id_6_tile_2\"}'");
    write_text("torch.csv",
               "Validator,PT_VERSION,2.14.0\nGemmTunableOp_float_NN,nn_1_1_1,Default,1\n");
    run(DB "export --format tunableop --validators torch.csv --output ours.csv", 0);
    cr_expect_str_eq(read_file("ours.csv", NULL),
                     "Validator,PT_VERSION,2.14.0\nGemmTunableOp_BFloat16_TN,tn_8_16_32_ld_32_32_8,"
                     "Gemm_Cublaslt_id_6_tile_2,2.0\n");
    EXPECT_CONTAINS(run(DB "import ours.csv", 0).out, "1 added");
    EXPECT_CONTAINS(run(DB "export --format tunableop", 2).err, "--validators FILE");
    EXPECT_CONTAINS(run(DB "export 3 --validators torch.csv", 1).err, "no entry is a GEMM");
    plant_entry(NULL, "gemm fp32 nn m=8 n=8 k=8 lda=8 ldb=8 ldc=8");
    run_sql(CACHE_FILE, "UPDATE entries SET config = '{\"variant\":\"default\"}', device = 'npu' "
                        "WHERE id = 4");
    EXPECT_CONTAINS(run(DB "export --validators torch.csv", 1).err, "choose one with --device");
}
