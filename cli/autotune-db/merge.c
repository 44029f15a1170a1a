/* merge.c - autotune-db merge */
#include "cli/autotune-db/intake.h"

#include "base/error.h"
#include "cli/autotune-db/selection.h"

static autotune_status read_cache(const char *path, json_t *summary, json_t **archive) {
    (void)summary;
    db_patience patience = CACHE_PATIENCE;
    db *source = NULL;
    TRY(db_open(path, false, &patience, &source));
    if (!source)
        return FAIL(AUTOTUNE_ERROR_IO, "%s: there is no cache there", path);
    autotune_status status = db_dump(source, archive);
    db_close(source);
    TRY(status);
    /* A search that is still running would arrive again, a little longer, at each merge. */
    json_t *entries = json_object_get(*archive, "entries");
    for (size_t i = json_array_size(entries); i-- > 0;)
        if (!is_finished(json_array_get(entries, i)))
            json_array_remove(entries, i);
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
