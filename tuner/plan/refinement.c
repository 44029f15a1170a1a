#include "tuner/plan/refinement.h"

#include "tuner/plan/estimate.h"

#include <math.h>

/* A live run pays for each round with a restored state and a step that is undone. */
enum { FEWEST_ROUNDS = 8, MOST_ROUNDS = 64, MOST_LIVE_ROUNDS = 24 };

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
    json_decref(self->searched);
    *self = (refinement){0};
}

/* A value that ended a process cannot be told from the others of its round, and would be met again.
 */
static bool has_had_deaths(const ledger *book) {
    return ledger_count(book, TRIAL_CRASHED) + ledger_count(book, TRIAL_TIMEOUT) +
               ledger_count(book, TRIAL_POSTPONED) + ledger_count(book, TRIAL_SKIPPED) >
           0;
}

bool refinement_is_due(const refinement *self, const proposals *source, const ledger *book,
                       size_t index) {
    const autotune_space *space = source->space;
    for (const knob *at = space->knobs; at < space->knobs + space->knob_count; at++)
        if (at->set_aside && json_object_get(book->trials[index].config, at->name) &&
            !json_object_get(self->searched, at->name))
            return !has_had_deaths(book);
    return false;
}

static double step_seconds(const ledger *book, size_t index) {
    return 1e-3 * estimate_step_ms(book, index) + book->step_overhead;
}

autotune_status refinement_begin(refinement *self, const proposals *source, const ledger *book,
                                 size_t index, refining_terms given) {
    json_t *config = book->trials[index].config;
    self->searched = self->searched ? self->searched : json_object();
    if (json_object_update(self->searched, config) != 0)
        return OUT_OF_MEMORY("the parts' search");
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

static autotune_status add_heir(refinement *self, proposals *source, ledger *book) {
    json_t *findings = NULL;
    trial *heir = NULL;
    TRY(part_search_conclude(&self->search, &findings));
    json_t *config = point_to_json(source->space, self->search.point);
    autotune_status status =
        config ? proposals_add(source, book, config, &heir) : OUT_OF_MEMORY("a configuration");
    json_decref(config);
    if (heir)
        book->trials[self->trial].heir = book->trial_count - 1;
    trial *bearer = heir ? heir : &book->trials[self->trial];
    json_decref(bearer->parts);
    bearer->parts = findings;
    bearer->unsaved = true;
    return status;
}

autotune_status refinement_go_on(refinement *self, proposals *source, ledger *book,
                                 refining_terms given, order *next, bool *found) {
    size_t rounds = self->search.rounds;
    double step = step_seconds(book, self->trial);
    double spare = self->explores_until - given.now - step;
    bool has_rounds = (double)rounds < exploring_share * (double)self->most_rounds;
    TRY(part_search_next(&self->search, has_rounds && spare > 0, found));
    self->was_hurried |= *found && ((has_rounds && spare <= 0) || given.now + step > self->ends_at);
    *found = *found && !self->has_failed && rounds < self->most_rounds &&
             given.now + step <= self->ends_at && trial_is_sound(&book->trials[self->trial]);
    if (!*found) {
        autotune_status status = add_heir(self, source, book);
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
    if (!self->has_failed)
        part_search_tell(&self->search, result->parts_ms);
}
