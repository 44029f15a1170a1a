#include "cli/cache.h"

#include "base/error.h"
#include "base/text.h"

autotune_status cache_open(cache_view *self, const arguments *given) {
    *self = (cache_view){.patience = {5, 30}};
    TRY(db_locate(given->flags[FLAG_DB].text, &self->path));
    return db_open(self->path, false, &self->patience, &self->file);
}

void cache_close(cache_view *self) {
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
    if (given->operand && !text_to_integer(given->operand, &id))
        return INVALID("'%s' is not an entry's id; 'autotune-db inspect' lists them",
                       given->operand);
    return AUTOTUNE_OK;
}

autotune_status cache_get_entry(const cache_view *self, const arguments *given, json_t **entry) {
    int64_t id = 0;
    text_to_integer(given->operand, &id);
    *entry = NULL;
    if (self->file)
        TRY(db_get_entry(self->file, id, entry));
    return *entry ? AUTOTUNE_OK : INVALID("%s has no entry %s", self->path, given->operand);
}
