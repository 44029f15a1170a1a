/* keeper.h - makes the one update that a call of a live run keeps: by the winner, by the baseline,
 * or by both for an audit. Whatever else has run since the state was saved is undone first. */
#ifndef TUNER_RUN_KEEPER_H
#define TUNER_RUN_KEEPER_H

#include "tuner/plan/audits.h"
#include "tuner/run/checker.h"
#include "tuner/run/undo.h"

/* Start from {run, checks, .check.both.run = run}. */
typedef struct keeper {
    runner *run;
    bool checks;
    checker check;

    json_t *winner;      /* or NULL, for the baseline */
    double gain_seconds; /* in each of its steps */
    undo last_resort;
    double undo_seconds, least_undo_seconds;
    int undo_samples;

    /* Of this call. */
    bool can_undo, is_stale, was_crowded;
    bool is_untouched; /* the state is saved, and nothing has run since */
    enum { KEPT_NOTHING, KEPT_BASELINE, KEPT_WINNER, KEPT_CANDIDATE } kept;
    trial_status fault; /* TRIAL_OK, or what the winner has turned out to be */
    char reason[ERROR_MESSAGE_SIZE];
} keeper;

void keeper_crown(keeper *self, const json_t *winner, double gain_seconds);

/* Each call of the run starts with the first and ends with the last. Between them, the trainer's
 * own crashes and pauses are nobody's fault. With `goes_on`, the next call will save the state too.
 */
autotune_status keeper_begin_call(keeper *self, int64_t step, change *found);
autotune_status keeper_note_state(keeper *self);
void keeper_end_call(keeper *self, bool goes_on);

/* Whether something has failed in this call while the snapshots held memory that it may have
 * lacked. That is nobody's fault. */
bool keeper_has_given_way(const keeper *self);

/* The number that the winner's next step would have since its `apply`. */
int64_t keeper_next_length(const keeper *self);

/* Both give AUTOTUNE_ERROR_WORKLOAD if no update could be made. Where the state is saved, the
 * winner's step, or else the baseline's, is a block of trial `index`, unless that is NONE. */
autotune_status keeper_step(keeper *self, size_t index);
/* Half of a pair, where there is no winner: the step of a trial, which may be the baseline. If
 * another's fails, the baseline makes the update, and `reason` says why. */
autotune_status keeper_step_in_pair(keeper *self, size_t index);
/* It keeps the baseline's update, and sets all of `made` but the step and the cost. */
autotune_status keeper_audit(keeper *self, int probes, audit *made, double *winners_seconds);

/* The required checks of a configuration, from the saved state, with nothing kept. The late one is
 * made only if it is `afforded` or a doubt calls for it. Not `is_decided` if the baseline fails. */
autotune_status keeper_recheck(keeper *self, const json_t *config, int probes, bool is_afforded,
                               bool *is_decided);

/* Sets the fault, with the last error as its reason. */
void keeper_accuse(keeper *self, trial_status fault);

void keeper_close(keeper *self);

#endif
