/* import.c - autotune-db import */
#include "cli/autotune-db/intake.h"

#include "base/error.h"
#include "formats/results_file.h"

static autotune_status make_archive(const results_file *file, json_t *summary, json_t **archive) {
    json_int_t results = 0;
    for (size_t i = 0; i < json_array_size(file->hints); i++)
        results +=
            (json_int_t)json_array_size(json_object_get(json_array_get(file->hints, i), "results"));
    if (json_object_update_new(summary, json_pack("{ss sI sO}", "format", file->format, "results",
                                                  results, "skipped", file->skipped)) != 0)
        return OUT_OF_MEMORY("a summary");
    *archive = file->archive ? json_incref(file->archive)
                             : json_put(db_new_archive(), "hints", json_incref(file->hints));
    return *archive ? AUTOTUNE_OK : OUT_OF_MEMORY("the hints");
}

static autotune_status read_file(const char *path, json_t *summary, json_t **archive) {
    if (db_is_sqlite(path))
        return INVALID("%s is a database; 'autotune-db merge' reads another cache", path);
    results_file file;
    autotune_status status = results_file_read(&file, path);
    if (status == AUTOTUNE_OK)
        status = make_archive(&file, summary, archive);
    results_file_free(&file);
    return status;
}

static autotune_status run(const arguments *given) {
    return take_in(given, read_file);
}

const command import_command = {
    .name = "import",
    .operand = "FILE...",
    .summary = "read our JSON, or another tuner's results as hints",
    .details = "Reads what 'autotune-db export' wrote as JSON, TunableOp's results, T4 results or\n"
               "a Kernel Tuner cache. Other tuners' results become hints: a search tries their\n"
               "best first, and checks and times it like any other. If any file is bad, nothing\n"
               "changes. To read another cache file, use merge.",
    .example = "import tunableop_results0.csv",
    .run = run,
};
