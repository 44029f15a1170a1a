/* merge.c - autotune-db merge */
#include "cli/autotune-db/intake.h"

#include "base/error.h"
#include "cli/autotune-db/selection.h"
#include "cli/progress.h"

/* A search that is still running would arrive again, a little longer, at each merge. */
static bool is_worth_copying(const json_t *entry, const void *unused) {
    (void)unused;
    return is_finished(entry);
}

static autotune_status read_cache(const char *path, json_t *summary, json_t **archive) {
    (void)summary;
    db_patience patience = CACHE_PATIENCE;
    db *source = NULL;
    TRY(db_open(path, false, &patience, &source));
    if (!source)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: there is no cache there", path);
    db_watch(source, progress_of_records);
    autotune_status status = db_dump(source, archive);
    db_close(source);
    TRY(status);
    json_keep(json_object_get(*archive, "entries"), is_worth_copying, NULL);
    return AUTOTUNE_OK;
}

static autotune_status run(const arguments *given) {
    return take_in(given, read_cache);
}

const command merge_command = {
    .name = "merge",
    .operand = "DB...",
    .summary = "join other caches to this one",
    .details = "Copies the finished entries, misses, hints and measurements of each DB into the\n"
               "cache. Of two answers to one question, a complete search wins, then the larger\n"
               "budget, then the newer. Repeating a merge, or changing its order, changes nothing.",
    .example = "merge node1.db node2.db --db team.db",
    .run = run,
};
