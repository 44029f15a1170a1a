/* selection.h - the records that an ID, --model and --device pick out. */
#ifndef CLI_SELECTION_H
#define CLI_SELECTION_H

#include "cli/cache.h"

/* A command that filters has these as its first own flags. */
enum { OWN_MODEL, OWN_DEVICE, OWN_AFTER_FILTERS };
#define FILTER_FLAGS                                                                               \
    [OWN_MODEL] = {"--model", "TEXT", "only those whose signature has this text, in any case",     \
                   TEXT},                                                                          \
    [OWN_DEVICE] = {"--device", "TEXT", "only those whose device has it, such as cpu or H100",     \
                    TEXT}

bool has_filters(const arguments *given);
/* Takes out of an array of entries, misses, hints or measurements those that do not match. */
void apply_filters(const arguments *given, json_t *records);

typedef autotune_status record_lister(db *from, json_t **records);
/* An empty array if there is no cache yet. */
autotune_status select_records(const cache_view *cache, const arguments *given, record_lister *list,
                               json_t **records);

/* Those that the operands name, each of which must exist, or else all; then filtered. */
autotune_status select_entries(const cache_view *cache, const arguments *given, json_t **entries);

bool is_finished(const json_t *entry);
/* Takes out single ops and unfinished searches, and returns how many. */
size_t keep_answers(json_t *entries);

#endif
