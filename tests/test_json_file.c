/* JSON files as people save them. */
#include "base/array.h"
#include "formats/json_file.h"
#include "formats/text_file.h"
#include "tests/support/sandbox.h"

#include <unistd.h>
#include <zlib.h>

TestSuite(json_file, SANDBOXED);

#define WRITE(literal) write_file("in.json", literal, sizeof(literal) - 1)

static void expect_seven(void) {
    json_t *root = NULL;
    EXPECT_OK(json_file_read("in.json", &root));
    cr_assert_eq(json_integer_value(json_member(keep_json(root), "a")), 7);
}

Test(json_file, every_encoding_reads_the_same) {
    WRITE("\xEF\xBB\xBF\r\n{\r\n\r\n  \"a\" : 7\r\n}\r\n\r\n");
    expect_seven();
    WRITE("\xFF\xFE{\0\"\0a\0\"\0:\0007\0}\0");
    expect_seven();
    WRITE("\xFE\xFF\0{\0\"\0a\0\"\0:\0007\0}");
    expect_seven();

    gzFile packed = gzopen("in.json", "wb");
    gzputs(packed, "{\"a\": 7}");
    gzclose(packed);
    expect_seven();
    json_t *root = NULL;
    cr_assert_eq(truncate("in.json", 14), 0);
    EXPECT_INVALID(json_file_read("in.json", &root), "gzip data is damaged or cut short");
}

Test(json_file, errors_name_the_line_and_the_cause) {
    static const char *const cases[][3] = {
        {" \r\n", "in.json: ", "the file is empty"},
        {"{\n\"a\": 1,\n}", "in.json: line 3: ", "remove the comma"},
        {"{\n// why\n}", "in.json: line 2: ", "no comments"},
        {"{'a': 1}", "in.json: line 1: ", "double quotes"},
        {"{\"a\": 1,\r\n\"a\": 2}", "in.json: line 2: ", "duplicate object key"},
        {"[\n1,\n2", "in.json: line 3: ", "cut short"},
        {"[\"caf\xE9\"]", "in.json: line 1: ", "save the file as UTF-8"},
        {"[\x1B]", "in.json: line 1: ", "near '?'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *root = NULL;
        write_file("in.json", cases[i][0], strlen(cases[i][0]));
        EXPECT_INVALID(json_file_read("in.json", &root), cases[i][1]);
        EXPECT_CONTAINS(autotune_last_error(), cases[i][2]);
        cr_assert_null(root);
    }
}

Test(json_file, what_is_no_text_file_is_refused) {
    json_t *root = NULL;
    EXPECT_ERROR(json_file_read("in.json", &root), AUTOTUNE_ERROR_IO, "in.json: No such file");
    EXPECT_ERROR(json_file_read(".", &root), AUTOTUNE_ERROR_IO, "Is a directory");
    WRITE("{}\0{}");
    EXPECT_INVALID(json_file_read("in.json", &root), "not a text file");
    cr_assert_eq(truncate("in.json", (off_t)TEXT_FILE_USUAL_MIB << 20), 0);
    EXPECT_INVALID(json_file_read("in.json", &root), "smaller than 256 MiB");
}

Test(json_file, a_key_matches_in_any_case_but_the_exact_one_wins) {
    json_t *root =
        keep_json(json_pack("{si si si sn}", "NAME", 1, "Name", 2, " size ", 3, "Stream"));
    cr_assert_eq(json_integer_value(json_member(root, "Name")), 2);
    cr_assert_eq(json_integer_value(json_member(root, "name")), 1);
    cr_assert_eq(json_integer_value(json_member(root, "Size")), 3);
    cr_assert_null(json_member(root, "Stream"));
    cr_assert_null(json_member(root, "Nam"));
    cr_assert_null(json_member(NULL, "Name"));
}
