/* Recorded spaces: reading them, and playing a strategy on them. */
#include "base/array.h"
#include "base/text.h"
#include "formats/csv_recording.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

TestSuite(replay, SANDBOXED);

static void expect_plain_table(const char *text, size_t size) {
    recording file;
    write_file("space.csv", text, size);
    EXPECT_OK(recording_read(&file, "space.csv"));
    char *knobs = keep_memory(json_dumps(file.knobs, JSON_COMPACT));
    cr_expect_str_eq(knobs, "{\"n\":[\"16\",\"32\"],\"k\":[\"a\",\"b\"]}", "%s", text);
    cr_assert_eq(file.row_count, 3, "%s", text);
    cr_expect_arr_eq(file.rows, ((int[]){0, 0, 1, 0, 0, 1}), 6 * sizeof(int), "%s", text);
    cr_expect(file.ms[0] == 1.5 && isinf(file.ms[1]) && file.ms[2] == 2, "%s", text);
    recording_free(&file);
}

Test(replay, a_table_reads_the_same_however_it_was_saved) {
    const char *const texts[] = {
        "n,k,time_ms\n16,a,1.5\n32,a,\n16,b,2\n",
        "\xEF\xBB\xBFn,k,time_ms\r\n16,a,1.5\r\n32,a,\r\n\r\n16,b,2",
        "n,k,time_ms\r16,a,1.5\r32,a,NaN\r16,b,2\r",
        "Results, by time_ms order\n\nn;k;Time_MS\n16;a;1,5\n32;a;\n;;\n16,0;b;2\n",
        "time_ms\tn\tk\t\n1.5\t16\ta\t\n\t32\ta\n# a note\n2e0\t16.0\tb\t\n",
        ",\"n\", \"k\" ,\"time_ms\"\n0, 16 ,\"a\",1.5\n1,32,a,\"\"\n2,16,b\xC2\xA0,2,,\n"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_plain_table(texts[i], strlen(texts[i]));
    char wide[128] = "\xFF\xFE";
    for (size_t i = 0; texts[0][i]; i++)
        wide[2 + 2 * i] = texts[0][i];
    expect_plain_table(wide, 2 + 2 * strlen(texts[0]));
}

/* Returns the exit status, and leaves what was printed in the files "out" and "err". */
static int replay(const char *arguments) {
    char line[1024];
    snprintf(line, sizeof line, "'" BUILD_DIR "/bin/autotune' replay %s >out 2>err", arguments);
    int status = system(line); /* NOLINT(cert-env33-c): the test's own words */
    cr_assert(WIFEXITED(status) && !strstr(read_file("err", NULL), "Sanitizer"), "%s", arguments);
    return WEXITSTATUS(status);
}

static json_t *replay_json(const char *arguments) {
    cr_assert_eq(replay(arguments), 0, "%s", read_file("err", NULL));
    return keep_json(json_loads(read_file("out", NULL), 0, NULL));
}

Test(replay, a_bad_file_is_refused_with_its_line) {
    const char *const cases[][2] = {
        {"", "bad.csv: the file is empty"},
        {"a,ms\n1,2\n", "line 1: the header has no column named time_ms"},
        {"time_ms\n1\n", "line 1: the header names no knob"},
        {"a,a,time_ms\n1,1,2\n", "line 1: two columns are named 'a'"},
        {"a,time_ms\n", "line 1: no row follows the header"},
        {"a,time_ms\n1,2\n\n2,fast\n", "bad.csv: line 4: time_ms is 'fast'"},
        {"a,time_ms\n1,-2\n", "line 2: time_ms is '-2'"},
        {"a,time_ms\n1,2,5\n", "line 2: this row has 3 cells, and the header has 2"},
        {"a,time_ms\n\"x\ny\",2\n1\n", "line 4: this row has 1 cells"},
        {"a,time_ms\n,2\n", "line 2: knob 'a' has no value"},
        {"a,time_ms\n\"1,2\n", "line 2: the quote that opens cell 1 is never closed"},
        {"a,time_ms\n\xE9,2\n", "line 2: cell 1 is not UTF-8"},
        {"a,time_ms\n1,2\n2,2\n1,3\n", "line 4: the same configuration as line 2"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_file("bad.csv", cases[i][0], strlen(cases[i][0]));
        cr_expect_eq(replay("bad.csv"), 1);
        EXPECT_CONTAINS(read_file("err", NULL), cases[i][1]);
    }
    write_file("odd.csv", "a,time_ms\n1,2\n#REF!,2\n", 22);
    setenv("AUTOTUNE_LOG", "info", 1);
    cr_expect_eq(replay("odd.csv"), 0);
    EXPECT_CONTAINS(read_file("err", NULL), "line 3: knob 'a' has the text '#REF!' among numbers");
    cr_expect_eq(replay("missing.csv"), 1);
    EXPECT_CONTAINS(read_file("err", NULL), "missing.csv: No such file");
    cr_expect_eq(replay("bad.csv --strategy annealing"), 2);
    cr_expect_eq(replay("bad.csv --trials 0"), 2);
}

enum { SIDE = 20, ROWS = SIDE * SIDE / 2, BEST_ROW = 13 * SIDE / 2 + 2 };

/* A chessboard, so that no two rows differ in one knob alone. */
static void write_space(const char *path, const json_t *only_these, bool swapped) {
    char text[8192] = "";
    text_append(text, sizeof text, swapped ? "y,block x,time_ms\n" : "block x,y,time_ms\n");
    for (int row = 0; row < ROWS; row++) {
        int x = 2 * row / SIDE;
        int y = 2 * row % SIDE + x % 2;
        bool kept = !only_these;
        for (size_t i = 0; i < json_array_size(only_these); i++)
            kept |= json_integer_value(json_array_get(only_these, i)) == row;
        text_append(text, sizeof text, "%d,%d,", swapped ? y : x, swapped ? x : y);
        text_append(text, sizeof text, x == 3 ? "\n" : "%g\n", kept ? 2 + hypot(x - 13, y - 5) : 1);
    }
    write_file(path, text, strlen(text));
}

Test(replay, a_strategy_knows_only_the_rows_that_it_has_tried) {
    write_space("space.csv", NULL, false);
    json_t *first = replay_json("space.csv --trials 30 --seed 4 --json");
    const json_t *visited = json_object_get(first, "visited");
    cr_expect_eq(json_array_size(visited), 30);
    cr_expect(json_number_at(first, "best_ms") == 2 && json_number_at(first, "optimum_ms") == 2);
    cr_expect_str_eq(json_text_at(json_object_get(first, "config"), "block x"), "13");
    write_space("space.csv", visited, false);
    json_t *second = replay_json("space.csv --trials 30 --seed 4 --json");
    cr_expect(json_equal(visited, json_object_get(second, "visited")));
    cr_expect_eq(json_number_at(second, "optimum_ms"), 1);
    cr_expect_eq(replay("space.csv"), 0);
    EXPECT_CONTAINS(read_file("out", NULL), "auto: 100 of 200 rows tried");
}

Test(replay, enough_trials_visit_each_row_once) {
    const char *const names[] = {"auto", "exhaustive", "random", "local", "genetic"};
    write_space("space.csv", NULL, false);
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        char arguments[96];
        int visits[ROWS] = {0};
        snprintf(arguments, sizeof arguments, "space.csv --trials 999 --strategy %s --json",
                 names[n]);
        const json_t *visited = json_object_get(replay_json(arguments), "visited");
        cr_assert_eq(json_array_size(visited), ROWS);
        for (size_t i = 0; i < ROWS; i++)
            cr_expect_eq(visits[json_integer_value(json_array_get(visited, i))]++, 0);
    }
}

Test(replay, a_prior_is_matched_by_its_columns_names) {
    write_space("space.csv", NULL, false);
    write_space("other.csv", NULL, true);
    json_t *result = replay_json("space.csv --trials 1 --prior other.csv --prior other.csv --json");
    cr_expect_eq(json_integer_value(json_array_get(json_object_get(result, "visited"), 0)),
                 BEST_ROW);
    write_file("other.csv", "y,time_ms\n1,1\n", 14);
    cr_expect_eq(replay("space.csv --prior other.csv"), 1);
    EXPECT_CONTAINS(read_file("err", NULL), "other.csv: the header has no column 'block x'");
}
