/* automatic.c - the default strategy. The surrogate model finds the main knobs' values, since they
 * give most of the gain and depend on each other. The details, such as a kernel for each op, start
 * at their first choices and are then turned one by one, the costliest op first. */
#include "search/descent.h"
#include "search/features.h"
#include "search/neighbour.h"
#include "search/surrogate.h"

#include "base/array.h"

#include <stdlib.h>

enum {
    FEW_KNOBS = 8,        /* up to here, all are main */
    MOST_MAIN_KNOBS = 24, /* beyond it a model learns less from a trial than a descent does */
    MOST_IDLE_TURNS = 16,
    IDLE_BEFORE_POLISH = 24,
    ORDERED_ENOUGH = 256 /* trials, after which the rest of a whole space is taken as it comes */
};

typedef struct plan {
    bool *is_main, *is_detail;
    size_t free_count; /* of knobs with a choice */
    size_t patience;   /* trials without a gain after which the details have their turn */
    bool has_shortlists, has_switch;
    surrogate *model;
    descent details;
} plan;

static void sort_knobs(plan *self, const autotune_space *space) {
    for (size_t k = 0; k < space->knob_count; k++)
        self->free_count += space->knobs[k].choice_count > 1;
    for (size_t k = 0, main_count = 0; k < space->knob_count; k++) {
        const knob *at = &space->knobs[k];
        if (at->choice_count == 1)
            continue;
        self->is_detail[k] = at->shortlisted || main_count == MOST_MAIN_KNOBS ||
                             (at->condition.source && self->free_count > FEW_KNOBS);
        self->has_shortlists |= at->shortlisted;
        self->is_main[k] = !self->is_detail[k];
        main_count += self->is_main[k];
        self->has_switch |= self->is_main[k] && !knob_is_ordered(at);
        if (self->is_main[k])
            self->patience = size_min(self->patience + at->choice_count - 1, MOST_IDLE_TURNS);
    }
}

static autotune_status plan_open(const strategy *owner, void **state) {
    const autotune_space *space = owner->space;
    plan *self = calloc(1, sizeof *self);
    *state = self;
    if (!self)
        return OUT_OF_MEMORY("a strategy");
    self->is_main = calloc(2 * space->knob_count, sizeof *self->is_main);
    if (!self->is_main)
        return OUT_OF_MEMORY("a strategy");
    self->is_detail = self->is_main + space->knob_count;
    sort_knobs(self, space);
    TRY(descent_open(&self->details, space, self->is_detail));
    return surrogate_open(owner, self->is_main, &self->model);
}

static void plan_close(void *state) {
    plan *self = state;
    surrogate_close(self->model);
    descent_close(&self->details);
    free(self->is_main);
    free(self);
}

/* A shortlist's first choice has won alone, and so is tried in the step before its rivals. */
static autotune_status take_first_choices(const plan *self, strategy *owner, int *point,
                                          bool *found) {
    if (!self->has_shortlists)
        return AUTOTUNE_OK;
    breach broken;
    point_clear(owner->space, point);
    TRY(point_settle(owner->space, point, &broken));
    *found = !broken.found && !strategy_has_tried(owner, point);
    return AUTOTUNE_OK;
}

/* The choice just below or above a number, or POINT_ABSENT. */
static int adjacent_value(const knob *at, int value_index, double direction) {
    int adjacent = POINT_ABSENT;
    double nearest = INFINITY;
    for (size_t c = 0; c < at->choice_count; c++) {
        double gap =
            direction * (at->meanings[at->choices[c]].real - at->meanings[value_index].real);
        if (gap > 0 && gap < nearest) {
            nearest = gap;
            adjacent = at->choices[c];
        }
    }
    return adjacent;
}

/* A model can be sure of a smooth hill and wrong about its last step. */
static autotune_status polish(const plan *self, strategy *owner, int *point, bool *found) {
    size_t best = history_best(&owner->past);
    for (size_t i = 0; best != NO_POINT && i < 2 * owner->space->knob_count && !*found; i++) {
        const int *leader = point_set_at(&owner->past.points, best);
        size_t k = i / 2;
        const knob *at = &owner->space->knobs[k];
        if (!self->is_main[k] || leader[k] == POINT_ABSENT || !knob_is_ordered(at))
            continue;
        int adjacent = adjacent_value(at, leader[k], i % 2 ? 1 : -1);
        random_stream same_each_time = {i};
        if (adjacent != POINT_ABSENT)
            TRY(neighbour_of(owner->space, leader, k, adjacent, THOROUGH_REPAIRS, &same_each_time,
                             point, found));
        *found = *found && !strategy_has_tried(owner, point);
    }
    return AUTOTUNE_OK;
}

static autotune_status propose(strategy *owner, void *state, int *point, bool *found) {
    plan *self = state;
    bool has_all_on = owner->past.points.count == 1 && self->has_switch;
    if (strategy_fits_budget(owner) && !has_all_on &&
        (self->free_count == 1 || owner->past.points.count >= ORDERED_ENOUGH))
        return strategy_next_in_order(owner, point, found);
    TRY(take_first_choices(self, owner, point, found));
    if (*found)
        return AUTOTUNE_OK;
    size_t idle = 0;
    TRY(surrogate_observe(self->model, &owner->past, &idle));
    if (idle >= self->patience)
        TRY(descent_propose(&self->details, owner, point, found));
    if (!*found && idle >= IDLE_BEFORE_POLISH)
        TRY(polish(self, owner, point, found));
    if (!*found)
        TRY(surrogate_propose(self->model, owner, point, found));
    if (!*found)
        TRY(descent_propose(&self->details, owner, point, found));
    /* While a cost is outstanding, it may yet open a new way. */
    owner->converged = !*found && self->details.knob_count > 0;
    for (size_t i = 0; owner->converged && i < owner->past.points.count; i++)
        owner->converged = !isnan(owner->past.costs[i]);
    return AUTOTUNE_OK;
}

const strategy_kind automatic_strategy = {"auto", plan_open, propose, plan_close};
