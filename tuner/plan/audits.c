#include "tuner/plan/audits.h"

#include "base/random.h"
#include "profiler/statistics.h"

#include <math.h>
#include <string.h>

enum { SHORTEST_WAIT = 32, USUAL_WAIT = 125, RUN_OVER_WAIT = 50, GROWTH = 3, LONGEST_WAIT = 5000 };
enum { MOST_EXCUSED = 3, MOST_UNDECIDED = 2, MOST_SLOW = 3 };

static const double slowdown = 1.2;
static const double dear_cost = 2.5;    /* of an audit, as with probes */
static const double most_share = 0.015; /* of the untuned time, for all but the urgent ones */

audits audits_begin(int64_t step, double speedup, int first_length, int last_length) {
    audits made = {step, first_length, last_length, true, USUAL_WAIT, .has_gained = speedup >= 1};
    for (size_t i = 0; i < KEPT_SPEEDUPS; i++)
        made.speedups[i] = speedup;
    return made;
}

audits audits_resume(double speedup, int first_length) {
    audits made = audits_begin(1, speedup, first_length, 2);
    made.usual_wait *= 2;
    return made;
}

double audits_usual_speedup(const audits *self) {
    double sorted[KEPT_SPEEDUPS];
    memcpy(sorted, self->speedups, sizeof sorted);
    return statistics_median(sorted, KEPT_SPEEDUPS);
}

bool audits_are_near(const audits *self, int64_t step) {
    return step + self->length > self->due;
}

bool audits_are_due(const audits *self, int64_t step, int64_t length) {
    int64_t tries = (step - self->due) / self->length;
    return step >= self->due && length >= (tries < 2 ? self->length : tries < 4 ? 2 : 1);
}

static void follow_up(audits *self, int64_t due, int length) {
    self->due = due;
    self->length = length;
    self->is_urgent = true;
}

void audits_hasten(audits *self, int64_t step) {
    follow_up(self, step < self->due ? step : self->due, 2);
}

void audits_add_step(audits *self, int64_t step, double seconds) {
    self->recent[self->recent_count++] = seconds;
    if (self->recent_count < LONG_BLOCK)
        return;
    double typical = statistics_median(self->recent, self->recent_count);
    bool has_slowed =
        typical > self->usual_seconds * fmax(slowdown, sqrt(audits_usual_speedup(self)));
    if (has_slowed && self->usual_seconds > 0 && self->due > step)
        self->due = step;
    self->usual_seconds += (typical - self->usual_seconds) / (has_slowed ? 1 : LONG_BLOCK);
    self->recent_count = 0;
}

/* A little is taken off at random, so that audits do not keep time with the batches. */
static int64_t next_due(const audits *self, audit made) {
    int64_t step = made.step;
    double wait = fmin(GROWTH * (double)step, self->usual_wait + (double)step / RUN_OVER_WAIT);
    double share = 1 - random_unit(&(random_stream){(uint64_t)step}) / 16;
    return step + (int64_t)fmax(SHORTEST_WAIT,
                                share * fmax(wait, fmin(made.cost / most_share, LONGEST_WAIT)));
}

static int next_length(audit made, int last) {
    int64_t length = made.cost > dear_cost ? 4 * made.length
                     : made.length < 4     ? made.length + 1
                                           : 2 * made.length;
    return length < last ? (int)length : last;
}

/* One pair of steps decides nothing about speed: it only asks for a race. Noise alone often puts a
 * small gain under 1, so that counts only once the usual speedup is there too. */
static bool is_slow(audits *self, double speedup) {
    double usual = audits_usual_speedup(self);
    if (speedup >= fmax(usual / slowdown, usual < 1 && self->has_gained)) {
        memmove(self->speedups + 1, self->speedups, (KEPT_SPEEDUPS - 1) * sizeof speedup);
        self->speedups[0] = speedup;
        return false;
    }
    self->slow_speedup = fmax(self->slow ? self->slow_speedup : 0, speedup);
    return true;
}

fate audits_add(audits *self, audit made) {
    self->undecided = made.outcome == AUDIT_UNDECIDED ? self->undecided + 1 : 0;
    if (self->undecided) {
        follow_up(self, made.step + 1, self->probation ? self->length : LONG_BLOCK);
        return self->undecided > MOST_UNDECIDED ? WINNER_IS_UNCHECKED : WINNER_STAYS;
    }
    /* A second look begins with `apply`, so what has gone stale passes it every time. */
    self->excused = made.outcome == AUDIT_EXCUSED ? self->excused + 1 : 0;
    if (self->excused) {
        follow_up(self, made.step + 1, made.length < LONG_BLOCK ? (int)made.length : LONG_BLOCK);
        return self->excused > MOST_EXCUSED ? WINNER_IS_WRONG : WINNER_STAYS;
    }
    /* The first step after `apply` may be all warm-up. */
    self->slow = made.length > 1 && is_slow(self, made.speedup) ? self->slow + 1 : 0;
    made.length = made.length > self->length ? made.length : self->length;
    if (made.length >= self->probation)
        self->probation = 0;
    if (self->probation || self->slow) {
        follow_up(self, made.step + 1,
                  self->probation ? next_length(made, self->probation) : LONG_BLOCK / 2);
        return self->slow > MOST_SLOW && !self->probation ? WINNER_IS_SLOWER : WINNER_STAYS;
    }
    self->due = next_due(self, made);
    self->length = LONG_BLOCK;
    self->is_urgent = false;
    return WINNER_STAYS;
}
