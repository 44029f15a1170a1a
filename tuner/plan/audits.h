/* audits.h - when a winner that is training is next run both ways, and what its audits add up to.
 * Steps are numbered from 1. docs/live.md explains. */
#ifndef TUNER_PLAN_AUDITS_H
#define TUNER_PLAN_AUDITS_H

#include "tuner/plan/effort.h"

#include <stdint.h>

enum { KEPT_SPEEDUPS = 5 };

typedef struct audits {
    int64_t due;    /* the earliest step for the next one */
    int length;     /* and the least number that this must have since `apply` */
    int probation;  /* the length up to which one follows another, whatever it costs; then 0 */
    bool is_urgent; /* the next one does not wait for the account either */
    int usual_wait; /* steps */
    int excused, undecided, slow;   /* the latest ones, in a row */
    double speedups[KEPT_SPEEDUPS]; /* of the latest that were not slow */
    double slow_speedup;            /* the most that the slow ones showed */

    /* Of the winner's own steps. */
    double usual_seconds;
    double recent[LONG_BLOCK];
    size_t recent_count;
    bool has_gained; /* and did not win only by fitting a memory limit */
} audits;

/* A probation from one length to another. An `apply` cures what goes stale, so each is a run of
 * unbroken steps whose last is the audit. */
audits audits_begin(int64_t step, double speedup, int first_length, int last_length);
/* For a winner that has had its probation under this code. */
audits audits_resume(double speedup, int first_length);

/* What they usually show. The baseline's step is its first after `apply`, which may flatter it. */
double audits_usual_speedup(const audits *self);

/* Whether a step belongs to the run before an audit, which nothing should break. */
bool audits_are_near(const audits *self, int64_t step);

/* Whether a step that has this number since `apply` should be one. A run that keeps being broken
 * gets a shorter one. */
bool audits_are_due(const audits *self, int64_t step, int64_t length);

/* For a sign that the winner may no longer follow the state. */
void audits_hasten(audits *self, int64_t step);

/* A sustained slowdown brings the next one forward. */
void audits_add_step(audits *self, int64_t step, double seconds);

typedef struct audit {
    int64_t step, length;
    enum { AUDIT_PASSED, AUDIT_EXCUSED, AUDIT_UNDECIDED /* the baseline failed */ } outcome;
    double speedup;
    double cost; /* in steps of the baseline */
} audit;

typedef enum fate { WINNER_STAYS, WINNER_IS_WRONG, WINNER_IS_UNCHECKED, WINNER_IS_SLOWER } fate;

fate audits_add(audits *self, audit made);

#endif
