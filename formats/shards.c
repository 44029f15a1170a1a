#include "formats/shards.h"

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/json_file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define USUAL_NAME "model.safetensors"
#define INDEX_ENDING ".index.json"

enum { MOST_SHARDS = 512 }; /* each stays open, and a process may have 1,024 files */

/* A folder that has neither is said to lack the usual file. */
static autotune_status locate(shards *self, const char *path) {
    struct stat found;
    bool is_folder = stat(path, &found) == 0 && S_ISDIR(found.st_mode);
    const char *inside = text_ends_with(path, "/") ? USUAL_NAME : "/" USUAL_NAME;
    char *whole = NULL;
    if (asprintf(&whole, "%s%s" INDEX_ENDING, path, is_folder ? inside : "") < 0)
        return OUT_OF_MEMORY(path);
    bool has_index = is_folder && access(whole, F_OK) == 0;
    char *ending = whole + strlen(whole) - strlen(INDEX_ENDING);
    *ending = '\0';
    if (has_index && access(whole, F_OK) != 0)
        *ending = *INDEX_ENDING;
    self->path = whole;
    return AUTOTUNE_OK;
}

static autotune_status add_file(shards *self, const char *path) {
    safetensors *file = ARRAY_PUSH(self->files, self->count);
    return file ? safetensors_open(file, path) : OUT_OF_MEMORY("a list of files");
}

/* An index comes with downloaded weights, so it may name only files beside itself. */
static autotune_status add_shard(shards *self, const char *name) {
    const char *slash = strrchr(self->path, '/');
    char *path = NULL;
    if (!*name || strchr(name, '/'))
        return INVALID("weight_map must give each tensor the name of a file in the same folder");
    if (self->count == MOST_SHARDS)
        return INVALID("it has more shards than the limit of %d", MOST_SHARDS);
    if (asprintf(&path, "%.*s%s", slash ? (int)(slash + 1 - self->path) : 0, self->path, name) < 0)
        return OUT_OF_MEMORY("a path");
    autotune_status status = add_file(self, path);
    free(path);
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "%.200s", name);
}

/* `opened` has each shard's name, to its place among the files. */
static autotune_status follow_index(shards *self, json_t *map, json_t *opened) {
    const char *tensor = NULL;
    json_t *named = NULL;
    if (json_object_size(map) == 0)
        return INVALID("not an index of safetensors files: it has no weight_map");
    json_object_foreach(map, tensor, named) {
        const char *name = json_is_string(named) ? json_string_value(named) : "";
        if (!json_object_get(opened, name)) {
            if (json_object_set_new(opened, name, json_integer((json_int_t)self->count)) != 0)
                return OUT_OF_MEMORY("a list of files");
            TRY(add_shard(self, name));
        }
        if (!safetensors_find(&self->files[json_integer_at(opened, name)], tensor))
            return INVALID("%.200s lacks tensor '%.200s', which the index puts there", name,
                           tensor);
    }
    return AUTOTUNE_OK;
}

autotune_status shards_open(shards *self, const char *path) {
    *self = (shards){0};
    TRY(locate(self, path));
    if (!text_ends_with(self->path, INDEX_ENDING))
        return add_file(self, self->path);
    json_t *index = NULL;
    autotune_status status = json_file_read(self->path, &index);
    if (status != AUTOTUNE_OK) { /* its error has the path already */
        free(self->path);
        self->path = NULL;
        return status;
    }
    json_t *opened = json_object();
    status = follow_index(self, json_member(index, "weight_map"), opened);
    json_decref(opened);
    json_decref(index);
    return status;
}

void shards_close(shards *self) {
    for (size_t i = 0; i < self->count; i++)
        safetensors_close(&self->files[i]);
    free(self->files);
    free(self->path);
    *self = (shards){0};
}
