/* autotune-db report, as text and as a browser lays it out. */
#include "tests/support/plant.h"

#include <string.h>
#include <unistd.h>

TestSuite(db_report, SANDBOXED);

#define MARKUP "</title></svg><img><script>1</script>"

/* With markup in every text that a user or an imported file can choose. */
static void plant_hostile_entry(void) {
    toy *t = plant_toy("<marquee>&amp;\"\033");
    autotune_space_add(t->space, MARKUP, "'" MARKUP);
    toy_search(t);
    run_sql(CACHE_FILE,
            "UPDATE entries SET device = '" MARKUP "', check_note = '" MARKUP "', validators = "
            "json_object('autotune', '" MARKUP "'), space = replace(space, '\"b\"', '\"" MARKUP
            "b\"'), config = replace(config, '\"b\"', '\"" MARKUP "b\"');"
            "UPDATE trials SET reason = '" MARKUP "' || hex(zeroblob(200)), config = "
            "replace(config, '\"b\"', '\"" MARKUP "b\"');"
            "UPDATE trials SET profile = '{\"span_ms\":2,\"busy_ms\":1,\"kernels\":[{\"name\":"
            "\"" MARKUP "\",\"launches\":3,\"ms\":1}]}'");
}

Test(db_report, the_page_has_each_part_and_is_the_same_on_stdout_and_in_a_file) {
    plant_hostile_entry();
    plant_entry(NULL, "second");
    const char *page = run(DB "report", 0).out;
    cr_expect_str_empty(run(DB "report --output page.html", 0).out);
    cr_expect_str_eq(read_file("page.html", NULL), page);
    cr_expect_eq(count_of(page, "<h3>"), 12);
    EXPECT_CONTAINS(page, "href=\"#entry-2\"");
    EXPECT_CONTAINS(page, "6.000 to 6.000");
    EXPECT_CONTAINS(page, "element 3 is NaN");
    cr_expect(!strstr(page, "<img") && !strstr(page, "<script") && !strchr(page, '\033'));
    cr_expect(!strstr(page, "nan") && !strstr(page, "inf%") && !strstr(page, "http:"));
    cr_expect_eq(count_of(run(DB "report --model second", 0).out, "<section"), 1);
}

Test(db_report, finalists_keep_the_intervals_that_the_search_measured) {
    plant_entry(NULL, "toy");
    const json_t *entry = json_array_get(run_json(DB "report --json"), 0);
    const json_t *first = item_of(entry, "finalists", 0);
    for (size_t end = 0; end < 2; end++)
        cr_expect_float_eq(json_number_value(item_of(first, "speedup_ci", end)),
                           json_number_value(item_of(entry, "speedup_ci", end)), 1e-6);
    cr_expect_eq(json_array_size(json_object_get(entry, "trials")), 6);
}

Test(db_report, a_search_that_has_barely_begun_has_a_page) {
    plant_entry(NULL, "toy");
    run_sql(CACHE_FILE, "UPDATE entries SET state = 'searching', config = NULL, finalists = NULL, "
                        "speedup = NULL, search_s = NULL; DELETE FROM trials");
    const char *page = run(DB "report 1", 0).out;
    EXPECT_CONTAINS(page, "This search is unfinished");
    cr_expect_null(strstr(page, "nan"));
}

Test(db_report, a_search_that_timed_nothing_claims_no_time) {
    plant_entry(NULL, "toy");
    plant_entry(NULL, "second");
    run_sql(CACHE_FILE, "UPDATE entries SET baseline_ms = NULL, best_ms = NULL WHERE id = 1");
    const char *page = run(DB "report", 0).out;
    EXPECT_CONTAINS(page, ">not timed<");
    cr_expect_null(strstr(page, ">0 ms"));
}

Test(db_report, the_page_of_a_large_cache_stays_small) {
    plant_entry(NULL, "toy");
    run_sql(CACHE_FILE, "CREATE TEMP TABLE copies AS WITH RECURSIVE numbers (n) AS (SELECT 1 UNION "
                        "SELECT n + 1 FROM numbers WHERE n < 1100) SELECT entries.* FROM entries, "
                        "numbers; UPDATE copies SET id = NULL, key = rowid; "
                        "INSERT INTO entries SELECT * FROM copies");
    const char *page = run(DB "report", 0).out;
    EXPECT_CONTAINS(page, "Of 1101 entries, this lists the last 1000 and explains the last 50");
    cr_expect(count_of(page, "<section") == 50 && count_of(page, "href=\"#entry-") == 50);
    EXPECT_CONTAINS(page, "href=\"#entry-1052\"");
    EXPECT_CONTAINS(page, "id=\"entry-1052\"");
    cr_expect_eq(json_array_size(run_json(DB "report --json")), 1101);
}

Test(db_report, chromium_draws_every_mark_in_place_and_runs_nothing) {
    if (access("/usr/bin/chromium", X_OK) != 0)
        cr_skip_test("Chromium is not installed; scripts/setup --dev does that");
    plant_hostile_entry();
    char *page = keep_memory(strdup(run(DB "report", 0).out));
    /* Without its policy, so that the probe runs, and so would any markup that got through. */
    char *policy = strstr(page, "Content-Security-Policy");
    cr_assert(policy);
    *policy = 'X';
    char *probed = NULL;
    cr_assert_gt(asprintf(&probed, "%s%s", page, read_file(FIXTURE_DIR "/report_probe.html", NULL)),
                 0);
    write_text("page.html", keep_memory(probed));
    const char *shown =
        run("/usr/bin/chromium --headless --no-sandbox --disable-gpu --user-data-dir=browser "
            "--disable-background-networking --window-size=700,900 --dump-dom page.html",
            0)
            .out;
    EXPECT_CONTAINS(shown, "<title>intruders=0 requests=0 astray=0 overflows=false dots=4 "
                           "lowest=winner crosses=2 intervals=3 bars=4 "
                           "name=%3Cmarquee%3E%26amp%3B%22%3F</title>");
}
