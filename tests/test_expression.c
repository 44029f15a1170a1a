/* Constraints mean what they mean in Python. */
#include "base/array.h"
#include "base/random.h"
#include "search/walk.h"
#include "tests/support/sandbox.h"

#include <string.h>

TestSuite(expression, SANDBOXED);

static autotune_status count_points(autotune_space *declared, size_t *count) {
    autotune_space *space = NULL;
    autotune_status status = space_resolve(declared, NULL, &space);
    if (status == AUTOTUNE_OK)
        status = walk_count(space, count);
    autotune_space_free(space);
    autotune_space_free(declared);
    return status;
}

static autotune_status holds(const char *source, size_t *count) {
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "n", "-7");
    autotune_space_add(space, "rate", "1e-3");
    autotune_space_add(space, "name", "it's bf16");
    autotune_space_add(space, "flag", "False");
    autotune_space_require(space, source);
    return count_points(space, count);
}

Test(expression, these_are_true_and_their_negations_false) {
    const char *const truths[] = {
        "n // 2 == -4 and n % 3 == 2 and 7 % -3 == -2 and n / 2 == -3.5",
        "7.5 // -2 == -4 and -7.5 % 2 == .5 and 32 % (8 * 8 / 16) == 0",
        "-2 ** 2 == -4 and 2 ** 3 ** 2 == 512 and 2 ** -1 == 0.5",
        "1 + 2 * 3 - 4 - 1 == 2 and 24 / 4 / 2 == 3 and --n == +n",
        "1 << 2 + 1 == 8 and n >> 1 == -4 and ~n == 6 and 6 & 3 | 8 ^ 1 == 11",
        "-8 < n <= -7 != 3 and not 3 < 2 < 1 / 0 and (1 < 2) < 2",
        "not n == 7 and not not n and (not n) == 0",
        "(0 or 5) == 5 and (3 and 4) == 4 and (n or 1 / 0) and not (flag and 1 / 0)",
        "True or False and False",
        "(1 if flag else 2 if n else 3) == 2",
        "n in (1, -7) and n not in [1, 2,] and n in {-7.0} and n in (-7,) and n not in ()",
        "name == \"it's bf16\" == 'it\\'s bf16' and 'bf16' in name and name != 16 and 'a' < 'b'",
        "min(3, n, 2) == n and max(1, 2.5) == 2.5 and abs(n) == 7 and int(n / 2) == -3",
        "0 < rate < 1e-2 and 1_000 == 0x3e8 == 0o1750 and 0b11 == 3 and True + True == 2",
        "9007199254740993 != 9007199254740992",
        "n < 0 # a comment\n"};
    for (size_t i = 0; i < COUNT_OF(truths); i++) {
        char negated[256];
        size_t count = 0;
        EXPECT_OK(holds(truths[i], &count));
        cr_expect_eq(count, 1, "%s", truths[i]);
        snprintf(negated, sizeof negated, "not (%s)", truths[i]);
        EXPECT_OK(holds(negated, &count));
        cr_expect_eq(count, 0, "%s", negated);
    }
}

Test(expression, errors_give_the_column_and_the_cause) {
    const char *const cases[][2] = {{"", "column 1: expected a value, but the expression ends"},
                                    {"n = 1", "column 3: write '==' for '='"},
                                    {"n && flag", "column 3: write 'and' for '&&'"},
                                    {"!flag", "column 1: write 'not' for '!'"},
                                    {"(n < 1", "column 7: expected )"},
                                    {"n < 1)", "column 6: expected an operator, found ')'"},
                                    {"name == 'x", "column 9: the quote is never closed"},
                                    {"n not 3", "column 7: expected in"},
                                    {"1 + not n", "column 5: expected a value, found 'not'"},
                                    {"open(name)", "column 1: expected one of the functions"},
                                    {"abs(1, 2)", "abs() takes one argument"},
                                    {"12abc", "'12abc' is not a 64-bit number"},
                                    {"99999999999999999999 > 1", "is not a 64-bit number"},
                                    {"name * 2", "column 6: cannot do arithmetic on the text"},
                                    {"9 ** 99", "a number is too large"},
                                    {"1 << 64", "a number is too large"},
                                    {"(-9223372036854775807 - 1) // -1", "a number is too large"},
                                    {"1.5 & 1", "bit operations need integers"},
                                    {"n == (1, 2)", "a list may only follow 'in'"},
                                    {"n in 3", "'in' needs a list"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t count = 0;
        EXPECT_INVALID(holds(cases[i][0], &count), cases[i][1]);
    }
}

Test(expression, depth_and_length_are_bounded) {
    const char *const pieces[] = {"(", "-", "not ", "1+", "2**"};
    char *text = keep_memory(calloc(100000, 1));
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        char *end = text;
        for (int n = 0; n < 10000; n++)
            end = stpcpy(end, pieces[i]);
        EXPECT_INVALID(holds(text, &count), "nests more than 200 deep");
    }
    memset(text, '1', 99999);
    EXPECT_INVALID(holds(text, &count), "longer than 65536");
}

Test(expression, any_string_of_tokens_gives_an_answer_or_a_placed_error) {
    const char *const tokens[] = {"n",  "rate", "name", "0",  "63", "2.5", "'x'",  "(",    ")",
                                  "[",  "]",    ",",    "+",  "-",  "*",   "/",    "//",   "%",
                                  "**", "<<",   ">>",   "&",  "~",  "<",   "==",   "in",   "not",
                                  "or", "and",  "if",   "\\", "'",  "#",   "else", "min(", "int("};
    random_stream random = {1};
    int answers = 0;
    for (int i = 0; i < 30000; i++) {
        char text[128];
        char *end = text;
        size_t count = 0;
        for (size_t n = 1 + random_below(&random, 7); n > 0; n--)
            end = stpcpy(stpcpy(end, tokens[random_below(&random, n % 2 ? 9 : COUNT_OF(tokens))]),
                         " ");
        if (holds(text, &count) == AUTOTUNE_OK)
            answers++;
        else if (!strstr(autotune_last_error(), "column"))
            cr_assert_fail("%s: %s", text, autotune_last_error());
    }
    cr_expect_gt(answers, 3000);
}

Test(expression, a_walk_visits_exactly_the_valid_points) {
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "x", "1,2,4,8,16,32,64");
    autotune_space_add(space, "y", "1,3,9,27");
    autotune_space_add(space, "z", "0,1,2");
    autotune_space_when(space, "z", "y > 1");
    autotune_space_require(space, "8 <= x * y <= 256");
    autotune_space_require(space, "z != 1 or x % 4 == 0");
    size_t expected = 0;
    size_t count = 0;
    for (int x = 1; x <= 64; x *= 2)
        for (int y = 1; y <= 27; y *= 3)
            if (x * y >= 8 && x * y <= 256)
                expected += y == 1 ? 1 : 2 + (x % 4 == 0);
    EXPECT_OK(count_points(space, &count));
    cr_expect_eq(count, expected);
}
