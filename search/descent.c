#include "search/descent.h"

#include "search/neighbour.h"

#include <stdlib.h>

/* A smaller gain is as likely noise, and each move makes all neighbours new again. */
static const double worth_moving = 0.995;

autotune_status descent_open(descent *self, const autotune_space *space, const bool *wanted) {
    *self = (descent){.knobs = calloc(space->knob_count, sizeof *self->knobs)};
    if (!self->knobs)
        return OUT_OF_MEMORY("a strategy");
    for (size_t k = 0; k < space->knob_count; k++) {
        if (wanted && !wanted[k])
            continue;
        size_t at = self->knob_count++;
        for (; at && space->knobs[self->knobs[at - 1]].alone_ms < space->knobs[k].alone_ms; at--)
            self->knobs[at] = self->knobs[at - 1];
        self->knobs[at] = k;
    }
    return AUTOTUNE_OK;
}

void descent_close(descent *self) {
    free(self->knobs);
    *self = (descent){0};
}

void descent_restart(descent *self, const history *past) {
    self->since = self->centre = past->points.count;
    self->choice = 0;
}

static void follow_best(descent *self, const history *past) {
    const double *costs = past->costs;
    double to_beat = isnan(costs[self->centre]) ? INFINITY : worth_moving * costs[self->centre];
    for (size_t i = self->since; i < past->points.count; i++) {
        if (costs[i] < to_beat) {
            to_beat = costs[i];
            self->centre = i;
        }
    }
}

static autotune_status next_value(descent *self, strategy *owner, int *point, bool *found) {
    size_t k = self->knobs[self->turn];
    const knob *turned = &owner->space->knobs[k];
    const int *centre = point_set_at(&owner->past.points, self->centre);
    while (!*found && centre[k] != POINT_ABSENT && self->choice < turned->choice_count) {
        int value_index = turned->choices[self->choice++];
        if (value_index != centre[k])
            TRY(neighbour_of(owner->space, centre, k, value_index, THOROUGH_REPAIRS, &owner->random,
                             point, found));
        *found = *found && !strategy_has_tried(owner, point);
    }
    return AUTOTUNE_OK;
}

autotune_status descent_propose(descent *self, strategy *owner, int *point, bool *found) {
    *found = false;
    if (self->centre >= owner->past.points.count || self->knob_count == 0)
        return AUTOTUNE_OK;
    for (size_t idle = 0; idle <= self->knob_count; idle++) {
        if (self->choice == 0 && idle <= 1)
            follow_best(self, &owner->past);
        TRY(next_value(self, owner, point, found));
        if (*found)
            break;
        self->turn = (self->turn + 1) % self->knob_count;
        self->choice = 0;
    }
    return AUTOTUNE_OK;
}
