/* progress.c - where a search stands, and telling its caller. */
#include "tuner/search.h"

log_level search_log_level(const search *self) {
    bool speaks = !self->enclosing && !self->settings.quiet && team_is_leader(&self->run.team);
    return speaks ? LOG_INFO : LOG_DEBUG;
}

size_t search_best_candidate(const search *self) {
    size_t best = BASELINE;
    for (size_t i = 1; i < self->trial_count; i++)
        if (trial_is_sound(&self->trials[i]) &&
            (best == BASELINE || self->trials[i].cost_ms < self->trials[best].cost_ms))
            best = i;
    return best;
}

size_t search_leader(const search *self) {
    size_t best = search_best_candidate(self);
    return self->trials[best].cost_ms < self->trials[BASELINE].cost_ms ? best : BASELINE;
}

static bool wants_to_stop(const search *self, const char *phase) {
    autotune_progress progress = {
        .size = sizeof progress,
        .phase = phase,
        .trials = self->trial_count,
        .seconds_left = fmax(0, search_seconds_left(self)),
    };
    if (self->decided) {
        progress.baseline_ms = self->outcome.baseline_ms;
        progress.best_ms = self->outcome.candidate_ms;
    } else if (self->trial_count) {
        progress.baseline_ms = self->trials[BASELINE].cost_ms;
        progress.best_ms = self->trials[search_leader(self)].cost_ms;
    }
    return self->settings.progress &&
           self->settings.progress(self->settings.progress_user, &progress) != 0;
}

autotune_status search_report(search *self, const char *phase) {
    self->phase = phase;
    runner_limit_time(&self->run, 0); /* the caller's own time is no trial's */
    bool cancelled = false;
    for (search *each = self; each; each = each->enclosing) {
        if (each->phase && !each->cancelled)
            each->cancelled = wants_to_stop(each, each->phase);
        cancelled |= each->cancelled;
    }
    return team_any(&self->run.team, cancelled)
               ? FAIL(AUTOTUNE_ERROR_CANCELLED, "the progress callback cancelled the search")
               : AUTOTUNE_OK;
}

autotune_status search_report_again(void *self) {
    return search_report(self, ((search *)self)->phase);
}
