/* warm_start.c - what earlier searches lend to this one. */
#include "tuner/search.h"

#include "base/text.h"
#include "tuner/duel.h"

#include <stdlib.h>

enum { MOST_RELATIVES = 4 };

static const double furthest_relative = 6; /* by key_distance() */

/* A stored trial, with what was left of its status. False if it never came to an end. */
static bool read_trial(const json_t *row, trial *into) {
    int status = text_index(trial_status_names, json_text_at(row, "status"));
    *into = (trial){.status = status == TRIAL_WINNER ? TRIAL_OK : (trial_status)status,
                    .cost_ms = json_number_at(row, "step_ms"),
                    .peak_bytes = (size_t)json_integer_value(json_object_get(row, "peak_bytes"))};
    return status > TRIAL_RUNNING && status != TRIAL_UNFINISHED && status < TRIAL_POSTPONED &&
           (!trial_is_sound(into) || into->cost_ms > 0);
}

static autotune_status inherit(search *self, const json_t *rows, int *point) {
    double earlier_baseline_ms = json_number_at(json_array_get(rows, BASELINE), "step_ms");
    for (size_t i = 1; i < json_array_size(rows) && earlier_baseline_ms > 0; i++) {
        const json_t *row = json_array_get(rows, i);
        trial earlier;
        if (!read_trial(row, &earlier) ||
            !point_from_json(self->space, json_object_get(row, "config"), point) ||
            strategy_has_tried(&self->chooser, point))
            continue;
        TRY(search_add_trial(self, point));
        size_t index = self->trial_count - 1;
        trial *heir = &self->trials[index];
        heir->inherited = true;
        heir->doubt = duel_block_noise(self);
        heir->peak_bytes = earlier.peak_bytes;
        heir->cost_ms = earlier.cost_ms * self->trials[BASELINE].cost_ms / earlier_baseline_ms;
        trial_conclude(heir, earlier.status, "%s", json_text_at(row, "reason"));
        if (trial_is_sound(heir))
            self->chooser.past.costs[index] = heir->cost_ms;
    }
    return AUTOTUNE_OK;
}

autotune_status search_resume(search *self, int64_t id) {
    json_t *rows = id ? journal_list_costs(&self->journal, id) : NULL;
    int *point = point_new(self->space);
    autotune_status status = point ? inherit(self, rows, point) : AUTOTUNE_ERROR_MEMORY;
    if (self->trial_count > 1)
        log_line(search_log_level(self), "%s: going on from %zu earlier trials",
                 self->run.work.signature, self->trial_count - 1);
    free(point);
    json_decref(rows);
    return status;
}

/* The winner comes first, even if luck gave another trial a lower cost. */
static autotune_status add_prior(search *self, size_t source, const json_t *relative, int *point) {
    json_t *rows =
        journal_list_costs(&self->journal, json_integer_value(json_object_get(relative, "id")));
    point_borrow(self->space, json_object_get(relative, "config"), point);
    autotune_status status = priors_add(&self->chooser.priors, source, point, 0);
    for (size_t i = 0; i < json_array_size(rows) && status == AUTOTUNE_OK; i++) {
        trial earlier;
        if (!read_trial(json_array_get(rows, i), &earlier))
            continue;
        point_borrow(self->space, json_object_get(json_array_get(rows, i), "config"), point);
        status = priors_add(&self->chooser.priors, source, point,
                            trial_is_sound(&earlier) ? earlier.cost_ms : INFINITY);
    }
    json_decref(rows);
    return status;
}

/* The nearest relative's position, or past the end; by the leader's signature and device. */
static size_t find_nearest(search *self, const json_t *relatives, int64_t resumed) {
    size_t nearest = json_array_size(relatives);
    double to_beat = furthest_relative;
    for (size_t i = 0; i < json_array_size(relatives); i++) {
        const json_t *relative = json_array_get(relatives, i);
        double distance = key_distance(self->entry, relative);
        if (distance < to_beat && json_integer_value(json_object_get(relative, "id")) != resumed) {
            to_beat = distance;
            nearest = i;
        }
    }
    return (size_t)team_max(&self->run.team, team_is_leader(&self->run.team) ? (double)nearest : 0);
}

autotune_status search_load_priors(search *self, int64_t resumed) {
    int *point = point_new(self->space);
    if (!point)
        return AUTOTUNE_ERROR_MEMORY;
    json_t *relatives = journal_list_family(&self->journal, self->entry);
    autotune_status status = AUTOTUNE_OK;
    for (size_t source = 0; source < MOST_RELATIVES && status == AUTOTUNE_OK; source++) {
        size_t nearest = find_nearest(self, relatives, resumed);
        if (nearest == json_array_size(relatives))
            break;
        status = add_prior(self, source, json_array_get(relatives, nearest), point);
        json_array_remove(relatives, nearest);
    }
    json_decref(relatives);
    free(point);
    return status;
}
