/* heat.c - each round gives every contender one more bout, and drops those that can no longer turn
 * out better than the best by enough to matter. */
#include "tuner/heat.h"

#include "base/array.h"
#include "tuner/duel.h"

#include <stdlib.h>

enum { MOST_CONTENDERS = 64, QUIET_CONTENDERS = 8, FEWEST_BOUTS = 3, MOST_BOUTS = 40 };

static const double least_reach = 0.15; /* all these are logarithms of ratios of costs */
static const double immaterial = 0.01;
static const double confidence = 2.5; /* in standard errors */

typedef struct contender {
    duel duel;
    bool out;
} contender;

typedef struct heat {
    contender field[MOST_CONTENDERS];
    size_t size;
    double until;
} heat;

static double cost_of(const search *self, const contender *each) {
    return self->trials[each->duel.index].cost_ms;
}

/* The pacer needs no bouts, since its cost is what the others are measured by. */
static bool is_pacer(const search *self, const contender *each) {
    return each->duel.index == self->pacer.index;
}

static double bout_seconds(const search *self, size_t index) {
    size_t length = self->sampling.confirm_length;
    if (index == self->pacer.index)
        return 0;
    return search_pass_seconds(self, index, length) +
           search_pass_seconds(self, self->pacer.index, length);
}

static double bouts_left(const search *self, size_t index) {
    return search_passes_left(self, index, self->sampling.confirm_length, SHARE_BEFORE_FINAL);
}

static size_t next_best(const search *self) {
    size_t best = BASELINE;
    for (size_t i = 1; i < self->trial_count; i++)
        if (trial_is_sound(&self->trials[i]) && !self->trials[i].raced &&
            (best == BASELINE || self->trials[i].cost_ms < self->trials[best].cost_ms))
            best = i;
    return best;
}

static void enter(search *self, heat *h, size_t index) {
    self->trials[index].raced = true;
    duel_start(self, &h->field[h->size++].duel, index, "heat", self->sampling.confirm_length);
}

/* A few near the best always enter, in case a change of pace fooled their one bout. */
static void choose_field(search *self, heat *h, double seconds) {
    double noise = 5 * duel_block_noise(self);
    size_t leader = search_fits_memory(self, BASELINE) ? search_leader(self) : next_best(self);
    if (self->pacer.index != BASELINE)
        enter(self, h, self->pacer.index);
    for (double round_seconds = 0; h->size < MOST_CONTENDERS;) {
        size_t next = next_best(self);
        double behind = log(self->trials[next].cost_ms / self->trials[leader].cost_ms);
        round_seconds += bout_seconds(self, next);
        if (next == BASELINE || behind > noise + (h->size < QUIET_CONTENDERS ? least_reach : 0) ||
            (FEWEST_BOUTS + 1) * round_seconds > seconds || bouts_left(self, next) < FEWEST_BOUTS)
            break;
        enter(self, h, next);
    }
}

static autotune_status run_round(search *self, heat *h) {
    for (contender *each = h->field; each < h->field + h->size; each++) {
        if (!each->out && !is_pacer(self, each) &&
            (each->duel.samples.block_count == 0 || bouts_left(self, each->duel.index) > 0))
            TRY(duel_bout(self, &each->duel));
        each->out |= !trial_is_sound(&self->trials[each->duel.index]);
    }
    return search_report(self, "confirm");
}

/* Returns how many are left, and what another round would take. */
static size_t eliminate(search *self, heat *h, double *round_seconds) {
    const contender *best = NULL;
    for (contender *each = h->field; each < h->field + h->size; each++) {
        if (each->out)
            continue;
        if (!is_pacer(self, each))
            duel_score(self, &each->duel);
        if (!best || cost_of(self, each) < cost_of(self, best))
            best = each;
    }
    size_t left = 0;
    *round_seconds = 0;
    for (contender *each = h->field; best && each < h->field + h->size; each++) {
        double behind = log(cost_of(self, each) / cost_of(self, best));
        double doubt =
            hypot(self->trials[each->duel.index].doubt, self->trials[best->duel.index].doubt);
        each->out |= each != best && confidence * doubt - behind < immaterial;
        left += !each->out;
        *round_seconds += each->out ? 0 : bout_seconds(self, each->duel.index);
    }
    return left;
}

/* When time is too short for all that are left to go far, the slowest makes room. */
static void drop_slowest(const search *self, heat *h) {
    contender *slowest = NULL;
    for (contender *each = h->field; each < h->field + h->size; each++)
        if (!each->out && (!slowest || cost_of(self, each) > cost_of(self, slowest)))
            slowest = each;
    if (slowest)
        slowest->out = true;
}

static autotune_status race(search *self, heat *h) {
    enum { ROUNDS_AHEAD = 6 };
    for (size_t round = 1; round <= MOST_BOUTS; round++) {
        TRY(run_round(self, h));
        if (round < FEWEST_BOUTS)
            continue;
        double round_seconds = 0;
        size_t left = eliminate(self, h, &round_seconds);
        double seconds = h->until - runner_clock(&self->run);
        for (; left > 2 && ROUNDS_AHEAD * round_seconds > seconds;
             left = eliminate(self, h, &round_seconds))
            drop_slowest(self, h);
        if (left < 2 || round_seconds > seconds)
            break;
    }
    return AUTOTUNE_OK;
}

autotune_status heat_run(search *self, double seconds) {
    heat *h = calloc(1, sizeof *h);
    if (!h)
        return OUT_OF_MEMORY("the heat");
    h->until = runner_clock(&self->run) + seconds;
    choose_field(self, h, seconds);
    autotune_status status = h->size > 1 ? race(self, h) : AUTOTUNE_OK;
    free(h);
    return status;
}
