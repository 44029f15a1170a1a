#include "search/walk.h"

#include "base/array.h"

#include <stdlib.h>

enum { COUNTING_EFFORT = 200000, SPARE_PLACEMENTS = 64 };

autotune_status walk_open(walk *self, const autotune_space *space) {
    *self = (walk){.space = space, .point = point_new(space)};
    self->placed = calloc(space->knob_count, sizeof *self->placed);
    self->first = calloc(space->knob_count, sizeof *self->first);
    return self->point && self->placed && self->first ? AUTOTUNE_OK
                                                      : OUT_OF_MEMORY("a configuration");
}

void walk_close(walk *self) {
    free(self->point);
    free(self->placed);
    free(self->first);
    *self = (walk){0};
}

/* Gives the knob at `depth` its next choice, or backs up. `backwards` is the order of choices. */
static autotune_status place(walk *self, bool backwards, bool *found) {
    const autotune_space *space = self->space;
    size_t k = self->depth;
    size_t count = space->knobs[k].choice_count;
    bool present = true;
    TRY(point_has_knob(space, self->point, k, &present));
    if (self->placed[k] == (present ? count : 1)) {
        self->placed[k] = 0;
        self->finished = k == 0;
        self->depth -= k > 0;
        return AUTOTUNE_OK;
    }
    size_t position = self->first[k] + (backwards ? count - self->placed[k] : self->placed[k]);
    position = space->knobs[k].set_aside ? self->first[k] : position % count;
    self->point[k] = present ? space->knobs[k].choices[position] : POINT_ABSENT;
    self->placed[k]++;
    breach broken;
    TRY(point_judge_knob(space, self->point, k, &broken));
    *found = !broken.found && k + 1 == space->knob_count;
    self->depth += !broken.found && !*found;
    return AUTOTUNE_OK;
}

autotune_status walk_next(walk *self, bool *found) {
    const point_set *listed = self->space->listed;
    *found = listed && self->next_listed < listed->count;
    if (*found)
        point_copy(self->space, self->point, point_set_at(listed, self->next_listed++));
    else if (listed)
        self->finished = true;
    for (; !*found && !self->finished && self->effort_left; self->effort_left--)
        TRY(place(self, false, found));
    return AUTOTUNE_OK;
}

static void restart(walk *self, random_stream *random, const int *wanted) {
    for (size_t k = 0; k < self->space->knob_count; k++) {
        const knob *at = &self->space->knobs[k];
        int position = wanted && wanted[k] != POINT_ABSENT ? knob_find_choice(at, wanted[k]) : -1;
        self->first[k] = position < 0 ? random_below(random, at->choice_count) : (size_t)position;
        self->placed[k] = 0;
    }
    self->depth = 0;
    self->finished = false;
}

/* Backing up cannot mend a bad choice many knobs back, so attempts start short and lengthen. */
autotune_status walk_draw(walk *self, random_stream *random, const int *wanted, bool *found) {
    const point_set *listed = self->space->listed;
    *found = listed && self->effort_left;
    if (*found) {
        size_t row = random_below(random, listed->count);
        point_copy(self->space, self->point, point_set_at(listed, row));
        self->effort_left -= size_min(self->effort_left, self->space->knob_count);
    }
    for (size_t attempt = 0; !*found && self->effort_left; attempt++) {
        restart(self, random, attempt < 2 || attempt % 2 ? wanted : NULL);
        size_t left = self->space->knob_count + SPARE_PLACEMENTS * (1 + attempt / 8);
        for (; left && self->effort_left && !*found && !self->finished; left--, self->effort_left--)
            TRY(place(self, attempt % 4 < 2, found));
        if (self->finished)
            break;
    }
    return AUTOTUNE_OK;
}

autotune_status walk_count(const autotune_space *space, size_t *count) {
    walk all;
    autotune_status status = walk_open(&all, space);
    all.effort_left = COUNTING_EFFORT;
    *count = 0;
    for (bool found = true; found && status == AUTOTUNE_OK; *count += found)
        status = walk_next(&all, &found);
    if (!all.finished)
        *count = SIZE_MAX;
    walk_close(&all);
    return status;
}

static autotune_status find_any(walk *self, bool *found) {
    self->effort_left = COUNTING_EFFORT;
    TRY(walk_next(self, found));
    if (*found || self->finished)
        return AUTOTUNE_OK;
    self->effort_left = WALK_LONG_EFFORT;
    return walk_draw(self, &(random_stream){0}, NULL, found);
}

static autotune_status replace_baseline(walk *self, bool required, breach broken, int *point) {
    const autotune_space *space = self->space;
    const char *pins = space->pinned ? " and pins" : "";
    bool found = false;
    TRY(find_any(self, &found));
    if (found && (space->pinned || !required)) {
        point_copy(space, point, self->point);
        return AUTOTUNE_OK;
    }
    if (found)
        autotune_set_error("the baseline, which is the first value of each knob, breaks it");
    else if (self->finished)
        autotune_set_error("the space is empty: no configuration meets all the constraints%s",
                           pins);
    else
        autotune_set_error("the space seems empty: the baseline breaks this, and a million tries "
                           "found no configuration that meets all the constraints%s",
                           pins);
    return point_blame(space, point, broken, AUTOTUNE_ERROR_INVALID);
}

autotune_status walk_to_baseline(const autotune_space *space, bool required, int *point) {
    breach broken;
    point_clear(space, point);
    TRY(point_settle(space, point, &broken));
    if (!broken.found)
        return AUTOTUNE_OK;
    walk any;
    autotune_status status = walk_open(&any, space);
    if (status == AUTOTUNE_OK)
        status = replace_baseline(&any, required, broken, point);
    walk_close(&any);
    return status;
}
