/* shortlists.c - lets the workload narrow its knobs before the trials. */
#include "tuner/search.h"

/* Of the budget: for nested searches, and for shortlists by any means. */
static const double nested_share = 0.4;
static const double shortlisting_share = 0.6;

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
    double budget = self->deadline - self->began;
    self->nested_deadline = self->began + nested_share * budget;
    for (size_t k = 0; work->shortlist && k < self->space->knob_count; k++) {
        knob *asked = &self->space->knobs[k];
        bool possible = false;
        TRY(point_can_hold(self->space, k, &possible));
        if (!possible || asked->choice_count == 1)
            continue;
        if (runner_clock(&self->run) > self->began + shortlisting_share * budget) {
            self->cut_short = true;
            break;
        }
        TRY(ask_shortlist(self, asked));
    }
    self->nested_deadline = self->deadline;
    return AUTOTUNE_OK;
}
