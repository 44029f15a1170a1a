/* What `autotune command` makes of a program's output: lines, numbers and curves. */
#include "command/curve.h"
#include "command/lines.h"
#include "command/pattern.h"
#include "command/quote.h"
#include "tests/support/sandbox.h"

#include <math.h>
#include <string.h>

TestSuite(output, SANDBOXED);

#define NO_MATCH (-999)

static double read_with(const char *source, const char *line) {
    pattern tried = {0};
    number found;
    EXPECT_OK(pattern_open(&tried, source));
    bool is_there = pattern_find(&tried, line, &found);
    pattern_close(&tried);
    return is_there ? found.value : NO_MATCH;
}

Test(output, a_number_is_read_whole_however_the_pattern_cuts_it) {
    static const struct {
        const char *source, *line;
        double value;
    } cases[] = {{"([0-9.]+) ms", "step 3 (1,234.5 ms)", 1234.5},
                 {"([0-9.]+) ms", "took 1.5e+03 ms", 1500},
                 {"([0-9.]+) ms", "Schritt 3: 12,5 ms", 12.5},
                 {"([0-9.]+) ms", "step 7,12.5 ms", 12.5},
                 {"([0-9.]+) ms", "step-3.5 ms", 3.5},
                 {"([0-9.]+) ms", "waiting... ms", NO_MATCH},
                 {"([0-9.]+) ms", "done...125 ms", 125},
                 {"step.*([0-9.]+) ms", "step 3: 48 ms", 48},
                 {"step.*([0-9.]+) ms", "step 3: 1,234.5 ms", 1234.5},
                 {"step.*([0-9.]+) ms", "step 3...95 ms", 95},
                 {"loss.*([0-9.]+)", "loss: 2e-5", 2e-5},
                 {"loss.*([0-9.]+)", "loss: .25", 0.25},
                 {"([0-9]+) tok/s", "1,234,567 tok/s", 1234567},
                 {"([0-9]+) it/s", "12.75 it/s", 12.75},
                 {"[0-9.]+ ms", "12 ms", 12},
                 {"loss ([0-9.]+)", "loss 2.5e-05, norm 3", 2.5e-5},
                 {"loss ([0-9.]+)", "loss 0.25.", 0.25},
                 {"loss ([0-9.]+)", "loss 0,125", 0.125},
                 {"loss ([0-9.]+)", "loss 4,0.001", 4},
                 {"loss ([0-9.]+)", "\xff\xfe loss .5", 0.5},
                 {"loss ([^ ]+)", "loss -inf", -INFINITY},
                 {"loss (.*)", "loss info -3", -3},
                 {"(train|val) loss ([0-9.]+(e-[0-9]+)?)", "val loss 1e-3", 1e-3},
                 {"^[0-9]+,([0-9]+),", "7,123,456", 123},
                 {"elapsed ([0-9:.]+)", "elapsed 0:01:23.5", NO_MATCH}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        cr_expect_eq(read_with(cases[i].source, cases[i].line), cases[i].value, "%s",
                     cases[i].line);
    cr_expect(isnan(read_with("loss ([^ ]+)", "loss -NaN")));
}

/* With '|' after each line. */
static const char *split(const char *bytes, size_t size) {
    lines *said = keep_memory(calloc(1, sizeof *said));
    quotation text;
    FILE *out = quotation_begin(&text);
    for (size_t i = 0; i < size; i++) {
        const char *line = lines_add(said, bytes[i]);
        if (line)
            fprintf(out, "%s|", line);
    }
    return keep_memory(quotation_end(&text));
}

Test(output, lines_are_plain_text) {
    static const char bytes[] = "one\r\n\r2\033[1;32m.5\033[0m\033(B\033[K\r\033]0;title\athree\n"
                                " \n\033]8;;\033\\a\0b\n\033[\nopen";
    cr_expect_str_eq(split(bytes, sizeof bytes - 1), "one|2.5|three|a b|");
}

Test(output, a_very_long_line_keeps_both_of_its_ends) {
    enum { SIZE = 1 << 20 };
    char *bytes = keep_memory(malloc(SIZE + 1));
    for (size_t i = 0; i < SIZE; i++)
        bytes[i] = (i < SIZE / 2 ? ".." : "ab")[i % 2];
    *stpcpy(bytes, "loss 2") = ' ';
    snprintf(bytes + SIZE - 6, 7, " 5 ms\n");
    const char *line = split(bytes, SIZE);
    cr_expect_eq(read_with("loss ([0-9.]+)", line), 2);
    cr_expect_eq(read_with("([0-9.]+) ms", line), 5);
}

Test(output, a_quoted_word_cannot_drive_a_terminal) {
    quotation text;
    quote_command(quotation_begin(&text), (char *[]){"a=b", "c=d", "é's", "\033[2J'\xff", NULL});
    cr_expect_str_eq(keep_memory(quotation_end(&text)),
                     "'a=b' c=d 'é'\\''s' $'\\033[2J\\047\\377'");
}

static const curve *curve_of(const char *text) {
    curve *made = keep_memory(calloc(1, sizeof *made));
    number found;
    for (const char *end = text + strlen(text); text < end; text++) {
        text += number_read(text, end, &found);
        curve_add(made, found);
    }
    return made;
}

static bool passes(const curve *candidate, const curve *baseline, level precision) {
    repeats *runs = keep_memory(calloc(1, sizeof *runs));
    for (int r = 0; r < 3; r++)
        repeats_add(runs, baseline);
    return curve_matches(candidate, runs, (leeway){precision});
}

Test(output, curves_are_compared_step_by_step) {
    static const struct {
        const char *baseline, *candidate;
        level precision;
        bool passes;
    } cases[] = {
        {"2.30 1.20 0.50", "2.30 1.21 0.49", LEVEL_FP32, true}, /* the last digit may round */
        {"2.30 1.20 0.50", "2.30 1.23 0.50", LEVEL_FP32, false},
        {"2.3125 1.5 0.75", "2.3125 1.6 0.75", LEVEL_FP32, false}, /* %g drops zeros */
        {"1.02 0.998 0.5", "1.03 0.998 0.5", LEVEL_FP32, true},
        {"2.0000 1.0000", "2.0000 nan", LEVEL_FP8, false},
        {"2.0000 1.0000", "2.0000 1.0000 0.5000", LEVEL_FP32, false},
        {"inf 2.0000 1.0000", "inf 2.0000 1.0000", LEVEL_FP32, true},
        {"1.0000 0.0000 -1.0000", "1.0000 0.0001 -1.0000", LEVEL_FP32, true},
        {"10.950 10.900 10.850", "10.960 10.910 10.860", LEVEL_BF16, true},
        {"10.950 10.900 10.850", "10.950 10.950 10.950", LEVEL_BF16, false}, /* learns nothing */
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        cr_expect_eq(
            passes(curve_of(cases[i].candidate), curve_of(cases[i].baseline), cases[i].precision),
            cases[i].passes, "%s", cases[i].candidate);
}

Test(output, the_last_value_of_a_long_run_is_compared) {
    static curve baseline;
    static curve candidate;
    for (int i = 1; i <= 3 * KEPT_VALUES; i++) {
        curve_add(&baseline, (number){1, 1e-6, 7});
        curve_add(&candidate, (number){i < 3 * KEPT_VALUES ? 1 : 2, 1e-6, 7});
    }
    cr_expect_not(passes(&candidate, &baseline, LEVEL_FP32));
    EXPECT_CONTAINS(autotune_last_error(), "value 3072 is 2");
}
