#include "search/neighbour.h"

/* Filters and recorded spaces do not say which knobs they read. */
static bool is_involved(breach broken, size_t knob_index) {
    for (size_t n = 0; broken.rule && n < broken.rule->node_count; n++)
        if (broken.rule->nodes[n].kind == NODE_NAME &&
            broken.rule->nodes[n].knob == (int)knob_index)
            return true;
    return !broken.rule;
}

/* The choice `step` places along from a knob's value, going one way and the other in turns. */
static int nearby_choice(const knob *at, int value_index, size_t step) {
    size_t count = at->choice_count;
    int position = knob_find_choice(at, value_index);
    size_t distance = (step + 1) / 2;
    size_t start = position < 0 ? 0 : (size_t)position;
    return at->choices[(start + (step % 2 ? count - distance : distance)) % count];
}

autotune_status neighbour_of(const autotune_space *space, const int *from, size_t knob_index,
                             int value_index, size_t most_repairs, random_stream *random,
                             int *point, bool *valid) {
    breach broken;
    point_copy(space, point, from);
    point[knob_index] = value_index;
    TRY(point_settle(space, point, &broken));
    *valid = !broken.found;
    size_t start = *valid ? 0 : random_below(random, space->knob_count);
    for (size_t step = 1, repairs = 0; !*valid && step <= most_repairs; step++) {
        for (size_t i = 0; !*valid && i < space->knob_count && repairs < most_repairs; i++) {
            size_t k = (start + i) % space->knob_count;
            if (k == knob_index || from[k] == POINT_ABSENT ||
                step >= space->knobs[k].choice_count || !is_involved(broken, k))
                continue;
            breach still;
            point_copy(space, point, from);
            point[knob_index] = value_index;
            point[k] = nearby_choice(&space->knobs[k], from[k], step);
            TRY(point_settle(space, point, &still));
            *valid = !still.found && point[knob_index] == value_index;
            repairs++;
        }
    }
    return AUTOTUNE_OK;
}
