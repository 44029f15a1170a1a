#include "tuner/timing.h"

#include "base/array.h"

#include <string.h>

enum { MOST_WARM_UP = 48, WATCHFUL_PASSES = 2 /* that look for the end of warm-up */ };

static const double still_falling = 0.9; /* of the step before */
static const double noticeable = 0.03;   /* share of the cost, in steps that recur */

/* The steps of one pass. */
typedef struct pass {
    trial *timed;
    double ms[MOST_WARM_UP + LONG_LOOK];
    size_t count;
    double stepping_began;
    bool sets_pace;
} pass;

static autotune_status begin_pass(search *self, size_t index, pass *p) {
    *p = (pass){.timed = &self->trials[index]};
    runner_limit_time(&self->run, index == BASELINE ? 0 : self->settings.trial_timeout_seconds);
    TRY(runner_start(&self->run, &self->run.saved, p->timed->config));
    p->stepping_began = runner_clock(&self->run);
    return AUTOTUNE_OK;
}

static autotune_status step_until(search *self, pass *p, size_t count) {
    for (; p->count < count; p->count++) {
        if (p->count > LONGEST_BLOCK && p->count % LONGEST_BLOCK == 1) /* a long look is no hang */
            runner_limit_time(&self->run, self->run.timeout_seconds);
        TRY(runner_timed_step(&self->run, &p->ms[p->count]));
    }
    return AUTOTUNE_OK;
}

static autotune_status end_pass(search *self, pass *p) {
    p->timed->start_seconds = self->run.start_seconds;
    p->timed->step_seconds = (runner_clock(&self->run) - p->stepping_began) / (double)p->count;
    p->timed->spent_steps += p->sets_pace ? 0 : p->count;
    if (p->timed->passes++)
        return AUTOTUNE_OK;
    timer *clock = &self->run.timer;
    if (clock->kind->profile) {
        p->timed->profile = clock->kind->profile(clock);
        if (!p->timed->profile)
            return OUT_OF_MEMORY("a trial's profile");
    }
    return runner_sample_memory(&self->run, &p->timed->peak_bytes);
}

/* Among a few blocks, interruptions can pass for a cost that recurs. So where there is time for
 * long looks, only they can establish one, and a trial without one is taken to be like the pacer.
 */
void timing_start_series(const search *self, size_t index, size_t length, series *samples) {
    const trial *like = &self->trials[self->trials[index].whole_length ? index : self->pacer.index];
    samples->block_length = length == LONGEST_BLOCK && like->recurs ? like->whole_length : length;
    samples->block_count = 0;
    samples->even = self->sampling.ample && !like->recurs;
}

/* Steps on while every step is hopeless, until they stop getting faster. */
static autotune_status look_for_hope(search *self, pass *p, size_t warm_up, double hopeless_ms,
                                     double *glimpse_ms) {
    for (size_t i = warm_up; i < MOST_WARM_UP && *glimpse_ms == 0; i++) {
        TRY(step_until(self, p, i + 1));
        if (p->ms[i] <= hopeless_ms)
            break;
        if (i > warm_up && p->ms[i] > still_falling * p->ms[i - 1])
            *glimpse_ms = fmin(p->ms[i], p->ms[i - 1]);
    }
    return AUTOTUNE_OK;
}

/* Moves a block's start on for as long as its first steps are slower than its last. */
static autotune_status slide(search *self, pass *p, size_t length, size_t *warm_up) {
    for (;;) {
        size_t more = statistics_warm_up(p->ms + *warm_up, length);
        if (more == 0 || *warm_up + more > MOST_WARM_UP)
            return AUTOTUNE_OK;
        *warm_up += more;
        TRY(step_until(self, p, *warm_up + length));
    }
}

static autotune_status run_pass(search *self, size_t index, const char *phase, double hopeless_ms,
                                series *samples, double *glimpse_ms) {
    pass p;
    TRY(begin_pass(self, index, &p));
    p.sets_pace = strcmp(phase, "pace") == 0;
    trial *timed = p.timed;
    size_t length = samples->block_length;
    bool watchful = !timed->whole_length && timed->passes < WATCHFUL_PASSES;
    size_t warm_up = watchful ? self->sampling.warm_up : timed->warm_up;
    *glimpse_ms = 0;
    TRY(look_for_hope(self, &p, warm_up, hopeless_ms, glimpse_ms));
    if (*glimpse_ms > 0) {
        timed->warm_up = p.count - 2;
        TRY(end_pass(self, &p));
        return trial_add_samples(timed, phase, p.ms + timed->warm_up, 2);
    }
    warm_up = size_max(warm_up, p.count - 1); /* past the steps that were hopeless and falling */
    TRY(step_until(self, &p, warm_up + length));
    if (watchful) {
        TRY(slide(self, &p, length, &warm_up));
        timed->warm_up = timed->passes ? size_min(timed->warm_up, warm_up) : warm_up;
    }
    TRY(end_pass(self, &p));
    memcpy(samples->ms + samples->block_count++ * length, p.ms + warm_up, length * sizeof *p.ms);
    return trial_add_samples(timed, phase, p.ms + warm_up, length);
}

autotune_status timing_pass(search *self, size_t index, const char *phase, series *samples) {
    double glimpse_ms = 0;
    return run_pass(self, index, phase, INFINITY, samples, &glimpse_ms);
}

autotune_status timing_wary_pass(search *self, size_t index, double hopeless_ms, series *samples,
                                 double *glimpse_ms) {
    return run_pass(self, index, "screen", hopeless_ms, samples, glimpse_ms);
}

autotune_status timing_glance(search *self, size_t index, double *ms) {
    pass p;
    TRY(begin_pass(self, index, &p));
    TRY(step_until(self, &p, p.timed->warm_up + 2));
    *ms = fmin(p.ms[p.count - 2], p.ms[p.count - 1]);
    return AUTOTUNE_OK;
}

static autotune_status take_long_look(search *self, size_t index, size_t skipped, pass *p) {
    TRY(begin_pass(self, index, p));
    TRY(step_until(self, p, skipped + LONG_LOOK));
    return end_pass(self, p);
}

/* Slow first steps are warm-up only if they come back after the next `apply`. */
static autotune_status find_warm_up(search *self, size_t index, size_t skipped, pass *first,
                                    size_t *more) {
    pass second;
    TRY(take_long_look(self, index, skipped, first));
    *more = statistics_warm_up(first->ms + skipped, LONG_LOOK);
    if (*more == 0)
        return AUTOTUNE_OK;
    TRY(take_long_look(self, index, skipped, &second));
    for (size_t i = 0; i < second.count; i++)
        second.ms[i] = fmin(second.ms[i], first->ms[i]);
    *more = statistics_warm_up(second.ms + skipped, LONG_LOOK);
    return AUTOTUNE_OK;
}

autotune_status timing_study(search *self, size_t index) {
    pass p;
    size_t warm_up = self->sampling.warm_up;
    size_t more = 0;
    do {
        TRY(find_warm_up(self, index, warm_up, &p, &more));
        warm_up = size_min(warm_up + more, MOST_WARM_UP);
    } while (more > LONGEST_BLOCK &&
             warm_up < MOST_WARM_UP); /* its end may have been warm-up too */
    p.timed->warm_up = warm_up;
    size_t count = p.count - warm_up;
    series blocks = {.block_length = statistics_block_length(p.ms + warm_up, count)};
    blocks.block_count = count / blocks.block_length;
    memcpy(blocks.ms, p.ms + warm_up, count * sizeof *p.ms);
    p.timed->whole_length = blocks.block_length;
    p.timed->recurs = fabs(log(statistics_unevenness(&blocks))) > noticeable;
    return AUTOTUNE_OK;
}

static sampling sampling_for(double affordable_steps) {
    if (affordable_steps >= 1000)
        return (sampling){LONGEST_BLOCK, LONGEST_BLOCK, .warm_up = 1, .ample = true};
    if (affordable_steps >= 250)
        return (sampling){4, LONGEST_BLOCK, .warm_up = 1};
    if (affordable_steps >= 120)
        return (sampling){2, 4, .warm_up = 1};
    return (sampling){1, affordable_steps >= 60 ? 2 : 1, .warm_up = 1};
}

static void set_cost(trial *baseline, const series *samples) {
    double costs[MOST_BLOCKS];
    statistics_block_costs(samples, costs);
    baseline->cost_ms = costs[samples->block_count - 1];
    baseline->unevenness = samples->even ? 1 : statistics_unevenness(samples);
}

autotune_status timing_baseline(search *self, series *samples) {
    trial *baseline = &self->trials[BASELINE];
    baseline->cost_ms = baseline->checked_ms;
    if (baseline->cost_ms == 0)
        TRY(timing_glance(self, BASELINE, &baseline->cost_ms));
    double seconds = search_seconds_left(self);
    double affordable_steps = fmin(1e3 * seconds / baseline->cost_ms,
                                   search_candidate_steps(self, 1e-3 * baseline->cost_ms));
    self->sampling = sampling_for(affordable_steps);
    bool starts_cheaply = 50 * self->run.start_seconds < seconds;
    if (affordable_steps >= 12 * LONG_LOOK && starts_cheaply)
        TRY(timing_study(self, BASELINE));
    timing_start_series(self, BASELINE, self->sampling.screen_length, samples);
    do {
        TRY(timing_pass(self, BASELINE, "screen", samples));
        set_cost(baseline, samples);
    } while (samples->block_count < 2 && samples->block_length > 2 && starts_cheaply);
    self->sampling.warm_up = baseline->warm_up;
    return AUTOTUNE_OK;
}
