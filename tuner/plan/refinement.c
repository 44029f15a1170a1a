#include "tuner/plan/refinement.h"

#include "tuner/plan/estimate.h"
#include "tuner/plan/standing.h"

#include <math.h>

/* A live run pays for each round with a restored state and a step that is undone. */
enum { FEWEST_ROUNDS = 8, MOST_LIVE_ROUNDS = 24 };

static const double usual_gain = 0.05; /* that parts may make up, in the log of a step's time */
static const double exploring_share =
    0.6; /* of the rounds and of the time; then the leaders race */

static void end_search(refinement *self) {
    part_search_close(&self->search);
    json_decref(self->config);
    self->config = NULL;
    self->is_open = false;
}

void refinement_close(refinement *self) {
    end_search(self);
    json_decref(self->found);
    *self = (refinement){0};
}

/* Whether some part has not had its turn; and whether one has another value than that found. */
static bool has_parts(const refinement *self, const autotune_space *space, const json_t *config,
                      bool *are_new) {
    bool differs = false;
    *are_new = false;
    for (const knob *at = space->knobs; at < space->knobs + space->knob_count; at++) {
        const json_t *own = at->set_aside ? json_object_get(config, at->name) : NULL;
        *are_new |= own && !json_object_get(self->found, at->name);
        differs |= own && !json_equal(own, json_object_get(self->found, at->name));
    }
    return differs;
}

bool refinement_is_due(const refinement *self, const proposals *source, const ledger *book,
                       size_t index) {
    const trial *of = &book->trials[index];
    return !self->is_barred && !of->is_refined &&
           has_parts(self, source->space, of->config, &(bool){false});
}

size_t refinement_find_near_tie(const refinement *self, const proposals *source, const ledger *book,
                                size_t leader) {
    size_t best = NONE;
    if (self->found || self->was_hurried || standing_is_promising(&book->trials[leader]))
        return NONE;
    double to_beat = book->trials[leader].estimate.cost + usual_gain;
    for (size_t i = 1; i < book->trial_count; i++) {
        const trial *each = &book->trials[i];
        if (trial_is_sound(each) && each->estimate.is_known && each->estimate.cost < to_beat &&
            refinement_is_due(self, source, book, i)) {
            best = i;
            to_beat = each->estimate.cost;
        }
    }
    return best;
}

/* A trial with the values that were found. Takes over `findings`, which may be NULL. */
static autotune_status add_heir(const refinement *self, proposals *source, ledger *book,
                                size_t index, json_t *findings) {
    trial *heir = NULL;
    json_t *config = json_shallow_copy(book->trials[index].config);
    autotune_status status = json_object_update_existing(config, self->found) == 0
                                 ? proposals_add(source, book, config, &heir)
                                 : OUT_OF_MEMORY("a configuration");
    json_decref(config);
    if (heir)
        book->trials[index].heir = book->trial_count - 1;
    trial *bearer = heir ? heir : &book->trials[index];
    bearer->is_refined = bearer->unsaved = true;
    if (findings) {
        json_decref(bearer->parts);
        bearer->parts = findings;
    }
    return status;
}

static double step_seconds(const ledger *book, size_t index) {
    return 1e-3 * estimate_step_ms(book, index) + book->step_overhead;
}

autotune_status refinement_begin(refinement *self, proposals *source, ledger *book, size_t index,
                                 refining_terms given) {
    const json_t *config = book->trials[index].config;
    bool are_new = false;
    book->trials[index].is_refined = true;
    has_parts(self, source->space, config, &are_new);
    if (!are_new)
        return add_heir(self, source, book, index, NULL);
    if (given.seconds < estimate_block_seconds(book, index, FEWEST_ROUNDS)) {
        self->was_hurried = true;
        return AUTOTUNE_OK;
    }
    self->is_open = true;
    self->has_failed = false;
    self->trial = index;
    self->explores_until = given.now + exploring_share * given.seconds;
    self->ends_at = given.now + given.seconds;
    self->most_rounds = given.is_live ? MOST_LIVE_ROUNDS : MOST_ROUNDS;
    return part_search_open(&self->search, source->space, config, source->winners);
}

static autotune_status conclude(refinement *self, proposals *source, ledger *book) {
    const part_model *model = &self->search.model;
    json_t *findings = NULL;
    TRY(part_search_conclude(&self->search, &findings));
    self->found = self->found ? self->found : json_object();
    for (const part *of = model->parts; of < model->parts + model->count; of++) {
        const knob *at = &source->space->knobs[of->knob];
        self->found =
            json_put(self->found, at->name, json_string(at->values[self->search.point[of->knob]]));
    }
    return add_heir(self, source, book, self->trial, findings);
}

autotune_status refinement_go_on(refinement *self, proposals *source, ledger *book,
                                 refining_terms given, order *next, bool *found) {
    size_t rounds = self->search.times.rounds;
    double step = step_seconds(book, self->trial);
    double spare = self->explores_until - given.now - step;
    bool has_rounds = (double)rounds < exploring_share * (double)self->most_rounds;
    TRY(part_search_next(&self->search, has_rounds && spare > 0, found));
    self->was_hurried |= *found && ((has_rounds && spare <= 0) || given.now + step > self->ends_at);
    *found = *found && !self->has_failed && rounds < self->most_rounds &&
             given.now + step <= self->ends_at && trial_is_sound(&book->trials[self->trial]);
    if (!*found) {
        autotune_status status = conclude(self, source, book);
        ledger_begin_era(book, book->is_traced);
        end_search(self);
        return status;
    }
    json_decref(self->config);
    self->config = point_to_json(source->space, self->search.point);
    *next = (order){ORDER_TIME_PARTS, self->trial, .continues = rounds && !given.is_live,
                    .seconds = given.is_live ? step : fmax(0, spare), .config = self->config};
    return self->config ? AUTOTUNE_OK : OUT_OF_MEMORY("a configuration");
}

void refinement_tell(refinement *self, const order_outcome *result) {
    self->has_failed = result->status != TRIAL_OK;
    self->was_hurried |= self->has_failed;
    if (!self->has_failed)
        part_search_tell(&self->search, result->parts_ms);
}
