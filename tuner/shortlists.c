/* shortlists.c - lets the workload narrow its knobs before the trials. */
#include "tuner/search.h"

static const double nested_share = 0.4;   /* of the budget, at most */
static const double grace_share = 0.2;    /* of what is left then: for answers from the cache */
static const double checks_kept_for = 10; /* probes in two precisions, and a few candidates */

/* Half of what slow steps leave once a few candidates have been checked and one confirmed: a large
 * model's check also spends time on copies, comparisons and second looks. */
static double spare_seconds(const search *self) {
    const trial *baseline = &self->trials[BASELINE];
    double check = baseline->start_seconds + WATCHED_STEPS * baseline->step_seconds;
    double kept = checks_kept_for * check + search_confirmation_seconds(self, true);
    return fmin((search_seconds_left(self) - kept) / 2,
                nested_share * (self->deadline - self->began));
}

/* Every rank is asked, in case the answer takes collectives. The leader's counts. */
static autotune_status ask_shortlist(search *self, knob *asked) {
    const autotune_workload *work = &self->run.work;
    team *ranks = &self->run.team;
    TRY(search_report(self, "shortlist"));
    TRY(team_meet(ranks));
    self->nested_ms = 0;
    const char *values = work->shortlist(work->user, asked->name);
    asked->alone_ms = team_max(ranks, self->nested_ms);
    if (ranks->comm.ranks == 1)
        return values ? knob_shortlist(asked, values) : AUTOTUNE_OK;
    json_t *leaders = team_share(ranks, 0, values ? json_pack("{ss}", "values", values) : NULL);
    autotune_status status =
        leaders ? knob_shortlist(asked, json_text_at(leaders, "values")) : AUTOTUNE_OK;
    json_decref(leaders);
    return status;
}

autotune_status search_ask_shortlists(search *self) {
    const autotune_workload *work = &self->run.work;
    self->nested_deadline = runner_clock(&self->run) + fmax(0, spare_seconds(self));
    double until = self->nested_deadline + grace_share * (self->deadline - self->nested_deadline);
    runner_limit_time(&self->run, 0);
    for (size_t k = 0; work->shortlist && k < self->space->knob_count; k++) {
        knob *asked = &self->space->knobs[k];
        bool possible = false;
        TRY(point_can_hold(self->space, k, &possible));
        if (!possible || asked->choice_count == 1)
            continue;
        if (runner_clock(&self->run) > until) {
            self->cut_short = true;
            break;
        }
        TRY(ask_shortlist(self, asked));
    }
    self->nested_deadline = self->deadline;
    return AUTOTUNE_OK;
}
