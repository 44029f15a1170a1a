#include "tuner/plan/account.h"

#include <math.h>

/* In steps of the baseline. */
enum { USUAL_FIRST_LOOK = 20, LEAST_FIRST_LOOK = 6, MOST_LENT = 60, HORIZON = 200, MEMORY = 64 };

enum { MOST_DEARNESS = 3, TELLING_STEPS = 4 };

static const double promised_share = 0.02; /* of the untuned run */
static const double running_share = 0.018; /* which leaves room for a forecast to be wrong */
static const double exploring_share = 0.1, securing_share = 0.75; /* of what was saved */
static const double look_for_a_tie = 1.35;                        /* times the first look */
static const double free_overhead = 0.15;
static const double likely_gain = 0.2; /* by which the steps that are left could pay for a look */

/* The first step of all is slow for reasons that do not come back. */
void account_add_step(account *self, double seconds, double speedup) {
    double untuned = seconds * speedup;
    self->step += (untuned - self->step) / fmax(1, fmin((double)self->steps, MEMORY));
    self->steps++;
    self->speedup = speedup > 1 ? speedup : self->speedup;
    self->untuned += untuned;
    self->saved += untuned - seconds;
}

void account_add_time(account *self, double seconds) {
    if (self->steps < 2 || !(seconds > 0))
        return;
    if (self->timed)
        self->jumps += (pow(log(seconds / self->last_timed), 2) - self->jumps) /
                       fmin((double)self->timed, MEMORY);
    self->last_timed = seconds;
    self->timed++;
}

double account_spread(const account *self) {
    return self->timed < TELLING_STEPS ? INFINITY : sqrt(self->jumps / 2);
}

void account_spend(account *self, double seconds, double overhead) {
    self->spent += seconds;
    self->overhead += fmax(0, fmin(overhead, seconds));
}

double account_price(const account *self, double seconds) {
    double share = self->spent > 0 ? self->overhead / self->spent : 0;
    return seconds - fmin(share * seconds, fmax(0, free_overhead - self->overhead));
}

double account_steps_left(const account *self) {
    return self->training_steps >= (uint64_t)self->steps && self->training_steps
               ? (double)(self->training_steps - (uint64_t)self->steps)
               : INFINITY;
}

static double dearness(const account *self) {
    return fmax(1, fmin(self->dearness, MOST_DEARNESS));
}

/* What is still to be found can gain only a part of a winner's step. */
static double worth_a_look(const account *self, double steps) {
    return promised_share * steps * self->step / fmax(1, self->speedup);
}

static double first_look(const account *self, expense why) {
    if (self->has_looked)
        return 0;
    if (!self->training_steps)
        return USUAL_FIRST_LOOK * dearness(self) * self->step;
    double stretch = why == TO_BREAK_A_TIE ? look_for_a_tie : 1;
    return fmax(self->speedup > 1 || why == TO_COMPILE ? 0 : LEAST_FIRST_LOOK * self->step,
                stretch * worth_a_look(self, (double)self->training_steps));
}

double account_credit(const account *self, expense why, double gain) {
    if (self->steps < 2) /* the first step says little of the rest */
        return 0;
    double loan =
        fmax(0, gain) * fmin(HORIZON * dearness(self), account_steps_left(self) / 2) * self->step;
    double advance = first_look(self, why) + fmin(self->overhead, free_overhead) +
                     fmin(self->lent + loan, MOST_LENT * dearness(self) * self->step);
    double savings = why != TO_EXPLORE ? securing_share * self->saved
                                       : fmin(exploring_share * self->saved,
                                              worth_a_look(self, account_steps_left(self)));
    double credit = fmax(advance, running_share * self->untuned) + savings - self->spent;
    return fmin(credit, fmax(likely_gain, gain) * account_steps_left(self) * self->step);
}

bool account_can_spare(const account *self, double seconds, double gain) {
    return seconds < fmin(account_credit(self, TO_SECURE, gain),
                          promised_share * account_steps_left(self) * self->step);
}
