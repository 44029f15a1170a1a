#include "command/reader.h"

#include "base/array.h"
#include "base/error.h"
#include "base/log.h"
#include "tuner/plan/blocks.h"

#include <math.h>
#include <string.h>

enum {
    FEWEST_STEPS = 4, /* and values, that the first run waits for */
    LONGEST_PERIOD = 8,
    MANY_LINES = 100,
    LONG_PATIENCE = 5 /* times the usual, for lines without which nothing can win */
};

autotune_status reader_open(reader *self) {
    if (self->of->time)
        TRY(pattern_open(&self->time, self->of->time));
    for (size_t c = 0; c < self->of->check_count; c++)
        TRY(pattern_open(&self->checks[c], self->of->checks[c]));
    return AUTOTUNE_OK;
}

void reader_close(reader *self) {
    pattern_close(&self->time);
    for (size_t c = 0; c < MOST_CHECKS; c++)
        pattern_close(&self->checks[c]);
}

/* A run's steps are a block, in a ledger of their own. */
static double study(const transcript *run, size_t most_warm_up, size_t *warm_up) {
    trial only = {.block_count = 1, .estimate.period = 1};
    block steps = {.count = run->steps, .earlier = NONE};
    ledger book = {&only, 1, &steps, 1, (double *)run->ms, run->steps};
    effort how = {.least_warm_up = 1, .most_warm_up = 1, .longest_period = LONGEST_PERIOD};
    blocks_study(&book, BASELINE, &how); /* for the jitter, against which warm-up shows */
    how.most_warm_up = most_warm_up;
    blocks_study(&book, BASELINE, &how);
    size_t steady = 0;
    double cost = blocks_cost(&book, &steps, run->steps, only.estimate.period > 1, &steady);
    *warm_up = only.estimate.warm_up;
    return steady ? exp(cost) : run->ms[run->steps - 1];
}

double reader_step_ms(const reader *self) {
    return study(&self->run, MOST_WARM_UP, &(size_t){0});
}

static bool has_steps(const transcript *run, size_t wanted) {
    size_t warm_up = 0;
    if (run->steps < wanted)
        return false;
    study(run, size_min(2 * wanted, MOST_WARM_UP), &warm_up);
    return 2 * (run->steps - warm_up) >= size_min(wanted, USUAL_RUN_STEPS);
}

static bool has_values(const reader *self) {
    for (size_t c = 0; c < self->of->check_count; c++)
        if (self->run.curves[c].count <
            (self->wanted.is_set ? self->wanted.values[c] : FEWEST_STEPS))
            return false;
    return true;
}

static bool first_run_has_enough(reader *self, double seconds) {
    transcript *run = &self->run;
    bool is_slow = seconds - run->first_step_at > self->share_seconds;
    size_t usual = is_slow ? FEWEST_STEPS : USUAL_RUN_STEPS;
    if (run->timed_at == 0 && has_steps(run, self->of->steps ? self->of->steps : usual)) {
        run->timed_at = seconds;
        run->useful_steps = run->steps;
    }
    double patience = self->patience_seconds * (self->wanted.follows_an_update ? 1 : LONG_PATIENCE);
    return run->steps == MOST_RUN_STEPS ||
           (run->timed_at > 0 && (has_values(self) || seconds > run->timed_at + patience));
}

static bool has_enough(reader *self, double seconds) {
    const transcript *run = &self->run;
    if (run->unusable >= MANY_LINES)
        return true;
    if (run->steps == 0)
        return false;
    if (!self->wanted.is_set)
        return first_run_has_enough(self, seconds);
    return run->steps >= 2 * self->wanted.steps + MOST_WARM_UP ||
           (!self->wanted.is_whole && has_values(self) && has_steps(run, self->wanted.steps));
}

static bool read_time(reader *self, const char *line, double seconds) {
    transcript *run = &self->run;
    number found;
    if (!self->time.source || !pattern_find(&self->time, line, &found))
        return false;
    double ms = self->of->unit_ms * (self->of->is_a_rate ? 1 / found.value : found.value);
    if (!isnormal(ms) || ms < 0) {
        run->unusable++;
        return true;
    }
    self->has_doubtful_comma |= found.has_doubtful_comma;
    self->has_decimal_comma |= found.has_decimal_comma;
    run->first_step_at = run->steps ? run->first_step_at : seconds;
    run->ms[run->steps++] = ms;
    return true;
}

/* A progress bar is also drawn by the clock, so its repeats would put two runs out of step. */
static void read_values(reader *self, const char *line, bool is_redrawn) {
    transcript *run = &self->run;
    quota *wanted = &self->wanted;
    for (size_t c = 0; c < self->of->check_count; c++) {
        number found;
        bool is_full =
            wanted->is_set && !wanted->is_whole && run->curves[c].count == wanted->values[c];
        if (is_full || !pattern_find(&self->checks[c], line, &found) ||
            (is_redrawn && curve_ends_with(&run->curves[c], found.value)))
            continue;
        curve_add(&run->curves[c], found);
        run->useful_steps = run->steps;
        wanted->follows_an_update |= run->steps > 1 || !self->time.source;
    }
}

/* It may be a slow start, such as loading the data, so the run goes on. */
static void warn_of_silence(reader *self, double seconds) {
    if (self->has_warned || self->wanted.is_set || self->run.silent_lines < MANY_LINES ||
        self->run.steps || seconds < LONG_PATIENCE * self->patience_seconds)
        return;
    LOG_WARNING("no line has matched '%s' in %.0f s; still waiting", self->time.source, seconds);
    self->has_warned = true;
}

static news hear(void *listener, const char *line, bool is_redrawn, double seconds) {
    reader *self = listener;
    bool is_a_step = read_time(self, line, seconds);
    read_values(self, line, is_redrawn);
    if (!self->time.source)
        return NO_NEWS;
    self->run.silent_lines += self->run.steps == 0;
    warn_of_silence(self, seconds);
    if (has_enough(self, seconds))
        return ENOUGH;
    return is_a_step ? A_STEP : NO_NEWS;
}

static autotune_status vet_times(const reader *self) {
    const transcript *run = &self->run;
    if (self->has_doubtful_comma && self->has_decimal_comma)
        return INVALID("its times have decimal commas, so one such as 1,012 is ambiguous; run it "
                       "with LC_ALL=C");
    if (run->unusable >= size_min(FEWEST_STEPS + run->steps / 4, MANY_LINES) ||
        (run->unusable && !run->steps))
        return FAIL(AUTOTUNE_ERROR_WORKLOAD,
                    "%zu of its %zu times are 0, negative or not finite; they may need more digits",
                    run->unusable, run->unusable + run->steps);
    if (run->steps == 0)
        return FAIL(AUTOTUNE_ERROR_WORKLOAD, "no line matches '%s' with one number in a group",
                    self->time.source);
    if (self->wanted.is_set && !self->wanted.follows_an_update &&
        2 * run->steps < self->wanted.steps)
        return FAIL(AUTOTUNE_ERROR_WORKLOAD, "it ended after %zu steps, and the baseline ran %zu",
                    run->steps, self->wanted.steps);
    return AUTOTUNE_OK;
}

static autotune_status conclude(void *listener, bool has_ended) {
    reader *self = listener;
    quota *wanted = &self->wanted;
    if (self->time.source)
        TRY(vet_times(self));
    if (wanted->is_set)
        return AUTOTUNE_OK;
    wanted->is_set = true;
    wanted->is_whole = has_ended;
    wanted->follows_an_update |= has_ended && self->run.steps == 1 && self->run.useful_steps == 1;
    wanted->steps = has_ended ? self->run.steps : self->run.useful_steps;
    for (size_t c = 0; c < self->of->check_count; c++)
        wanted->values[c] = self->run.curves[c].count;
    return AUTOTUNE_OK;
}

void reader_listen(reader *self, execution *to) {
    memset(&self->run, 0, sizeof self->run);
    to->hear = hear;
    to->conclude = conclude;
    to->listener = self;
}
