/* execution.h - one run of a program, followed line by line until it ends, has said enough, or is
 * out of time. */
#ifndef COMMAND_EXECUTION_H
#define COMMAND_EXECUTION_H

#include "command/child.h"
#include "tuner/plan/ledger.h"

typedef enum news { NO_NEWS, A_STEP, ENOUGH } news;

typedef struct execution {
    const char *name; /* the subject of its messages */
    char *const *words;
    const json_t *variables;
    double most_seconds, most_seconds_a_step;
    double grace_seconds; /* on top of both, for compiling in its first two steps */
    /* Optional. `seconds` are since the start. */
    news (*hear)(void *listener, const char *line, bool is_redrawn, double seconds);
    /* Optional. Fails with AUTOTUNE_ERROR_WORKLOAD if a run that went well said too little. */
    autotune_status (*conclude)(void *listener, bool has_ended);
    void *listener;
    /* Asked several times a second. Its error is passed on. */
    autotune_status (*may_go_on)(void *asker);
    void *asker;

    /* What came of it. */
    trial_status status;
    double longest_step; /* seconds that it kept us waiting for one, or for its end */
    ending how;
} execution;

/* AUTOTUNE_ERROR_WORKLOAD if it failed, crashed or hung; the message then has its last lines. */
autotune_status execution_run(execution *self);

#endif
