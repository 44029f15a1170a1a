/* runner.h - calls a workload's callbacks in the order that the contract promises.
 *
 * AUTOTUNE_ERROR_WORKLOAD means that one configuration failed and the search can go on. So it can
 * after AUTOTUNE_ERROR_CANCELLED with `out_of_time` set. Any other error ends it. */
#ifndef TUNER_RUNNER_H
#define TUNER_RUNNER_H

#include "base/json.h"
#include "profiler/statistics.h"
#include "profiler/timer.h"
#include "tuner/buffers.h"
#include "tuner/guard.h"
#include "tuner/team.h"

enum { WATCHED_STEPS = 3, MOST_PREPARED = 64 };

/* What the first checked steps since runner_watch() took. */
typedef struct watch {
    size_t steps_left, step_count;
    double ms[WATCHED_STEPS]; /* on the host's clock, with the listing that follows each */
    size_t peak_bytes;
} watch;

typedef struct runner {
    autotune_workload work;
    const json_t *baseline;
    team team;   /* opened by the caller, first */
    guard guard; /* armed by the caller */
    device device;
    timer timer;
    autotune_buffers list; /* as last listed */
    buffer_set saved;      /* the state as the trainer handed it over */
    bool has_saved, apply_failed, poisoned;
    double timeout_seconds; /* for the calls since runner_limit_time(); 0 for none */
    double limited_at;
    bool timed_out;
    bool timer_failed; /* a timer that traces keeps losing its samples */
    bool abandoning;   /* callbacks no longer wait for the other ranks */
    /* No callback starts unless there is time for runner_finish() before `stop_at`; 0 for none.
     * That takes `finish_seconds`, or if that is 0, as long as the last start did. */
    double stop_at, finish_seconds;
    bool out_of_time;
    double start_seconds; /* that the last runner_start() took */
    watch watch;
    uint64_t memory_limit; /* in bytes; 0 for none */
    /* Optional: the bytes of host memory that the search holds beside `saved`. */
    size_t (*own_bytes)(const void *owner);
    const void *owner;
    /* Optional: asked when a callback fails, since a cancellation may be what made it fail. */
    autotune_status (*may_go_on)(void *asker);
    void *asker;
} runner;

/* Lists the buffers and opens the device that they are on. Close the runner in any case. */
autotune_status runner_open(runner *self, const autotune_workload *work,
                            const autotune_options *settings, const json_t *baseline);
void runner_close(runner *self);

/* Seconds since the search was called, the same on every rank. */
double runner_clock(const runner *self);

autotune_status runner_list(runner *self);
autotune_status runner_save(runner *self);

/* Applies a configuration, leaving state as it is. */
autotune_status runner_apply(runner *self, const json_t *config);

/* Tells the workload of candidates to come, as an array of up to MOST_PREPARED. */
autotune_status runner_prepare(runner *self, const json_t *configs);

/* Restores a snapshot of the state, applies a configuration and lists the buffers. */
autotune_status runner_start(runner *self, const buffer_set *state, const json_t *config);

/* Fills outputs and scratch with NaN, runs one step, and lists the buffers. */
autotune_status runner_checked_step(runner *self);

/* Asks the workload, if it knows the answer, whether the step has given it. */
autotune_status runner_verify(runner *self);

/* Starts a new `watch`. */
void runner_watch(runner *self);

/* Raises `*peak` to the bytes in use on the device, less the search's own copies of the buffers. */
autotune_status runner_sample_memory(runner *self, size_t *peak);

autotune_status runner_step(runner *self);
autotune_status runner_timed_step(runner *self, double *ms);

/* Callbacks that return over `seconds` from now fail, and set `timed_out`. 0 lifts the limit. */
void runner_limit_time(runner *self, double seconds);

/* Leaves the trainer with its own state, no poison, and a configuration applied. */
autotune_status runner_finish(runner *self, const json_t *config);

#endif
