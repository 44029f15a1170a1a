#include "tuner/duel.h"

#include "base/array.h"
#include "tuner/timing.h"

#include <stdlib.h>
#include <string.h>

enum { RECENT_BLOCKS = 8, MOST_TRIES = 3 /* for a bout in which the machine holds still */ };

static const double hopeless = 1.3;          /* times the pacer's cost, on a quiet machine */
static const double hopeless_in_check = 1.5; /* where caches are cold */
static const double beyond_drift = 4;
static const double still_falling = 0.9;
static const double least_change = 0.03; /* of pace, that spoils a bout */
static const double uneven = 1.1;

void duel_set_pacer(search *self, size_t index, size_t length, const series *samples) {
    pacer *p = &self->pacer;
    p->index = index;
    p->block_ms = 0;
    self->trials[index].doubt = 0; /* its cost is now the scale */
    timing_start_series(self, index, length, &p->recent);
    if (!samples)
        return;
    double costs[MOST_BLOCKS];
    p->recent = *samples;
    statistics_block_costs(samples, costs);
    p->block_ms = costs[samples->block_count - 1];
    p->timed_at = runner_clock(&self->run);
}

/* What a block's own steps show; or more, if the machine also varies from pass to pass. */
double duel_block_noise(const search *self) {
    const pacer *p = &self->pacer;
    double noise = 0;
    if (p->recent.block_count)
        noise = statistics_jitter(&p->recent) / sqrt((double)p->recent.block_length);
    size_t count = size_min(p->change_count, REMEMBERED_CHANGES);
    if (count < 4)
        return noise;
    double changes[REMEMBERED_CHANGES];
    memcpy(changes, p->changes, sizeof changes);
    return fmax(noise, statistics_median(changes, count) / 0.954);
}

static double pace(const search *self) {
    return self->pacer.block_ms / self->trials[self->pacer.index].cost_ms;
}

/* A pacer that fails loses its place. */
static autotune_status absorb_pacer_failure(search *self, autotune_status status) {
    TRY(search_absorb_failure(self, self->pacer.index, status));
    if (status != AUTOTUNE_OK)
        duel_set_pacer(self, search_leader(self), self->pacer.recent.block_length, NULL);
    return AUTOTUNE_OK;
}

static autotune_status time_pacer(search *self) {
    pacer *p = &self->pacer;
    series *recent = &p->recent;
    if (recent->block_count >= RECENT_BLOCKS)
        memmove(recent->ms, recent->ms + recent->block_length,
                --recent->block_count * recent->block_length * sizeof *recent->ms);
    autotune_status status = timing_pass(self, p->index, "pace", recent);
    if (status != AUTOTUNE_OK)
        return absorb_pacer_failure(self, status);
    double costs[MOST_BLOCKS];
    statistics_block_costs(recent, costs);
    double ms = costs[recent->block_count - 1];
    if (p->block_ms > 0)
        p->changes[p->change_count++ % REMEMBERED_CHANGES] = fabs(log(ms / p->block_ms));
    p->block_ms = ms;
    p->timed_at = runner_clock(&self->run);
    return AUTOTUNE_OK;
}

/* The pass after one bout is the pass before the next, unless much has happened since. */
static autotune_status freshen_pacer(search *self) {
    pacer *p = &self->pacer;
    double pass_seconds = search_pass_seconds(self, p->index, p->recent.block_length);
    if (p->block_ms > 0 && self->sampling.ample &&
        runner_clock(&self->run) - p->timed_at > 4 * pass_seconds)
        TRY(time_pacer(self));
    while (p->block_ms == 0)
        TRY(time_pacer(self));
    return AUTOTUNE_OK;
}

void duel_start(const search *self, duel *d, size_t index, const char *phase, size_t length) {
    d->index = index;
    d->phase = phase;
    timing_start_series(self, index, length, &d->samples);
}

/* Follows the duel's last block by the pacer's, and takes it back if the pace changed across it. */
static autotune_status close_bout(search *self, duel *d, bool insist) {
    double before = pace(self);
    double tolerated = fmax(least_change, 4 * duel_block_noise(self));
    size_t last = --d->samples.block_count;
    TRY(time_pacer(self));
    double after = pace(self);
    d->paces[last] = sqrt(before * after);
    d->samples.block_count += after > 0 && (!insist || fabs(log(after / before)) <= tolerated);
    return AUTOTUNE_OK;
}

static bool is_alive(const search *self, const duel *d) {
    const trial *each = &self->trials[d->index];
    return each->status == TRIAL_RUNNING || trial_is_sound(each);
}

static autotune_status add_block(search *self, duel *d) {
    size_t count = d->samples.block_count;
    for (size_t tries = 1; d->samples.block_count == count && is_alive(self, d); tries++) {
        TRY(freshen_pacer(self));
        autotune_status status = timing_pass(self, d->index, d->phase, &d->samples);
        TRY(search_absorb_failure(self, d->index, status));
        if (status == AUTOTUNE_OK)
            TRY(close_bout(self, d, self->sampling.ample && tries < MOST_TRIES));
    }
    return AUTOTUNE_OK;
}

static bool wants_study(const search *self, const duel *d) {
    if (!self->sampling.ample || self->trials[d->index].whole_length || d->samples.block_count < 2)
        return false;
    double against_pacer =
        statistics_unevenness(&d->samples) / self->trials[self->pacer.index].unevenness;
    return fabs(log(against_pacer)) > log(uneven);
}

/* Slow steps among its fast ones may recur, or be warm-up, or be bad luck. */
autotune_status duel_bout(search *self, duel *d) {
    TRY(add_block(self, d));
    if (!is_alive(self, d) || !wants_study(self, d))
        return AUTOTUNE_OK;
    TRY(search_absorb_failure(self, d->index, timing_study(self, d->index)));
    size_t count = d->samples.block_count;
    duel_start(self, d, d->index, d->phase, LONGEST_BLOCK);
    while (d->samples.block_count < count && is_alive(self, d))
        TRY(add_block(self, d));
    return AUTOTUNE_OK;
}

/* One block cannot tell an interruption from a cost that recurs, so it is given the benefit of the
 * doubt, and is taken to be no more uneven than the pacer. */
void duel_score(search *self, const duel *d) {
    trial *timed = &self->trials[d->index];
    size_t count = d->samples.block_count;
    double costs[MOST_BLOCKS];
    statistics_block_costs(&d->samples, costs);
    timed->unevenness = d->samples.even ? 1 : statistics_unevenness(&d->samples);
    if (count == 1) {
        double usual = fmin(timed->unevenness, self->trials[self->pacer.index].unevenness);
        costs[0] *= usual / timed->unevenness;
        timed->unevenness = usual;
    }
    for (size_t b = 0; b < count; b++)
        costs[b] = log(costs[b] / d->paces[b]);
    timed->cost_ms = exp(statistics_trimmed_mean(costs, count));
    timed->doubt = duel_block_noise(self) * sqrt(1.7 / (double)count); /* the pacer's noise too */
    timed->unsaved = true;
}

static double hopeless_ratio(const search *self) {
    return fmax(hopeless, exp(4 * statistics_jitter(&self->pacer.recent)));
}

/* A candidate looked hopeless at a glance. So it is, unless the whole machine has slowed. */
static autotune_status drop_if_hopeless(search *self, size_t index, double glimpse_ms) {
    const trial *leader = &self->trials[self->pacer.index];
    double now = pace(self);
    double ratio = glimpse_ms / (leader->cost_ms * now);
    if (ratio < beyond_drift) {
        double ms = 0;
        autotune_status status = timing_glance(self, self->pacer.index, &ms);
        if (status != AUTOTUNE_OK)
            return absorb_pacer_failure(self, status);
        double glanced = ms * fmax(1, leader->unevenness) / leader->cost_ms;
        ratio = glimpse_ms / (leader->cost_ms * fmax(now, glanced));
        if (ratio <= hopeless_ratio(self))
            return AUTOTUNE_OK;
        if (leader->unevenness > 1 / uneven) /* or else the glance may have met its fast steps */
            ratio = glimpse_ms / (leader->cost_ms * glanced);
    }
    trial *loser = &self->trials[index];
    loser->cost_ms = fmax(ratio, hopeless) * leader->cost_ms;
    loser->unevenness = 1;
    trial_conclude(loser, TRIAL_DROPPED, "%.3g times slower than the leader at the time", ratio);
    return AUTOTUNE_OK;
}

/* The check has run three steps already, which is enough to know a clear loser. But they were not
 * traced, and a profile that says why it lost is worth three more. */
static autotune_status judge_by_check(search *self, size_t index) {
    const trial *leader = &self->trials[self->pacer.index];
    const double *ms = self->run.watch.ms;
    double checked_ms = self->trials[index].checked_ms;
    double limit = fmax(hopeless_in_check, hopeless_ratio(self));
    if (self->run.timer.kind->profile || checked_ms == 0 || leader->checked_ms == 0 ||
        leader->warm_up > 1 || ms[2] < still_falling * ms[1] ||
        fmin(ms[0], checked_ms) <= limit * fmax(leader->checked_ms, self->pacer.block_ms))
        return AUTOTUNE_OK;
    TRY(drop_if_hopeless(self, index, checked_ms));
    if (self->trials[index].status != TRIAL_DROPPED)
        return AUTOTUNE_OK;
    return trial_add_samples(&self->trials[index], "check", ms + 1, 2);
}

/* Where a bout would cost the final rounds that it needs, a lead in the check is enough to go on:
 * the final alone decides. */
static bool leads_by_check(search *self, size_t index) {
    const trial *leader = &self->trials[self->pacer.index];
    trial *ahead = &self->trials[index];
    bool hurried = self->sampling.screen_length == 1 &&
                   search_seconds_left(self) < 2 * search_confirmation_seconds(self, true);
    if (!hurried || ahead->checked_ms == 0 || uneven * ahead->checked_ms >= leader->checked_ms)
        return false;
    ahead->cost_ms = leader->cost_ms * ahead->checked_ms / leader->checked_ms;
    ahead->doubt = log(uneven);
    trial_conclude(ahead, TRIAL_OK, "timed");
    return true;
}

static autotune_status first_bout(search *self, duel *d) {
    while (self->pacer.block_ms == 0)
        TRY(time_pacer(self));
    TRY(judge_by_check(self, d->index));
    if (self->trials[d->index].status != TRIAL_RUNNING)
        return AUTOTUNE_OK;
    TRY(freshen_pacer(self));
    double glimpse_ms = 0;
    double hopeless_ms = hopeless_ratio(self) * self->pacer.block_ms;
    TRY(timing_wary_pass(self, d->index, hopeless_ms, &d->samples, &glimpse_ms));
    search_enforce_memory(self, d->index);
    if (self->trials[d->index].status != TRIAL_RUNNING)
        return AUTOTUNE_OK;
    if (glimpse_ms > 0)
        return drop_if_hopeless(self, d->index, glimpse_ms);
    return close_bout(self, d, self->sampling.ample);
}

/* A candidate that would take the lead shows it twice, and slow steps among its fast ones get a
 * third block in which to prove that they recur. */
static size_t bouts_deserved(const search *self, const trial *timed) {
    double median_ms = timed->cost_ms / timed->unevenness;
    if (self->sampling.screen_length < 4 || median_ms > self->trials[self->pacer.index].cost_ms)
        return 1;
    return timed->unevenness > uneven ? 3 : 2;
}

static autotune_status screen(search *self, duel *d) {
    trial *timed = &self->trials[d->index];
    size_t length = self->sampling.screen_length;
    TRY(first_bout(self, d));
    while (timed->status == TRIAL_RUNNING) {
        size_t count = d->samples.block_count;
        if (count)
            duel_score(self, d);
        if (count == 0 || count < bouts_deserved(self, timed))
            TRY(duel_bout(self, d));
        else
            trial_conclude(timed, TRIAL_OK, "timed");
    }
    double to_beat = self->trials[self->pacer.index].cost_ms * exp(-0.005 - 2.5 * timed->doubt);
    if (timed->status != TRIAL_OK || timed->cost_ms >= to_beat)
        return AUTOTUNE_OK;
    const trial *like = &self->trials[self->pacer.index];
    if (!timed->whole_length && like->recurs) { /* as its series has assumed */
        timed->whole_length = like->whole_length;
        timed->recurs = true;
    }
    double last_pace = pace(self);
    duel_set_pacer(self, d->index, length, &d->samples);
    self->pacer.block_ms = last_pace * timed->cost_ms; /* the latest word on the machine */
    return AUTOTUNE_OK;
}

autotune_status duel_screen(search *self, size_t index) {
    if (leads_by_check(self, index))
        return trial_add_samples(&self->trials[index], "check", self->run.watch.ms + 1, 2);
    duel *d = malloc(sizeof *d);
    if (!d)
        return OUT_OF_MEMORY("a trial");
    duel_start(self, d, index, "screen", self->sampling.screen_length);
    autotune_status status = screen(self, d);
    free(d);
    return status;
}
