#include "cli/autotune/gemm_requests.h"

#include "base/array.h"
#include "base/error.h"
#include "db/db.h"
#include "formats/tunableop.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

autotune_status gemm_requests_skip(gemm_requests *self, const json_t *origin, const char *reason) {
    json_t *note = json_put(json_deep_copy(origin), "reason", json_from_text(reason));
    self->skipped = json_push(self->skipped, note);
    return self->skipped ? AUTOTUNE_OK : OUT_OF_MEMORY("the report");
}

/* `shape` is NULL for one that is skipped. A cache has no lines, so its `line` is 0. */
static autotune_status add(gemm_requests *self, const char *path, size_t line, const char *text,
                           const gemm_shape *shape, const char *reason, json_t *miss) {
    json_t *origin = json_pack("{so so so}", "file", json_from_text(path), "line",
                               line ? json_integer((json_int_t)line) : json_null(), "text",
                               json_from_text(text));
    gemm_request *item = origin && shape ? ARRAY_PUSH(self->items, self->count) : NULL;
    if (item) {
        *item = (gemm_request){*shape, origin, json_incref(miss)};
        return AUTOTUNE_OK;
    }
    autotune_status status =
        origin && !shape ? gemm_requests_skip(self, origin, reason) : OUT_OF_MEMORY("the shapes");
    json_decref(origin);
    return status;
}

static autotune_status read_csv(gemm_requests *self, const char *path) {
    tunableop_file file;
    autotune_status status = tunableop_read(&file, path);
    for (size_t i = 0; i < file.line_count && status == AUTOTUNE_OK; i++) {
        const tunableop_line *line = &file.lines[i];
        char text[TUNABLEOP_TEXT_SIZE];
        snprintf(text, sizeof text, "%s,%s", line->op, line->params);
        status = add(self, path, line->number, text,
                     line->kind == TUNABLEOP_GEMM ? &line->shape : NULL, line->why, NULL);
    }
    tunableop_free(&file);
    return status;
}

/* Other workloads' misses are their own programs' to tune. */
static autotune_status read_cache(gemm_requests *self, const char *path) {
    db_patience patience = {5, 30};
    db *cache = NULL;
    json_t *misses = NULL;
    autotune_status status = db_open(path, false, &patience, &cache);
    if (cache)
        status = db_list_misses(cache, &misses);
    for (size_t i = 0; i < json_array_size(misses) && status == AUTOTUNE_OK; i++) {
        json_t *miss = json_array_get(misses, i);
        const char *signature = json_text_at(miss, "signature");
        gemm_shape shape;
        if (strncmp(signature, "gemm ", 5) == 0)
            status = add(self, path, 0, signature,
                         gemm_shape_from_signature(&shape, signature) ? &shape : NULL,
                         "it is not a signature that this version of autotune writes", miss);
    }
    json_decref(misses);
    db_close(cache);
    return status;
}

/* Never a pipe, whose first bytes would be lost. */
static bool is_database(const char *path) {
    static const char magic[] = "SQLite format 3";
    char start[sizeof magic] = "";
    struct stat known;
    FILE *file = stat(path, &known) == 0 && S_ISREG(known.st_mode) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    bool is = fread(start, sizeof start, 1, file) == 1 && memcmp(start, magic, sizeof magic) == 0;
    fclose(file);
    return is;
}

autotune_status gemm_requests_read(gemm_requests *self, const char *const *paths, size_t count) {
    *self = (gemm_requests){.skipped = json_array()};
    for (size_t i = 0; i < count; i++)
        TRY(is_database(paths[i]) ? read_cache(self, paths[i]) : read_csv(self, paths[i]));
    return AUTOTUNE_OK;
}

void gemm_requests_free(gemm_requests *self) {
    for (size_t i = 0; i < self->count; i++) {
        json_decref(self->items[i].origin);
        json_decref(self->items[i].miss);
    }
    free(self->items);
    json_decref(self->skipped);
}
