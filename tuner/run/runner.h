/* runner.h - calls a workload's callbacks in the order that the contract promises, and writes each
 * step's time to a ledger.
 *
 * AUTOTUNE_ERROR_WORKLOAD means that one configuration failed and the search can go on. So it can
 * after AUTOTUNE_ERROR_CANCELLED with `out_of_time` set. Any other error ends it. */
#ifndef TUNER_RUN_RUNNER_H
#define TUNER_RUN_RUNNER_H

#include "profiler/timer.h"
#include "search/space.h"
#include "tuner/check/snapshot.h"
#include "tuner/guard/guard.h"
#include "tuner/plan/ledger.h"
#include "tuner/run/team.h"

enum { MOST_PREPARED = 64, USUAL_TIMEOUT_SECONDS = 300 };

typedef struct runner {
    autotune_workload work;
    const autotune_space *space; /* which keeps the error of a knob that is asked for in vain */
    const json_t *baseline;
    team *ranks;
    guard guard; /* armed by the caller */
    device device;
    timer timer;
    autotune_buffers list; /* as last listed */
    store store;
    snapshot saved;   /* the state as the trainer handed it over */
    double *parts_ms; /* the latest */
    bool has_saved, apply_failed, poisoned;
    bool abandoning; /* callbacks no longer wait for the other ranks */

    /* Set by the caller, at any time. */
    ledger *book;           /* or NULL */
    uint64_t memory_limit;  /* in bytes; 0 for none */
    double timeout_seconds; /* for a candidate's `apply` and first two steps, or for a later step */
    double stop_at;   /* no callback starts after this, less the time to finish; 0 for never */
    bool is_training; /* its steps may be kept, so nothing stops or fails them but themselves */
    bool is_untimed;  /* its steps do not wait for the device */
    /* Optional. Asked between slow steps, and when a callback fails, as a cancellation may cause.
     */
    autotune_status (*may_go_on)(void *asker);
    void *asker;

    /* Of the configuration that is applied. */
    json_t *applied; /* NULL for the baseline */
    int64_t steps;
    int lost_samples;
    bool is_recorded;
    double limited_seconds, start_seconds;

    bool has_stepped;    /* the last callback was a step that worked, as far as this rank knows */
    double step_seconds; /* of the last step that was timed */
    bool timed_out, out_of_time;
    bool timer_failed;       /* one that traces kept losing its samples, and was replaced */
    double busy_seconds;     /* in all starts and steps */
    double stepping_seconds; /* in the steps alone */
    double asked_at;
} runner;

/* Lists the buffers and opens the device that they are on. Close the runner in any case. */
autotune_status runner_open(runner *self, const autotune_options *settings);
void runner_close(runner *self);

/* Seconds since the search was called, the same on every rank. */
double runner_clock(const runner *self);

autotune_status runner_list(runner *self);
/* The same after any failure, which may take the baseline's `apply`. */
autotune_status runner_list_safely(runner *self);
autotune_status runner_save(runner *self);

/* Applies a configuration, leaving state as it is. */
autotune_status runner_apply(runner *self, const json_t *config);

/* Tells the workload of the ledger's waiting trials. */
autotune_status runner_prepare(runner *self);

/* Changes to a timer that does not trace. */
autotune_status runner_untrace(runner *self);

typedef struct start {
    const json_t *config;
    size_t trial; /* whose block its steps make; NONE to leave them out of the ledger */
    purpose why;
    const snapshot *state; /* NULL for the saved one */
    nudge by;
    bool has_run;     /* for a replica: its checked step has just been made, from the saved state */
    bool is_in_place; /* nothing has run since the state was saved */
} start;

/* Restores the state, applies a configuration and lists the buffers. */
autotune_status runner_start(runner *self, start from);

autotune_status runner_step(runner *self);

/* A step that is not recorded, with the parts of another configuration. It sets `parts_ms`. */
autotune_status runner_time_parts(runner *self, const json_t *config, double seconds);

/* A plain step between two listings, with outputs and scratch filled with NaN. */
autotune_status runner_checked_step(runner *self);

/* Puts a step's number since `apply` before the last error, except in training, which has its own.
 */
void runner_name_step(const runner *self, int64_t step);

/* Leaves no NaN in the buffers that a step need not write. */
autotune_status runner_clear_poison(runner *self);

/* Asks the workload, if it knows the answer, whether the step has given it. */
autotune_status runner_verify(runner *self);

/* Leaves the trainer with its own state, no poison, and a configuration applied. */
autotune_status runner_finish(runner *self, const json_t *config);

#endif
