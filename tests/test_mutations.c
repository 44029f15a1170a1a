/* Seeded damage to each kind of file that we parse: it is read, or refused by name. */
#include "base/array.h"
#include "base/random.h"
#include "formats/csv_recording.h"
#include "formats/idx.h"
#include "tests/support/sandbox.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(mutations, SANDBOXED);

#define NAME "damaged.file"

static void expect_read_or_refused(const char *whole, size_t size,
                                   autotune_status (*reader)(void)) {
    enum { ROUNDS = 2000 };
    random_stream random = {1};
    char *copy = keep_memory(malloc(size));
    size_t refused = 0;
    write_file(NAME, whole, size);
    EXPECT_OK(reader());
    for (int round = 0; round < ROUNDS; round++) {
        memcpy(copy, whole, size);
        for (int edit = round % 3; edit >= 0; edit--)
            copy[random_below(&random, size)] =
                (char)(round % 2 ? whole[random_below(&random, size)]
                                 : (char)random_below(&random, 256));
        unlink(NAME); /* some file systems flush a file that is overwritten */
        write_file(NAME, copy, round % 5 ? size : random_below(&random, size));
        autotune_status status = reader();
        refused += status != AUTOTUNE_OK;
        if (status != AUTOTUNE_OK &&
            (status != AUTOTUNE_ERROR_INVALID || !strstr(autotune_last_error(), NAME)))
            cr_assert_fail("round %d: %s", round, autotune_last_error());
    }
    cr_expect(refused > 0 && refused < ROUNDS, "%zu refused", refused);
}

static autotune_status read_recording(void) {
    recording file;
    autotune_status status = recording_read(&file, NAME);
    recording_free(&file);
    return status;
}

Test(mutations, of_a_recorded_space) {
    static const char text[] = "n,k,time_ms\r\n16,\"a \"\"x\"\"\",1.5\n32,a,\n# note\n16,b,2e0\n";
    expect_read_or_refused(text, sizeof text - 1, read_recording);
}

Test(mutations, an_oversized_table_is_refused_unread) {
    write_file(NAME, "n,time_ms\n", 10);
    cr_assert_eq(truncate(NAME, (off_t)1 << 28), 0);
    EXPECT_INVALID(read_recording(), NAME ": a CSV file must be smaller than 256 MiB");
}

static autotune_status read_idx(void) {
    idx_array array;
    autotune_status status = idx_read(NAME, &array);
    free(array.data);
    return status;
}

Test(mutations, of_an_idx_file) {
    static const char data[] = "\0\0\10\3\0\0\0\2\0\0\0\2\0\0\0\3ghijklmnopqr";
    expect_read_or_refused(data, sizeof data - 1, read_idx);
}
