#include "cli/playback.h"

#include "base/array.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A file's names may hold spaces, and its values commas, which a space's cannot. So knobs go by
 * their numbers, and a comma becomes a semicolon. */
static autotune_status declare_knob(autotune_space *space, const json_t *values) {
    size_t size = 1;
    for (size_t v = 0; v < json_array_size(values); v++)
        size += json_string_length(json_array_get(values, v)) + 1;
    char *list = calloc(size, 1);
    if (!list)
        return OUT_OF_MEMORY("a knob");
    char *end = list;
    for (size_t v = 0; v < json_array_size(values); v++) {
        end = stpcpy(end, v ? "," : "");
        for (const char *at = json_string_value(json_array_get(values, v)); *at; at++)
            *end++ = *(*at == ',' ? ";" : at);
    }
    char name[32];
    snprintf(name, sizeof name, "%zu", space->knob_count + 1);
    autotune_status status = autotune_space_add(space, name, list);
    free(list);
    return status;
}

static autotune_status declare(playback *self, autotune_space *declared) {
    const char *name = NULL;
    const json_t *values = NULL;
    json_object_foreach(self->file.knobs, name, values) {
        autotune_status status = declare_knob(declared, values);
        if (status != AUTOTUNE_OK)
            return FAIL_WITHIN(status, "%s: column '%.100s'", self->file.path, name);
    }
    return space_resolve(declared, NULL, &self->space);
}

static autotune_status list_rows(playback *self) {
    const recording *file = &self->file;
    self->rows.width = file->knob_count;
    self->optimum_ms = INFINITY;
    for (size_t row = 0; row < file->row_count; row++) {
        size_t index = 0;
        TRY(point_set_add(&self->rows, file->rows + row * file->knob_count, &index));
        if (index != row)
            return INVALID(
                "%s: line %zu: the same configuration as line %zu; keep one row for each",
                file->path, file->lines[row], file->lines[index]);
        self->optimum_ms = fmin(self->optimum_ms, file->ms[row]);
    }
    self->space->listed = &self->rows;
    return AUTOTUNE_OK;
}

autotune_status playback_open(playback *self, const char *path) {
    *self = (playback){0};
    TRY(recording_read(&self->file, path));
    autotune_space *declared = autotune_space_new();
    autotune_status status = declared ? declare(self, declared) : AUTOTUNE_ERROR_MEMORY;
    autotune_space_free(declared);
    return status == AUTOTUNE_OK ? list_rows(self) : status;
}

void playback_close(playback *self) {
    autotune_space_free(self->space);
    point_set_clear(&self->rows);
    recording_free(&self->file);
}

/* How one of our knobs reads in another file. */
typedef struct translation {
    size_t column;
    int *values; /* ours for each of theirs, or POINT_ABSENT */
} translation;

static autotune_status translate(const recording *other, const char *name, const json_t *ours,
                                 translation *into) {
    const json_t *theirs = json_object_get(other->knobs, name);
    if (!theirs)
        return INVALID("%s: the header has no column '%.100s', so it is no prior for this space",
                       other->path, name);
    for (void *at = json_object_iter(other->knobs); json_object_iter_value(at) != theirs;
         at = json_object_iter_next(other->knobs, at))
        into->column++;
    into->values = calloc(json_array_size(theirs), sizeof *into->values);
    if (!into->values)
        return OUT_OF_MEMORY("a prior");
    for (size_t t = 0; t < json_array_size(theirs); t++) {
        into->values[t] = POINT_ABSENT;
        for (size_t v = 0; v < json_array_size(ours); v++)
            if (json_equal(json_array_get(ours, v), json_array_get(theirs, t)))
                into->values[t] = (int)v;
    }
    return AUTOTUNE_OK;
}

static autotune_status add_rows(const playback *self, const recording *other, size_t source,
                                strategy *chooser, translation *knobs, int *point) {
    const char *name = NULL;
    const json_t *values = NULL;
    size_t count = 0;
    json_object_foreach(self->file.knobs, name, values) {
        TRY(translate(other, name, values, &knobs[count++]));
    }
    for (size_t row = 0; row < other->row_count; row++) {
        for (size_t k = 0; k < count; k++)
            point[k] = knobs[k].values[other->rows[row * other->knob_count + knobs[k].column]];
        if (point_set_has(&self->rows, point))
            TRY(priors_add(&chooser->priors, source, point, other->ms[row]));
    }
    return AUTOTUNE_OK;
}

autotune_status playback_add_prior(const playback *self, const recording *other, size_t source,
                                   strategy *chooser) {
    if (source >= MOST_PRIORS)
        return INVALID("%s: there can be at most %d priors", other->path, MOST_PRIORS);
    translation *knobs = calloc(self->file.knob_count, sizeof *knobs);
    int *point = point_new(self->space);
    autotune_status status = knobs && point ? add_rows(self, other, source, chooser, knobs, point)
                                            : OUT_OF_MEMORY("a prior");
    for (size_t k = 0; knobs && k < self->file.knob_count; k++)
        free(knobs[k].values);
    free(knobs);
    free(point);
    return status;
}

autotune_status playback_ask(const playback *self, strategy *chooser, size_t trials, size_t *row) {
    *row = NO_POINT;
    chooser->affordable = trials - size_min(trials, chooser->past.points.count);
    if (chooser->affordable == 0)
        return AUTOTUNE_OK;
    int *point = point_new(self->space);
    bool found = false;
    autotune_status status =
        point ? strategy_propose(chooser, point, &found) : AUTOTUNE_ERROR_MEMORY;
    if (found)
        *row = point_set_find(&self->rows, point);
    free(point);
    return status;
}

autotune_status playback_tell(const playback *self, strategy *chooser, size_t row, double ms) {
    return history_add(&chooser->past, point_set_at(&self->rows, row), ms);
}
