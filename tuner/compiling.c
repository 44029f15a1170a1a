/* compiling.c - candidates that must first be compiled, at the cost of many trials. The strategy is
 * kept from them. Afterwards they are tried from the leader outwards, while the budget lasts. */
#include "tuner/search.h"

#include "search/config.h"
#include "search/neighbour.h"

#include <stdlib.h>

enum { MOST_IDLE_TRIALS = 40 };

static int needs_no_compiling(void *user, const autotune_config *config) {
    const autotune_workload *work = user;
    return !(work->compile_seconds(work->user, config) > 0);
}

autotune_status search_hold_back_uncompiled(search *self) {
    TRY(autotune_space_filter(self->space, "compiled", needs_no_compiling, &self->run.work));
    return walk_count(self->space, &self->chooser.size);
}

static autotune_status estimate(search *self, const int *point, double *seconds) {
    const autotune_workload *work = &self->run.work;
    json_t *config = point_to_json(self->space, point);
    if (!config)
        return OUT_OF_MEMORY("a configuration");
    *seconds = fmax(0, work->compile_seconds(work->user, &(autotune_config){config}));
    *seconds = team_max(&self->run.team, *seconds);
    json_decref(config);
    return AUTOTUNE_OK;
}

typedef struct pick {
    int *point, *scratch;
    double seconds; /* to compile `point`; at first, the most that can be afforded */
    bool found;
    bool left_any; /* untried */
} pick;

/* The untried neighbour of a trial that is quickest to compile; of equals, the first. */
static autotune_status pick_neighbour(search *self, size_t index, pick *best) {
    const int *from = point_set_at(&self->chooser.past.points, index);
    for (size_t k = 0; k < self->space->knob_count; k++) {
        const knob *at = &self->space->knobs[k];
        for (size_t c = 0; c < at->choice_count && from[k] != POINT_ABSENT; c++) {
            bool valid = false;
            double seconds = 0;
            TRY(neighbour_of(self->space, from, k, at->choices[c], THOROUGH_REPAIRS,
                             &(random_stream){k}, best->scratch, &valid));
            if (!valid || strategy_has_tried(&self->chooser, best->scratch))
                continue;
            best->left_any = true;
            TRY(estimate(self, best->scratch, &seconds));
            if (seconds >= best->seconds)
                continue;
            point_copy(self->space, best->point, best->scratch);
            best->seconds = seconds;
            best->found = true;
        }
    }
    return AUTOTUNE_OK;
}

static autotune_status pick_next(search *self, pick *best) {
    best->found = best->left_any = false;
    best->seconds =
        search_seconds_left(self) - search_confirmation_seconds(self, false) -
        PASSES_IN_A_TRIAL * search_pass_seconds(self, BASELINE, self->sampling.screen_length);
    ranked *order = NULL;
    size_t count = 0;
    autotune_status status = history_rank(&self->chooser.past, &order, &count);
    for (size_t i = 0; i < count && status == AUTOTUNE_OK && !best->found; i++)
        if (order[i].index == BASELINE || trial_is_sound(&self->trials[order[i].index]))
            status = pick_neighbour(self, order[i].index, best);
    free(order);
    return status;
}

static autotune_status try_outwards(search *self, pick *next) {
    for (size_t idle = 0; idle < MOST_IDLE_TRIALS; idle++) {
        TRY(search_report(self, "search"));
        TRY(pick_next(self, next));
        if (!next->found) {
            self->cut_short |= next->left_any;
            if (next->left_any)
                log_line(search_log_level(self), "%s: no time is left to compile more candidates",
                         self->run.work.signature);
            break;
        }
        TRY(search_try(self, next->point));
        if (search_leader(self) == self->trial_count - 1)
            idle = 0;
    }
    return AUTOTUNE_OK;
}

void search_release_uncompiled(search *self) {
    free(self->space->filters[--self->space->filter_count].name);
}

autotune_status search_try_uncompiled(search *self) {
    pick next = {.point = point_new(self->space), .scratch = point_new(self->space)};
    autotune_status status =
        next.point && next.scratch ? try_outwards(self, &next) : AUTOTUNE_ERROR_MEMORY;
    free(next.point);
    free(next.scratch);
    return status;
}
