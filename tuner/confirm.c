/* confirm.c - from many rough times to one verdict. The heat picks a champion, and the champion
 * runs the final against the baseline. The final's fresh samples alone decide, and since they had
 * no part in the choice, the speedup that they show is not flattered by it. */
#include "tuner/search.h"

#include "base/array.h"
#include "tuner/duel.h"
#include "tuner/heat.h"
#include "tuner/timing.h"

#include <stdlib.h>

enum { USUAL_ROUNDS = 16, MOST_PLANNED_ROUNDS = MOST_BLOCKS / 2, MOST_FINALS = 3 };

static const double smallest_gain = 1.01; /* below it, a lucky alignment explains as much */
static const double within_reach = 1.25;  /* of the baseline's cost */
static const double upset = 1.1; /* a champion that is this far behind another after the final */

/* The two take turns, so that drift falls on both alike. */
typedef struct final {
    size_t lanes[2]; /* the baseline, and the champion */
    series samples[2];
} final;

static double round_seconds(const search *self, size_t champion) {
    size_t length = self->sampling.confirm_length;
    return search_pass_seconds(self, BASELINE, length) +
           search_pass_seconds(self, champion, length);
}

/* Enough to show the expected gain at six standard errors. Fixing the number beforehand keeps the
 * interval honest. */
static size_t planned_rounds(const search *self, size_t champion) {
    double gain = log(self->trials[BASELINE].cost_ms / self->trials[champion].cost_ms);
    double root = 6 * 1.6 * duel_block_noise(self) / fmax(0.8 * gain, 0.01);
    return (size_t)fmin(fmax(root * root, USUAL_ROUNDS), MOST_PLANNED_ROUNDS);
}

static size_t affordable_rounds(const search *self, size_t champion, size_t wanted) {
    double rounds = 0.95 * search_seconds_left(self) / round_seconds(self, champion);
    rounds = fmin(rounds, search_passes_left(self, champion, self->sampling.confirm_length, 1));
    return (size_t)fmax(0, fmin(rounds, (double)wanted));
}

static bool has_run_final(const trial *each) {
    return json_object_get(each->samples, "confirm") != NULL;
}

/* The best sound candidate that has yet to run a final and could win one, or BASELINE. Of many
 * rough costs the lowest is mostly luck, so doubt counts against a candidate. */
static size_t next_champion(const search *self) {
    size_t best = BASELINE;
    double reach_ms = search_fits_memory(self, BASELINE)
                          ? within_reach * self->trials[BASELINE].cost_ms
                          : INFINITY;
    double to_beat = INFINITY;
    for (size_t i = 1; i < self->trial_count; i++) {
        const trial *each = &self->trials[i];
        double cost_ms = each->cost_ms * exp(each->raced ? each->doubt : 3 * each->doubt);
        if (trial_is_sound(each) && !has_run_final(each) && each->cost_ms < reach_ms &&
            cost_ms < to_beat) {
            to_beat = cost_ms;
            best = i;
        }
    }
    return best;
}

/* Swaps the checker for one that looks further, if there is time and anything can build up. A
 * baseline that diverges on its two batches cannot be followed that far, which is no fault. */
static autotune_status open_long_check(search *self, size_t champion) {
    double seconds = LONG_CHECK_PASSES * search_pass_seconds(self, BASELINE, LONGEST_BLOCK);
    if (self->settings.skip_check || !self->sampling.ample || self->run.saved.count == 0 ||
        seconds + 2 * FEWEST_ROUNDS * round_seconds(self, champion) > search_seconds_left(self))
        return AUTOTUNE_OK;
    checker_close(&self->checker);
    runner_limit_time(&self->run, 0);
    autotune_status status = checker_open(&self->checker, &self->run, long_schedule, seconds / 3);
    if (status != AUTOTUNE_OK)
        checker_close(&self->checker);
    return status == AUTOTUNE_ERROR_WORKLOAD ? AUTOTUNE_OK : status;
}

/* Checks it as far as the checker now looks, which an inherited trial has not been at all. */
static autotune_status vet(search *self, size_t champion) {
    trial *vetted = &self->trials[champion];
    if (self->settings.skip_check || (vetted->checked_steps && !self->checker.run))
        return AUTOTUNE_OK;
    TRY(search_absorb_failure(self, BASELINE, search_open_checker(self)));
    if (vetted->checked_steps >= self->checker.truth.plan.steps[CHECKPOINTS - 1])
        return AUTOTUNE_OK;
    return search_absorb_failure(self, champion, search_check(self, champion));
}

static autotune_status prepare_lane(search *self, final *f, size_t lane) {
    size_t index = f->lanes[lane];
    const trial *entrant = &self->trials[index];
    if (self->sampling.ample && !entrant->whole_length &&
        affordable_rounds(self, f->lanes[1], USUAL_ROUNDS) == USUAL_ROUNDS)
        TRY(search_absorb_failure(self, index, timing_study(self, index)));
    timing_start_series(self, index, self->sampling.confirm_length, &f->samples[lane]);
    f->samples[lane].even &= entrant->whole_length > 0; /* a verdict rests on no assumption */
    return AUTOTUNE_OK;
}

static size_t rounds_run(const final *f) {
    return size_min(f->samples[0].block_count, f->samples[1].block_count);
}

static bool is_clear_win(comparison outcome) {
    return outcome.assured > 1 && outcome.speedup >= smallest_gain;
}

/* Gives up on a champion that is clearly no better: that can only favour the baseline. */
static autotune_status run_rounds(search *self, final *f, size_t until) {
    for (size_t round = rounds_run(f); round < until; round++) {
        for (size_t turn = 0; turn < 2; turn++) {
            size_t lane = (round + turn) % 2;
            if (!trial_is_sound(&self->trials[f->lanes[1]]))
                return AUTOTUNE_OK;
            autotune_status status =
                timing_pass(self, f->lanes[lane], "confirm", &f->samples[lane]);
            TRY(search_absorb_failure(self, f->lanes[lane], status));
        }
        TRY(search_report(self, "confirm"));
        if (rounds_run(f) > round && (round + 1) % (USUAL_ROUNDS / 2) == 0 &&
            statistics_compare(&f->samples[0], &f->samples[1]).high < 1)
            break;
    }
    return AUTOTUNE_OK;
}

/* A likely gain that noise still hides gets as many rounds again. Each look at the samples is
 * another chance to be fooled, which is why a win must be assured far beyond its 95% interval. */
static autotune_status run_final(search *self, final *f) {
    size_t champion = f->lanes[1];
    TRY(prepare_lane(self, f, 0));
    TRY(prepare_lane(self, f, 1));
    size_t rounds = affordable_rounds(self, champion, planned_rounds(self, champion));
    for (rounds = size_max(rounds, FEWEST_ROUNDS);;) {
        TRY(run_rounds(self, f, rounds));
        if (rounds_run(f) < rounds || rounds == MOST_BLOCKS)
            return AUTOTUNE_OK;
        comparison outcome = statistics_compare(&f->samples[0], &f->samples[1]);
        if (is_clear_win(outcome) || outcome.speedup < smallest_gain)
            return AUTOTUNE_OK;
        size_t more = affordable_rounds(self, champion, size_min(rounds, MOST_BLOCKS - rounds));
        if (more < size_min(FEWEST_ROUNDS, MOST_BLOCKS - rounds)) {
            self->cut_short = true;
            return AUTOTUNE_OK;
        }
        rounds += more;
    }
}

static void record_final(search *self, const final *f) {
    trial *champion = &self->trials[f->lanes[1]];
    if (rounds_run(f) < 2 || !trial_is_sound(champion))
        return;
    comparison outcome = statistics_compare(&f->samples[0], &f->samples[1]);
    bool must_change = !search_fits_memory(self, BASELINE);
    champion->margin = log(outcome.high / outcome.speedup);
    champion->raced = self->trials[BASELINE].raced = true;
    const char *doubt = outcome.low > 1 && self->cut_short ? ", in too few rounds to be sure"
                                                           : ", not clearly faster";
    trial_conclude(champion, TRIAL_OK, "%.3fx the baseline's speed (%.3f to %.3f)%s",
                   outcome.speedup, outcome.low, outcome.high, is_clear_win(outcome) ? "" : doubt);
    if ((is_clear_win(outcome) || must_change) &&
        (self->winner == BASELINE || outcome.speedup > self->outcome.speedup)) {
        self->winner = f->lanes[1];
        self->outcome = outcome;
    } else if (self->winner == BASELINE) {
        self->outcome.baseline_ms = self->outcome.candidate_ms = outcome.baseline_ms;
    }
    /* So that the trials read against the verdict, those that were timed against a candidate move
     * with the champion, unless the final has shown it to be slower than it seemed. */
    double cost_ms = self->trials[BASELINE].cost_ms / outcome.speedup;
    double shift = cost_ms / champion->cost_ms;
    for (size_t i = 1; i < self->trial_count && shift < upset; i++)
        if (i != f->lanes[1] && !has_run_final(&self->trials[i]))
            self->trials[i].cost_ms *= shift;
    champion->cost_ms = cost_ms;
}

/* Whether the last final leaves a candidate that seems much better than its outcome. */
static bool deserves_final(const search *self, size_t champion, size_t finals) {
    if (champion == BASELINE || finals == 0)
        return champion != BASELINE;
    bool has_answer = self->winner != BASELINE || search_fits_memory(self, BASELINE);
    return finals < MOST_FINALS &&
           affordable_rounds(self, champion, FEWEST_ROUNDS) == FEWEST_ROUNDS &&
           (!has_answer ||
            upset * self->trials[champion].cost_ms < self->trials[self->winner].cost_ms);
}

static autotune_status run_finals(search *self, final *f) {
    size_t champion = next_champion(self);
    if (champion != BASELINE) {
        search_keep_seconds(self, search_confirmation_seconds(self, true));
        TRY(search_absorb_deadline(self, open_long_check(self, champion)));
    }
    bool suspect = false; /* the next may fail the long check for the same cause as the last */
    for (size_t finals = 0; deserves_final(self, champion, finals);
         champion = next_champion(self)) {
        bool optional = !suspect && self->trials[champion].checked_steps;
        search_keep_seconds(self, optional ? search_confirmation_seconds(self, true) : 0);
        autotune_status status = vet(self, champion);
        TRY(optional ? search_absorb_deadline(self, status) : status);
        suspect |= !trial_is_sound(&self->trials[champion]);
        if (!trial_is_sound(&self->trials[champion]))
            continue;
        f->lanes[1] = champion;
        f->samples[0].block_count = f->samples[1].block_count = 0;
        search_keep_seconds(self, 0);
        status = run_final(self, f);
        record_final(self, f);
        TRY(status);
        finals += trial_is_sound(&self->trials[champion]);
    }
    return AUTOTUNE_OK;
}

static void explain_places(search *self) {
    double measured_ms = self->trials[BASELINE].cost_ms;
    for (size_t i = 0; i < self->trial_count; i++) {
        trial *each = &self->trials[i];
        each->cost_ms *= measured_ms > 0 ? self->outcome.baseline_ms / measured_ms : 1;
        each->unsaved = true;
        if (each->status == TRIAL_OK && !has_run_final(each))
            trial_conclude(each, TRIAL_OK, "%s",
                           each->raced ? "raced the best, and was not clearly ahead"
                                       : "slower than the finalists");
    }
    const char *note = self->winner == BASELINE ? "; nothing was clearly faster" : "";
    if (search_fits_memory(self, BASELINE))
        trial_conclude(&self->trials[BASELINE], TRIAL_OK, "the baseline%s", note);
    else
        trial_conclude(&self->trials[BASELINE], TRIAL_TOO_LARGE,
                       "the baseline; over the memory limit");
    self->trials[self->winner].status = TRIAL_WINNER;
}

/* The heat has what the long check and the final leave, and at least a fair share. */
static double heat_seconds(const search *self) {
    size_t champion = search_best_candidate(self);
    double left = search_seconds_left(self);
    double later = (double)planned_rounds(self, champion) * round_seconds(self, champion);
    if (self->sampling.ample && !self->settings.skip_check)
        later += LONG_CHECK_PASSES * search_pass_seconds(self, BASELINE, LONGEST_BLOCK);
    return fmin(fmax(left - 1.2 * later, 0.4 * left),
                left - search_confirmation_seconds(self, true));
}

static autotune_status confirm(search *self, final *f) {
    if (self->run.timer.kind->traces ||
        self->sampling.confirm_length != self->sampling.screen_length)
        duel_set_pacer(self, self->pacer.index, self->sampling.confirm_length, NULL);
    TRY(timer_stop_tracing(&self->run.timer));
    search_keep_seconds(self, search_confirmation_seconds(self, true));
    TRY(search_absorb_deadline(self, heat_run(self, heat_seconds(self))));
    return search_absorb_deadline(self, run_finals(self, f));
}

autotune_status search_confirm(search *self) {
    journal_save(&self->journal, self->trials, self->trial_count);
    TRY(search_report(self, "confirm"));
    double baseline_ms = self->trials[BASELINE].cost_ms;
    self->outcome = (comparison){baseline_ms, baseline_ms, 1, 1, 1, 1};
    if (search_best_candidate(self) != BASELINE) {
        final *f = calloc(1, sizeof *f);
        autotune_status status = f ? confirm(self, f) : OUT_OF_MEMORY("the confirmation");
        free(f);
        TRY(status);
    }
    if (!search_fits_memory(self, self->winner))
        return search_fail_for_memory(self);
    explain_places(self);
    self->decided = true;
    return AUTOTUNE_OK;
}
