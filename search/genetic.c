/* genetic.c - a steady-state genetic algorithm, whose population is the best points so far. */
#include "search/strategy.h"

#include "base/array.h"

#include <stdlib.h>

enum { POPULATION = 12, MOST_CHILDREN = 200 };

/* The better of two at random. */
static const int *choose_parent(strategy *self, const ranked *order) {
    size_t first = random_below(&self->random, POPULATION);
    size_t second = random_below(&self->random, POPULATION);
    return point_set_at(&self->past.points, order[size_min(first, second)].index);
}

/* Each knob comes from either parent, and about one is mutated. */
static autotune_status breed(strategy *self, const ranked *order, int *child, bool *found) {
    const autotune_space *space = self->space;
    const int *mother = choose_parent(self, order);
    const int *father = choose_parent(self, order);
    for (size_t k = 0; k < space->knob_count; k++) {
        const knob *gene = &space->knobs[k];
        child[k] = random_below(&self->random, 2) ? mother[k] : father[k];
        if (random_below(&self->random, space->knob_count) == 0)
            child[k] = gene->choices[random_below(&self->random, gene->choice_count)];
    }
    breach broken;
    TRY(point_settle(space, child, &broken));
    *found = !broken.found && !strategy_has_tried(self, child);
    return AUTOTUNE_OK;
}

static autotune_status propose(strategy *self, void *state, int *point, bool *found) {
    (void)state;
    ranked *order = NULL;
    size_t count = 0;
    autotune_status status = history_rank(&self->past, &order, &count);
    size_t attempts = count < POPULATION ? 0 : MOST_CHILDREN;
    for (; attempts && !*found && status == AUTOTUNE_OK; attempts--)
        status = breed(self, order, point, found);
    free(order);
    return status;
}

const strategy_kind genetic_strategy = {.name = "genetic", .propose = propose};
