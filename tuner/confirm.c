/* confirm.c - from many rough times to one verdict. The best candidates run a short heat against
 * the baseline; the best of the heat run the final, whose fresh samples alone decide. Contenders
 * take turns, so that drift falls on all alike. */
#include "tuner/search.h"

#include "base/array.h"
#include "base/clock.h"
#include "tuner/snapshot.h"

#include <stdlib.h>

enum {
    HEAT_SIZE = 8, /* with the baseline */
    HEAT_ROUNDS = 3,
    FINAL_SIZE = 3, /* with the baseline */
    FEWEST_ROUNDS = 4,
    USUAL_ROUNDS = 16,
    LONG_CHECK_PASSES = 40 /* its reference, its probes and a finalist or two, in timing passes */
};

static const double smallest_gain = 1.01; /* below it, a lucky alignment explains as much */
static const double within_reach = 1.5;   /* of the leader's cost */
static const double worth_a_heat = 2;
static const double most_of_budget = 0.35;

/* The baseline runs in the first lane. */
typedef struct race {
    const char *phase;
    size_t lanes[HEAT_SIZE];
    series samples[HEAT_SIZE];
    size_t size;
} race;

double search_confirmation_seconds(const search *self, bool least) {
    double pass = self->trials[BASELINE].pass_seconds;
    double needed = FEWEST_ROUNDS * 2 * pass;
    double wanted =
        (HEAT_SIZE * HEAT_ROUNDS + FINAL_SIZE * USUAL_ROUNDS + LONG_CHECK_PASSES) * pass;
    if (least)
        return needed;
    return fmax(needed, fmin(wanted, most_of_budget * (self->deadline - self->began)));
}

static bool is_entered(const race *field, size_t index) {
    for (size_t lane = 0; lane < field->size; lane++)
        if (field->lanes[lane] == index)
            return true;
    return false;
}

/* Those who ran the heat are ranked by it, ahead of those who did not. */
static bool ranks_before(const trial *a, const trial *b) {
    return a->speedup != b->speedup ? a->speedup > b->speedup : a->cost_ms < b->cost_ms;
}

/* The best sound candidate that is not in the race, or BASELINE. */
static size_t next_best(const search *self, const race *field) {
    size_t best = BASELINE;
    for (size_t i = 1; i < self->trial_count; i++)
        if (trial_is_sound(&self->trials[i]) && !is_entered(field, i) &&
            (best == BASELINE || ranks_before(&self->trials[i], &self->trials[best])))
            best = i;
    return best;
}

static double round_seconds(const search *self, const race *field) {
    double seconds = 0;
    for (size_t lane = 0; lane < field->size; lane++)
        seconds += self->trials[field->lanes[lane]].pass_seconds;
    return seconds;
}

static bool is_running(const search *self, const race *field, size_t lane) {
    return trial_is_sound(&self->trials[field->lanes[lane]]);
}

static autotune_status run_lane(search *self, race *field, size_t lane) {
    size_t index = field->lanes[lane];
    TRY(search_time_pass(self, index, INFINITY, &field->samples[lane]));
    return trial_add_samples(&self->trials[index], field->phase, &field->samples[lane]);
}

static autotune_status run_rounds(search *self, race *field, size_t rounds) {
    for (size_t round = 0; round < rounds; round++) {
        for (size_t turn = 0; turn < field->size; turn++) {
            size_t lane = round % 2 ? field->size - 1 - turn : turn;
            if (is_running(self, field, lane))
                TRY(search_absorb_failure(self, field->lanes[lane], run_lane(self, field, lane)));
        }
        TRY(search_report(self, "confirm"));
    }
    return AUTOTUNE_OK;
}

static comparison lane_outcome(const race *field, size_t lane) {
    return statistics_compare(&field->samples[0], &field->samples[lane]);
}

/* Notes each finisher's speedup and cost, and returns the lane of the fastest candidate, or 0. */
static size_t record_places(search *self, const race *field) {
    size_t best = 0;
    for (size_t lane = 0; lane < field->size; lane++) {
        if (!is_running(self, field, lane))
            continue;
        trial *finisher = &self->trials[field->lanes[lane]];
        finisher->speedup = lane_outcome(field, lane).speedup;
        finisher->cost_ms = self->trials[BASELINE].cost_ms / finisher->speedup;
        if (best == 0 || finisher->speedup > self->trials[field->lanes[best]].speedup)
            best = lane;
    }
    return best;
}

static autotune_status run_heat(search *self, race *field) {
    *field = (race){.phase = "heat", .size = 1};
    double reach_ms = worth_a_heat * self->trials[search_leader(self)].cost_ms;
    while (field->size < HEAT_SIZE) {
        size_t next = next_best(self, field);
        double seconds = round_seconds(self, field) + self->trials[next].pass_seconds;
        if (next == BASELINE || self->trials[next].cost_ms > reach_ms ||
            HEAT_ROUNDS * seconds > search_seconds_left(self) / 3)
            break;
        field->lanes[field->size++] = next;
    }
    if (field->size <= FINAL_SIZE)
        return AUTOTUNE_OK;
    TRY(run_rounds(self, field, HEAT_ROUNDS));
    record_places(self, field);
    return AUTOTUNE_OK;
}

/* Swaps the checker for one that looks further, if there is time and anything can build up. A
 * baseline that diverges on its two batches cannot be followed that far, which is no fault. */
static autotune_status open_long_check(search *self) {
    double pass = self->trials[BASELINE].pass_seconds;
    double seconds = LONG_CHECK_PASSES * pass;
    checker_close(&self->checker);
    if (self->settings.skip_check || self->sampling.block_length < LONGEST_BLOCK ||
        self->run.saved.count == 0 ||
        seconds + FEWEST_ROUNDS * FINAL_SIZE * pass > search_seconds_left(self))
        return AUTOTUNE_OK;
    runner_limit_time(&self->run, 0);
    autotune_status status = checker_open(&self->checker, &self->run, long_schedule, seconds / 3);
    if (status == AUTOTUNE_ERROR_WORKLOAD)
        checker_close(&self->checker);
    return status == AUTOTUNE_ERROR_WORKLOAD ? AUTOTUNE_OK : status;
}

static bool can_join_final(const search *self, const race *field, size_t index) {
    const trial *candidate = &self->trials[index];
    double seconds = round_seconds(self, field) + candidate->pass_seconds;
    if (index == BASELINE || candidate->cost_ms > within_reach * self->trials[BASELINE].cost_ms)
        return false;
    return field->size == 1 ||
           (2 * FEWEST_ROUNDS * seconds < search_seconds_left(self) &&
            candidate->cost_ms < within_reach * self->trials[field->lanes[1]].cost_ms);
}

static autotune_status choose_finalists(search *self, race *field) {
    *field = (race){.phase = "confirm", .size = 1};
    if (can_join_final(self, field, next_best(self, field)))
        TRY(open_long_check(self));
    while (field->size < FINAL_SIZE) {
        size_t next = next_best(self, field);
        if (!can_join_final(self, field, next))
            break;
        if (self->checker.run && search_seconds_left(self) <= 0) {
            self->cut_short = true; /* its rivals may have failed the long check for one cause */
            break;
        }
        if (self->checker.run)
            TRY(search_absorb_failure(self, next, search_check(self, next)));
        if (trial_is_sound(&self->trials[next]))
            field->lanes[field->size++] = next;
    }
    return AUTOTUNE_OK;
}

static bool is_clear_win(comparison outcome) {
    return outcome.assured > 1 && outcome.speedup >= smallest_gain;
}

static size_t affordable_rounds(const search *self, const race *field) {
    double rounds = 0.9 * search_seconds_left(self) / round_seconds(self, field);
    return (size_t)fmax(0, fmin(rounds, USUAL_ROUNDS));
}

/* A likely gain that noise still hides gets more rounds. Each look at the samples is another
 * chance to be fooled, which is why a win must be assured far beyond its 95% interval. */
static autotune_status run_final(search *self, race *field, size_t *best) {
    size_t rounds = size_max(FEWEST_ROUNDS, affordable_rounds(self, field));
    if (field->size == 1)
        rounds = 2; /* only the baseline's own time is wanted */
    for (;;) {
        TRY(run_rounds(self, field, rounds));
        *best = record_places(self, field);
        comparison outcome = lane_outcome(field, *best);
        if (is_clear_win(outcome) || outcome.speedup < smallest_gain)
            return AUTOTUNE_OK;
        if (field->samples[0].block_count + USUAL_ROUNDS > MOST_BLOCKS)
            return AUTOTUNE_OK;
        rounds = affordable_rounds(self, field);
        if (rounds < FEWEST_ROUNDS) {
            self->cut_short = true;
            return AUTOTUNE_OK;
        }
    }
}

static void explain_places(search *self, const race *field) {
    double scale = self->outcome.baseline_ms / self->trials[BASELINE].cost_ms;
    for (size_t i = 0; i < self->trial_count; i++) {
        trial *loser = &self->trials[i];
        loser->cost_ms *= scale; /* so that the trials read against the verdict */
        loser->unsaved = true;
        if (loser->status == TRIAL_OK)
            trial_conclude(loser, TRIAL_OK, "%s",
                           loser->speedup > 0 ? "lost in the heat" : "slower than the finalists");
    }
    for (size_t lane = 0; lane < field->size; lane++) {
        size_t index = field->lanes[lane];
        trial *finalist = &self->trials[index];
        trial_status status = index == self->winner ? TRIAL_WINNER : TRIAL_OK;
        if (!is_running(self, field, lane))
            continue;
        comparison outcome = lane_outcome(field, lane);
        if (index == BASELINE)
            trial_conclude(finalist, status, "the baseline%s",
                           index == self->winner ? "; nothing was clearly faster" : "");
        else
            trial_conclude(finalist, status, "%.3fx the baseline's speed (%.3f to %.3f)%s",
                           outcome.speedup, outcome.low, outcome.high,
                           is_clear_win(outcome) ? "" : ", not clearly faster");
    }
}

static autotune_status confirm(search *self, race *field) {
    size_t best = 0;
    TRY(run_heat(self, field));
    TRY(choose_finalists(self, field));
    TRY(run_final(self, field, &best));
    if (!is_clear_win(lane_outcome(field, best))) {
        size_t runner_up = field->size == FINAL_SIZE && best ? FINAL_SIZE - best : 0;
        bool steadier =
            is_running(self, field, runner_up) && is_clear_win(lane_outcome(field, runner_up));
        best = steadier ? runner_up : 0;
    }
    self->winner = field->lanes[best];
    self->outcome = lane_outcome(field, best);
    explain_places(self, field);
    return AUTOTUNE_OK;
}

autotune_status search_confirm(search *self) {
    journal_save(&self->journal, self->trials, self->trial_count);
    TRY(search_report(self, "confirm"));
    race *field = malloc(sizeof *field);
    autotune_status status = field ? confirm(self, field) : OUT_OF_MEMORY("the confirmation");
    free(field);
    return status;
}
