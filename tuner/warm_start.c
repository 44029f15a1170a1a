#include "tuner/warm_start.h"

#include "base/text.h"
#include "tuner/cache/key.h"
#include "tuner/records.h"

#include <stdlib.h>

enum { MOST_RELATIVES = 4 };

static const double furthest_relative = 6; /* by key_distance() */

/* A stored trial's status; waiting, if it never came to an end. */
static trial read_trial(const json_t *row) {
    int status = text_index(trial_status_names, json_text_at(row, "status"));
    trial read = {.status = status < 0 ? TRIAL_WAITING : (trial_status)status};
    if (trial_is_sound(&read))
        read.status = json_number_at(row, "step_ms") > 0 ? TRIAL_OK : TRIAL_WAITING;
    else if (!trial_is_rejected(&read))
        read.status = TRIAL_WAITING;
    return read;
}

/* A failure may have passed, and what was wrong under another command line may be right now. Both
 * are tried again. What ended a process is not, nor what only training itself showed up. */
bool warm_start_trusts(const json_t *row, kinship from) {
    trial_status status = read_trial(row).status;
    if (status == TRIAL_OK || status == TRIAL_CRASHED || status == TRIAL_TIMEOUT)
        return true;
    if (records_was_deposed(row))
        return from >= SAME_CODE;
    return from == SAME_RUN && status != TRIAL_FAILED && status != TRIAL_WAITING;
}

static void inherit(trial *heir, const json_t *row, double baseline_ms, kinship from) {
    trial_status status = read_trial(row).status;
    heir->inherited_samples = json_incref(json_object_get(row, "samples_ms"));
    heir->parts = json_incref(json_object_get(json_object_get(row, "profile"), "parts"));
    if (!warm_start_trusts(row, from))
        return;
    trial_conclude(heir, status, "%s", json_text_at(row, "reason"));
    heir->inherited = true;
    heir->peak_bytes = (size_t)json_integer_at(row, "peak_bytes");
    if (json_number_at(row, "step_ms") > 0)
        heir->inherited_cost = log(json_number_at(row, "step_ms") / baseline_ms);
}

autotune_status warm_start_resume(const lender *self, ledger *book, const json_t *rows,
                                  kinship from) {
    const json_t *baseline = json_array_get(rows, BASELINE);
    double baseline_ms = json_number_at(baseline, "step_ms");
    autotune_status status = AUTOTUNE_OK;
    book->trials[BASELINE].inherited_samples = json_incref(json_object_get(baseline, "samples_ms"));
    for (size_t i = 1; i < json_array_size(rows) && baseline_ms > 0 && status == AUTOTUNE_OK; i++) {
        const json_t *row = json_array_get(rows, i);
        trial *heir = NULL;
        if (read_trial(row).status != TRIAL_WAITING || json_text_is(row, "status", "ok"))
            status = proposals_add(self->to, book, json_object_get(row, "config"), &heir);
        if (heir)
            inherit(heir, row, baseline_ms, from);
    }
    /* A search that has proved nothing yet needs its time for that, and not for its parts again. */
    bool has_parts = false;
    for (size_t i = 0; i < book->trial_count; i++)
        has_parts |= book->trials[i].parts != NULL;
    for (size_t i = 0;
         has_parts && json_text_is(baseline, "status", "winner") && i < book->trial_count; i++)
        book->trials[i].is_refined = true;
    if (book->trial_count > 1)
        log_line(self->voice, "%s: going on from %zu earlier trials",
                 json_text_at(self->entry, "signature"), book->trial_count - 1);
    return status;
}

/* The winner comes first, even if luck gave another trial a lower cost. */
static autotune_status add_prior(const lender *self, size_t source, const json_t *relative,
                                 int *point) {
    json_t *rows =
        journal_list_costs(self->cache, json_integer_value(json_object_get(relative, "id")));
    self->to->winners = self->to->winners ? self->to->winners : json_object();
    json_object_update_missing(self->to->winners, json_object_get(relative, "config"));
    point_borrow(self->to->space, json_object_get(relative, "config"), point);
    autotune_status status = priors_add(&self->to->chooser.priors, source, point, 0);
    for (size_t i = 0; i < json_array_size(rows) && status == AUTOTUNE_OK; i++) {
        trial earlier = read_trial(json_array_get(rows, i));
        if (earlier.status == TRIAL_WAITING)
            continue;
        point_borrow(self->to->space, json_object_get(json_array_get(rows, i), "config"), point);
        status =
            priors_add(&self->to->chooser.priors, source, point,
                       trial_is_sound(&earlier) ? json_number_at(json_array_get(rows, i), "step_ms")
                                                : INFINITY);
    }
    json_decref(rows);
    return status;
}

/* The nearest relative's position, or past the end; by the leader's signature and device. */
static size_t find_nearest(const lender *self, const json_t *relatives, int64_t resumed) {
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
    return (size_t)team_max(self->cache->ranks,
                            team_is_leader(self->cache->ranks) ? (double)nearest : 0);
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

static autotune_status add_hint(const lender *self, size_t source, const json_t *hint, int *point) {
    const json_t *results = json_object_get(hint, "results");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        bool failed = json_is_true(json_object_get(result, "failed"));
        if (read_hinted_point(self->to->space, json_object_get(result, "config"), point))
            TRY(priors_add(&self->to->chooser.priors, source, point,
                           failed ? INFINITY : json_number_at(result, "ms")));
    }
    size_t count = self->to->chooser.priors.sources[source].seen.points.count;
    if (count)
        log_line(self->voice, "%s: starting from %zu imported results",
                 json_text_at(self->entry, "signature"), count);
    return AUTOTUNE_OK;
}

static autotune_status add_hints(const lender *self, int *point, size_t *count) {
    json_t *hints = journal_find_hints(self->cache, self->entry);
    autotune_status status = AUTOTUNE_OK;
    for (*count = 0; *count < json_array_size(hints) && status == AUTOTUNE_OK; ++*count)
        status = add_hint(self, *count, json_array_get(hints, *count), point);
    json_decref(hints);
    return status;
}

/* Hints come first, or the relatives' winners would crowd theirs out of the opening. */
autotune_status warm_start_add_priors(const lender *self, int64_t resumed) {
    int *point = point_new(self->to->space);
    if (!point)
        return AUTOTUNE_ERROR_MEMORY;
    json_t *relatives = journal_list_family(self->cache, self->entry);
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
