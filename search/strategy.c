#include "search/strategy.h"

#include "base/array.h"
#include "base/text.h"

#include <string.h>

enum {
    MOST_DRAWS = 64,
    DRAWING_EFFORT = 100000,
    LEAST_PATIENCE = 40, /* in trials without a gain */
    MOST_PATIENCE = 100
};

static const strategy_kind *const kinds[] = {&automatic_strategy, &exhaustive_strategy,
                                             &random_strategy,    &local_strategy,
                                             &genetic_strategy,   &surrogate_strategy};

autotune_status strategy_find(const char *name, const strategy_kind **kind) {
    char known[128] = "";
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        *kind = kinds[i];
        if (!name || strcmp(name, kinds[i]->name) == 0)
            return AUTOTUNE_OK;
        text_append(known, sizeof known, "%s%s", i ? ", " : "", kinds[i]->name);
    }
    return INVALID("unknown strategy '%.100s'; there are: %s", name, known);
}

autotune_status strategy_open(strategy *self, const strategy_kind *kind,
                              const autotune_space *space, uint64_t seed) {
    *self = (strategy){.kind = kind, .space = space, .past.points.width = space->knob_count};
    self->random.state = random_bits(&(random_stream){seed});
    priors_open(&self->priors, space);
    TRY(walk_open(&self->in_order, space));
    TRY(walk_open(&self->at_random, space));
    return walk_count(space, &self->size);
}

void strategy_close(strategy *self) {
    if (self->state && self->kind->close)
        self->kind->close(self->state);
    walk_close(&self->in_order);
    walk_close(&self->at_random);
    priors_close(&self->priors);
    history_clear(&self->past);
    *self = (strategy){0};
}

autotune_status strategy_draw(strategy *self, int *point, bool *found) {
    self->at_random.effort_left = DRAWING_EFFORT;
    *found = false;
    for (size_t draw = 0; draw < MOST_DRAWS && !*found; draw++) {
        TRY(walk_draw(&self->at_random, &self->random, NULL, found));
        *found = *found && !strategy_has_tried(self, self->at_random.point);
    }
    if (*found)
        point_copy(self->space, point, self->at_random.point);
    return AUTOTUNE_OK;
}

autotune_status strategy_next_in_order(strategy *self, int *point, bool *found) {
    self->in_order.effort_left = WALK_LONG_EFFORT;
    do
        TRY(walk_next(&self->in_order, found));
    while (*found && strategy_has_tried(self, self->in_order.point));
    if (*found)
        point_copy(self->space, point, self->in_order.point);
    return AUTOTUNE_OK;
}

static bool take_opening(const strategy *self, int *point) {
    const point_set *opening = &self->priors.opening;
    for (size_t i = 0; i < opening->count; i++) {
        if (!strategy_has_tried(self, point_set_at(opening, i))) {
            point_copy(self->space, point, point_set_at(opening, i));
            return true;
        }
    }
    return false;
}

autotune_status strategy_propose(strategy *self, int *point, bool *found) {
    *found = false;
    if (!self->started) {
        self->started = true;
        TRY(priors_digest(&self->priors));
        if (self->kind->open)
            TRY(self->kind->open(self, &self->state));
    }
    *found = take_opening(self, point);
    if (!*found)
        TRY(self->kind->propose(self, self->state, point, found));
    if (!*found)
        TRY(strategy_draw(self, point, found));
    return *found ? AUTOTUNE_OK : strategy_next_in_order(self, point, found);
}

bool strategy_fits_budget(const strategy *self) {
    size_t tried = size_min(self->past.points.count, self->size);
    return self->size != SIZE_MAX && self->size - tried <= self->affordable;
}

/* A search that was slow to find its best, or has many neighbours to look at, is given longer. */
bool strategy_has_stalled(const strategy *self) {
    if (self->kind == &exhaustive_strategy || strategy_fits_budget(self))
        return false;
    if (self->converged)
        return true;
    size_t neighbours = 0;
    for (size_t k = 0; k < self->space->knob_count; k++)
        neighbours += self->space->knobs[k].choice_count - 1;
    size_t idle = history_idle_count(&self->past);
    size_t patience = size_max(neighbours, self->past.points.count - idle);
    return idle >= size_min(size_max(patience, LEAST_PATIENCE), MOST_PATIENCE);
}
