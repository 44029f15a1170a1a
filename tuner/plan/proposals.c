#include "tuner/plan/proposals.h"

#include "search/config.h"
#include "search/features.h"
#include "search/neighbour.h"

#include <stdlib.h>

enum { MOST_IDLE_COMPILED = 40 };

static int needs_no_compiling(void *user, const autotune_config *config) {
    const proposals *self = user;
    return !self->holds_back || !(self->compile_seconds(self->context, config) > 0);
}

autotune_status proposals_open(proposals *self, const strategy_kind *kind, uint64_t seed,
                               const int *baseline) {
    self->point = point_new(self->space);
    self->scratch = point_new(self->space);
    if (!self->point || !self->scratch)
        return AUTOTUNE_ERROR_MEMORY;
    TRY(strategy_open(&self->chooser, kind, self->space, seed));
    return history_add(&self->chooser.past, baseline, 1);
}

autotune_status proposals_name_all_on(proposals *self, ledger *book) {
    const autotune_space *space = self->space;
    point_copy(space, self->point, point_set_at(&self->chooser.past.points, BASELINE));
    for (size_t k = 0; k < space->knob_count; k++) {
        const knob *at = &space->knobs[k];
        breach broken;
        if (at->is_part || at->shortlisted || knob_is_ordered(at))
            continue;
        point_copy(space, self->scratch, self->point);
        self->scratch[k] = at->choices[at->choice_count - 1];
        TRY(point_settle(space, self->scratch, &broken));
        if (!broken.found)
            point_copy(space, self->point, self->scratch);
    }
    for (size_t k = 0; k < space->knob_count; k++)
        self->point[k] = space->knobs[k].is_part ? POINT_ABSENT : self->point[k];
    book->all_on = point_to_json(space, self->point);
    return book->all_on ? AUTOTUNE_OK : OUT_OF_MEMORY("a configuration");
}

void proposals_close(proposals *self) {
    strategy_close(&self->chooser);
    json_decref(self->winners);
    free(self->point);
    free(self->scratch);
    *self = (proposals){0};
}

static autotune_status add_point(proposals *self, ledger *book) {
    TRY(history_add(&self->chooser.past, self->point, NAN));
    return ledger_add_trial(book, point_to_json(self->space, self->point));
}

autotune_status proposals_add(proposals *self, ledger *book, const json_t *config, trial **added) {
    *added = NULL;
    if (!point_from_json(self->space, config, self->point) ||
        strategy_has_tried(&self->chooser, self->point))
        return AUTOTUNE_OK;
    TRY(add_point(self, book));
    *added = &book->trials[book->trial_count - 1];
    return AUTOTUNE_OK;
}

autotune_status proposals_add_all_on(proposals *self, ledger *book, trial **added) {
    *added = NULL;
    point_borrow(self->space, book->all_on, self->point);
    TRY(point_settle(self->space, self->point, &(breach){0}));
    json_t *config = point_to_json(self->space, self->point);
    autotune_status status =
        config ? proposals_add(self, book, config, added) : OUT_OF_MEMORY("a configuration");
    json_decref(config);
    return status;
}

/* A rejected trial is struck from the strategy's model, however fast it was. */
static void tell_costs(proposals *self, const ledger *book) {
    for (size_t i = 0; i < book->trial_count; i++) {
        const trial *each = &book->trials[i];
        double cost = each->estimate.is_known ? exp(each->estimate.cost) : NAN;
        self->chooser.past.costs[i] =
            trial_is_sound(each) || each->status == TRIAL_WAITING ? cost : INFINITY;
    }
}

static autotune_status ask_strategy(proposals *self, ledger *book, size_t affordable,
                                    bool *is_exhausted) {
    strategy *chooser = &self->chooser;
    chooser->affordable = affordable;
    for (size_t i = 0; i < self->batch; i++, chooser->affordable--) {
        bool found = false;
        TRY(strategy_propose(chooser, self->point, &found));
        found = found && !strategy_has_stalled(chooser);
        *is_exhausted = !found && i == 0;
        if (!found || chooser->affordable == 0)
            break;
        TRY(add_point(self, book));
    }
    return AUTOTUNE_OK;
}

/* The untried neighbour of a trial that is quickest to compile, if it takes under `*seconds`. */
static autotune_status pick_neighbour(proposals *self, size_t index, double *seconds, bool *found,
                                      bool *is_exhausted) {
    const int *from = point_set_at(&self->chooser.past.points, index);
    for (size_t k = 0; k < self->space->knob_count; k++) {
        const knob *at = &self->space->knobs[k];
        for (size_t c = 0; c < at->choice_count && from[k] != POINT_ABSENT; c++) {
            bool valid = false;
            TRY(neighbour_of(self->space, from, k, at->choices[c], THOROUGH_REPAIRS,
                             &(random_stream){k}, self->scratch, &valid));
            if (!valid || strategy_has_tried(&self->chooser, self->scratch))
                continue;
            *is_exhausted = false;
            autotune_config config = {.space = self->space, .point = self->scratch};
            double guess = fmax(0, self->compile_seconds(self->context, &config));
            if (guess >= *seconds)
                continue;
            point_copy(self->space, self->point, self->scratch);
            *seconds = guess;
            *found = true;
        }
    }
    return AUTOTUNE_OK;
}

static autotune_status go_outwards(proposals *self, ledger *book, double seconds,
                                   bool *is_exhausted) {
    const history *past = &self->chooser.past;
    *is_exhausted = true;
    if (book->trial_count - self->first_compiled >= MOST_IDLE_COMPILED &&
        history_idle_count(past) >= MOST_IDLE_COMPILED)
        return AUTOTUNE_OK;
    ranked *order = NULL;
    size_t count = 0;
    bool found = false;
    autotune_status status = history_rank(past, &order, &count);
    for (size_t i = 0; i < count && status == AUTOTUNE_OK && !found; i++)
        if (order[i].index == BASELINE || isfinite(order[i].cost))
            status = pick_neighbour(self, order[i].index, &seconds, &found, is_exhausted);
    free(order);
    TRY(status);
    return found ? add_point(self, book) : AUTOTUNE_OK;
}

autotune_status proposals_make(proposals *self, ledger *book, allowance may, bool *is_exhausted) {
    tell_costs(self, book);
    if (!self->compile_seconds)
        return ask_strategy(self, book, may.trials, is_exhausted);
    if (!self->holds_back && !self->first_compiled) {
        self->holds_back = true;
        TRY(autotune_space_filter(self->space, "compiled", needs_no_compiling, self));
        TRY(walk_count(self->space, &self->chooser.size));
    }
    if (self->holds_back) {
        size_t before = book->trial_count;
        if (!may.is_late || before == 1)
            TRY(ask_strategy(self, book, may.trials, is_exhausted));
        if (book->trial_count > before)
            return AUTOTUNE_OK;
        self->holds_back = false;
        self->first_compiled = before;
    }
    return go_outwards(self, book, may.trials ? may.seconds : 0, is_exhausted);
}
