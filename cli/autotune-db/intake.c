#include "cli/autotune-db/intake.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/progress.h"

static const char *const tables[] = {"entries", "misses", "hints", "measurements"};

static autotune_status gather(db *scratch, const char *path, archive_reader *read, json_t *files) {
    json_t *summary = json_pack("{so}", "path", json_from_text(path));
    json_t *archive = NULL;
    if (json_array_append_new(files, summary) != 0)
        return OUT_OF_MEMORY("a summary");
    progress_show("reading %s", path);
    TRY(read(path, summary, &archive));
    db_changes ignored;
    autotune_status status = db_join(scratch, archive, &ignored);
    for (size_t i = 0; i < COUNT_OF(tables) && status == AUTOTUNE_OK; i++) {
        size_t count = json_array_size(json_object_get(archive, tables[i]));
        if (json_object_set_new(summary, tables[i], json_integer((json_int_t)count)) != 0)
            status = OUT_OF_MEMORY("a summary");
    }
    json_decref(archive);
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "%s", path);
}

static void print_file(const json_t *summary) {
    char counts[256] = "";
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (json_number_at(summary, tables[i]) > 0)
            text_append(counts, sizeof counts, "%s%s: %.0f", *counts ? ", " : "", tables[i],
                        json_number_at(summary, tables[i]));
    if (json_number_at(summary, "results") > 0)
        text_append(counts, sizeof counts, ", results: %.0f", json_number_at(summary, "results"));
    print_field("read", "%s (%s)", json_text_at(summary, "path"), *counts ? counts : "nothing");
    const json_t *skipped = json_object_get(summary, "skipped");
    size_t count = json_array_size(skipped);
    if (count)
        print_field("skipped", "%zu line%s", count, count == 1 ? "" : "s");
    for (size_t i = 0; i < count; i++) {
        const json_t *note = json_array_get(skipped, i);
        print_field("", "line %.0f: %s", json_number_at(note, "line"),
                    json_text_at(note, "reason"));
    }
}

static autotune_status print_outcome(const arguments *given, const char *path, json_t *files,
                                     db_changes changes) {
    if (given->flags[FLAG_JSON].text)
        return print_new_json(json_pack("{so sO sI sI sI}", "db", json_from_text(path), "files",
                                        files, "added", (json_int_t)changes.added, "replaced",
                                        (json_int_t)changes.replaced, "unchanged",
                                        (json_int_t)changes.unchanged));
    for (size_t i = 0; i < json_array_size(files); i++)
        print_file(json_array_get(files, i));
    print_field("cache", "%s: %zu added, %zu replaced, %zu unchanged", path, changes.added,
                changes.replaced, changes.unchanged);
    return AUTOTUNE_OK;
}

static autotune_status commit(const arguments *given, db *scratch, json_t *files) {
    json_t *archive = NULL;
    TRY(db_dump(scratch, &archive));
    cache_view cache;
    db_changes changes;
    autotune_status status = cache_create(&cache, given);
    if (status == AUTOTUNE_OK)
        status = db_join(cache.file, archive, &changes);
    if (status == AUTOTUNE_OK)
        status = print_outcome(given, cache.path, files, changes);
    cache_close(&cache);
    json_decref(archive);
    return status;
}

autotune_status take_in(const arguments *given, archive_reader *read) {
    db *scratch = NULL;
    json_t *files = json_array();
    autotune_status status = db_open_scratch(&scratch);
    db_watch(scratch, progress_of_records);
    for (size_t i = 0; i < given->operand_count && status == AUTOTUNE_OK; i++)
        status = gather(scratch, given->operands[i], read, files);
    if (status == AUTOTUNE_OK)
        status = commit(given, scratch, files);
    db_close(scratch);
    json_decref(files);
    return status;
}
