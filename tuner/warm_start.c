/* warm_start.c - what earlier searches, ours or another tuner's, lend to this one. */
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

/* Another tuner may write 1 as 1.0, or as True. */
static int find_alike_value(const knob *in, const char *text) {
    int named = knob_find_value(in, text);
    value wanted = value_of_knob(text);
    for (size_t v = 0; named < 0 && wanted.kind != VALUE_TEXT && v < in->value_count; v++) {
        value equal = {0};
        if (value_operate(OP_EQUAL, in->meanings[v], wanted, &equal) == AUTOTUNE_OK &&
            value_is_true(equal))
            named = (int)v;
    }
    return knob_find_choice(in, named) < 0 ? POINT_ABSENT : named;
}

/* False if it has a value that this search could choose among and does not offer, since its time
 * would be put down to another value; or if it has nothing that this search chooses. */
static bool read_hinted_point(const autotune_space *space, const json_t *config, int *point) {
    bool says_something = false;
    for (size_t k = 0; k < space->knob_count; k++) {
        const knob *at = &space->knobs[k];
        const char *text = json_string_value(json_object_get(config, at->name));
        point[k] = text ? find_alike_value(at, text) : POINT_ABSENT;
        if (text && at->choice_count > 1 && point[k] == POINT_ABSENT)
            return false;
        says_something |= text && at->choice_count > 1;
    }
    return says_something;
}

static autotune_status add_hint(search *self, size_t source, const json_t *hint, int *point) {
    const json_t *results = json_object_get(hint, "results");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        bool failed = json_is_true(json_object_get(result, "failed"));
        if (read_hinted_point(self->space, json_object_get(result, "config"), point))
            TRY(priors_add(&self->chooser.priors, source, point,
                           failed ? INFINITY : json_number_at(result, "ms")));
    }
    size_t count = self->chooser.priors.sources[source].seen.points.count;
    if (count)
        log_line(search_log_level(self), "%s: starting from %zu imported results",
                 self->run.work.signature, count);
    return AUTOTUNE_OK;
}

static autotune_status add_hints(search *self, int *point, size_t *count) {
    json_t *hints = journal_find_hints(&self->journal, self->entry);
    autotune_status status = AUTOTUNE_OK;
    for (*count = 0; *count < json_array_size(hints) && status == AUTOTUNE_OK; ++*count)
        status = add_hint(self, *count, json_array_get(hints, *count), point);
    json_decref(hints);
    return status;
}

/* Hints come first, or the relatives' winners would crowd theirs out of the opening. */
autotune_status search_load_priors(search *self, int64_t resumed) {
    int *point = point_new(self->space);
    if (!point)
        return AUTOTUNE_ERROR_MEMORY;
    json_t *relatives = journal_list_family(&self->journal, self->entry);
    size_t hints = 0;
    autotune_status status = add_hints(self, point, &hints);
    for (size_t source = hints; source < hints + MOST_RELATIVES && status == AUTOTUNE_OK;
         source++) {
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
