/* results.c - a file for `autotune-db import`, from its bytes into a cache and out again. */
#include "db/db.h"
#include "formats/results_file.h"
#include "fuzz/target.h"

/* A foreign file that could be read must make sound hints, and what was joined can be dumped. */
static void store(const results_file *file) {
    json_t *archive = file->archive ? json_incref(file->archive)
                                    : json_put(db_new_archive(), "hints", json_incref(file->hints));
    json_t *dump = NULL;
    db *scratch = NULL;
    db_changes changes;
    if (db_open_scratch(&scratch) != AUTOTUNE_OK)
        abort();
    autotune_status status = db_join(scratch, archive, &changes);
    expect_a_cause(status);
    if ((status != AUTOTUNE_OK && !file->archive) || db_dump(scratch, &dump) != AUTOTUNE_OK)
        abort();
    db_close(scratch);
    json_decref(dump);
    json_decref(archive);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    results_file file;
    autotune_status status = results_file_read(&file, as_file(data, size));
    expect_a_cause(status);
    if (status == AUTOTUNE_OK)
        store(&file);
    results_file_free(&file);
    return 0;
}
