/* budget.c - how the time is shared out, and where it ends. */
#include "tuner/search.h"

#include "tuner/duel.h"

enum { WANTED_PASSES = 80 /* for a short heat and a final, on a quiet machine */ };

static const double most_for_confirmation = 0.35; /* of the budget */

/* To apply the winner. 0 until the baseline has been timed. */
static double finish_seconds(const search *self) {
    if (self->trial_count == 0 || self->trials[BASELINE].passes == 0)
        return 0;
    return fmax(fmax(self->trials[BASELINE].start_seconds, 1e-9),
                self->trials[search_leader(self)].start_seconds);
}

double search_seconds_left(const search *self) {
    return self->deadline - finish_seconds(self) - runner_clock(&self->run);
}

void search_keep_seconds(search *self, double seconds) {
    self->run.stop_at = fmax(self->deadline - seconds, 1e-9); /* 0 would lift the limit */
    self->run.finish_seconds = finish_seconds(self);
}

autotune_status search_absorb_deadline(search *self, autotune_status status) {
    if (status != AUTOTUNE_ERROR_CANCELLED || !self->run.out_of_time)
        return status;
    self->run.out_of_time = false;
    self->cut_short = true;
    return AUTOTUNE_OK;
}

double search_pass_seconds(const search *self, size_t index, size_t length) {
    const trial *asked = &self->trials[index];
    const trial *timed = asked->passes ? asked : &self->trials[BASELINE];
    double step = timed->step_seconds;
    if (asked->cost_ms > 0 && asked->cost_ms < timed->cost_ms) /* known, though it has no pass */
        step *= asked->cost_ms / timed->cost_ms;
    return timed->start_seconds + (double)(timed->warm_up + length) * step;
}

double search_candidate_steps(const search *self, double step_seconds) {
    const autotune_options *settings = &self->settings;
    double steps = settings->candidate_steps ? (double)settings->candidate_steps : INFINITY;
    if (settings->candidate_seconds > 0 && step_seconds > 0)
        steps = fmin(steps, settings->candidate_seconds / step_seconds);
    return steps;
}

double search_passes_left(const search *self, size_t index, size_t length, double share) {
    const trial *timed = &self->trials[index];
    double steps = share * search_candidate_steps(self, 1e-3 * timed->cost_ms);
    return floor((steps - (double)timed->spent_steps) / (double)(timed->warm_up + length));
}

double search_confirmation_seconds(const search *self, bool least) {
    size_t length = self->sampling.confirm_length;
    double baseline = search_pass_seconds(self, BASELINE, length);
    double round = baseline + search_pass_seconds(self, search_leader(self), length);
    double needed = (FEWEST_ROUNDS + 0.5) * round;
    if (least)
        return needed;
    if (length == 1) /* three rounds of single steps seldom prove anything */
        needed *= 2;
    /* Noise needs passes in proportion to its variance. */
    double noise = duel_block_noise(self) / 0.01;
    double wanted =
        WANTED_PASSES * fmax(1, noise * noise) * round / 2 + LONG_CHECK_PASSES * baseline;
    return fmax(needed, fmin(wanted, most_for_confirmation * (self->deadline - self->began)));
}
