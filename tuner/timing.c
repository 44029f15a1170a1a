/* timing.c - a first cost for each trial. A shared machine can slow by half from one second to the
 * next, so a candidate is timed in turns with the leader, and only their ratio counts. */
#include "tuner/search.h"

#include "base/clock.h"

enum { MOST_PASSES = 7, GLANCE = 2 /* steps that settle a hopeless case */ };

static const double hopeless = 1.5; /* times the leader's step */
static const double steady = 1.1;   /* two passes this close saw the same machine */

autotune_status search_time_pass(search *self, size_t index, double hopeless_ms, series *samples) {
    trial *timed = &self->trials[index];
    size_t length = self->sampling.block_length;
    double began = clock_seconds();
    runner_limit_time(&self->run, index == BASELINE ? 0 : self->settings.trial_timeout_seconds);
    TRY(runner_start(&self->run, &self->run.saved, timed->config));
    for (size_t i = 0; i < self->sampling.warm_up; i++)
        TRY(runner_step(&self->run));

    double sampling_began = clock_seconds();
    double *ms = samples->ms + samples->block_count * length;
    size_t taken = 0;
    while (taken < length && (taken != GLANCE || fmin(ms[0], ms[1]) <= hopeless_ms))
        TRY(runner_timed_step(&self->run, &ms[taken++]));
    double per_step = (clock_seconds() - sampling_began) / (double)taken;
    timed->pass_seconds = sampling_began - began + per_step * (double)length;
    samples->block_length = taken;
    samples->block_count++;
    return AUTOTUNE_OK;
}

static autotune_status choose_sampling(search *self) {
    double first_ms = 0;
    double second_ms = 0;
    runner_limit_time(&self->run, 0);
    TRY(runner_start(&self->run, &self->run.saved, self->baseline));
    TRY(runner_timed_step(&self->run, &first_ms));
    TRY(runner_timed_step(&self->run, &second_ms));
    double affordable_steps = 1e3 * search_seconds_left(self) / fmin(first_ms, second_ms);
    if (affordable_steps >= 1000)
        self->sampling = (sampling){.warm_up = 2, .block_length = LONGEST_BLOCK, .passes = 3};
    else if (affordable_steps >= 300)
        self->sampling = (sampling){.warm_up = 1, .block_length = 4, .passes = 2};
    else
        self->sampling = (sampling){1, affordable_steps >= 80 ? 2 : 1, 2};
    return AUTOTUNE_OK;
}

/* A trial's typical step, without what recurs only every few steps. */
static double usual_ms(const trial *timed) {
    return timed->cost_ms / timed->unevenness;
}

static void set_cost(search *self, size_t index, double usual, const series *samples) {
    trial *timed = &self->trials[index];
    timed->unevenness = statistics_unevenness(samples);
    timed->cost_ms = self->past.tried[index].cost = usual * timed->unevenness;
}

autotune_status search_time_baseline(search *self) {
    trial *baseline = &self->trials[BASELINE];
    series samples = {0};
    TRY(choose_sampling(self));
    for (size_t pass = 0; pass < self->sampling.passes; pass += 2) {
        TRY(search_time_pass(self, BASELINE, INFINITY, &samples));
        TRY(trial_add_samples(baseline, "screen", &samples));
    }
    set_cost(self, BASELINE, statistics_block_median(&samples, samples.block_count - 1), &samples);
    self->pace = 1;
    trial_conclude(baseline, TRIAL_OK, "timed");
    return AUTOTUNE_OK;
}

/* A candidate and the leader take turns, the candidate first. It keeps the samples of both. */
typedef struct duel {
    size_t sides[2];
    series samples[2];
    double medians[MOST_PASSES];
    size_t passes;
    bool broken_off; /* one side failed */
} duel;

static autotune_status take_turn(search *self, duel *d, double hopeless_ms) {
    size_t side = d->passes % 2;
    series *samples = &d->samples[side];
    autotune_status status = search_time_pass(self, d->sides[side], hopeless_ms, samples);
    d->broken_off = status != AUTOTUNE_OK;
    if (d->broken_off)
        return search_absorb_failure(self, d->sides[side], status);
    d->medians[d->passes++] = statistics_block_median(samples, samples->block_count - 1);
    if (side)
        self->pace = d->medians[d->passes - 1] / usual_ms(&self->trials[d->sides[1]]);
    return trial_add_samples(&self->trials[d->sides[0]], side ? "leader" : "screen", samples);
}

/* The candidate looked hopeless at a glance. So it is, unless the whole machine has slowed. */
static autotune_status glance_again(search *self, duel *d) {
    const trial *leader = &self->trials[d->sides[1]];
    d->samples[0] = (series){0};
    TRY(take_turn(self, d, 0));
    if (!d->broken_off)
        TRY(take_turn(self, d, 0));
    if (d->broken_off)
        return AUTOTUNE_OK;
    double usual = fmin(d->medians[0], d->medians[2]) / self->pace;
    if (usual <= hopeless * leader->cost_ms)
        return AUTOTUNE_OK;
    set_cost(self, d->sides[0], usual, &(series){{1}, 1, 1});
    trial_conclude(&self->trials[d->sides[0]], TRIAL_DROPPED,
                   "%.3g times slower than the leader at the time", usual / leader->cost_ms);
    return AUTOTUNE_OK;
}

/* Did the machine hold still around the leader's last pass? And slow steps among fast ones get a
 * third block in which to prove that they recur. */
static bool is_settled(const search *self, const duel *d) {
    if (d->passes < self->sampling.passes)
        return false;
    if (self->sampling.passes < 3 || d->passes == MOST_PASSES)
        return true;
    double change = d->medians[d->passes - 1] / d->medians[d->passes - 3];
    return d->passes % 2 && change < steady && change > 1 / steady &&
           (d->passes > 3 || statistics_unevenness(&d->samples[0]) < steady);
}

/* Concludes the trial, unless the leader fails or the candidate only seemed hopeless. */
static autotune_status fight(search *self, size_t index, bool may_drop) {
    duel d = {.sides = {index, search_leader(self)}};
    double leader_ms = self->trials[d.sides[1]].cost_ms;
    TRY(take_turn(self, &d, may_drop ? hopeless * leader_ms * self->pace : INFINITY));
    if (!d.broken_off && d.samples[0].block_length < self->sampling.block_length)
        return glance_again(self, &d);
    while (!d.broken_off && !is_settled(self, &d))
        TRY(take_turn(self, &d, INFINITY));
    if (d.broken_off)
        return AUTOTUNE_OK;
    const double *last = &d.medians[d.passes - 1];
    double median = d.passes > 2 ? (last[0] + last[-2]) / 2 : d.medians[0];
    set_cost(self, index, median / self->pace, &d.samples[0]);
    trial_conclude(&self->trials[index], TRIAL_OK, "timed");
    return AUTOTUNE_OK;
}

autotune_status search_time_candidate(search *self, size_t index) {
    for (bool first = true; self->trials[index].status == TRIAL_RUNNING; first = false)
        TRY(fight(self, index, first));
    return AUTOTUNE_OK;
}
