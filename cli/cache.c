#include "cli/cache.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/progress.h"

static autotune_status open_view(cache_view *self, const arguments *given, bool create) {
    *self = (cache_view){.patience = CACHE_PATIENCE};
    TRY(db_locate(given->flags[FLAG_DB].text, &self->path));
    TRY(db_open(self->path, create, &self->patience, &self->file));
    db_watch(self->file, progress_of_records);
    return AUTOTUNE_OK;
}

autotune_status cache_open(cache_view *self, const arguments *given) {
    return open_view(self, given, false);
}

autotune_status cache_create(cache_view *self, const arguments *given) {
    return open_view(self, given, true);
}

void cache_close(cache_view *self) {
    progress_clear();
    db_close(self->file);
    free(self->path);
}

autotune_status cache_show(const arguments *given,
                           autotune_status (*show)(const cache_view *cache,
                                                   const arguments *given)) {
    cache_view cache;
    autotune_status status = cache_open(&cache, given);
    if (status == AUTOTUNE_OK)
        status = show(&cache, given);
    cache_close(&cache);
    return status;
}

autotune_status cache_validate_id(const arguments *given) {
    int64_t id = 0;
    for (size_t i = 0; i < given->operand_count; i++)
        if (!text_to_integer(given->operands[i], &id))
            return INVALID("'%s' is not an entry's id; 'autotune-db inspect' lists them",
                           given->operands[i]);
    return AUTOTUNE_OK;
}

autotune_status cache_get_entry(const cache_view *self, const char *id, json_t **entry) {
    int64_t number = 0;
    text_to_integer(id, &number);
    *entry = NULL;
    if (self->file)
        TRY(db_get_entry(self->file, number, entry));
    return *entry ? AUTOTUNE_OK : INVALID("%s has no entry %s", self->path, id);
}
