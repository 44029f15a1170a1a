/* executor.h - a program with its memory and kernels in hand. Running it allocates nothing. */
#ifndef MODEL_EXECUTOR_H
#define MODEL_EXECUTOR_H

#include "base/json.h"
#include "kernels/backend.h"
#include "model/program.h"

typedef struct launch {
    kernel kernel;
    void *operands[MOST_OPERANDS];
} launch;

/* For each launch: a kernel to run in its place if that is open, or NULL; and its time so far. */
typedef struct launch_watch {
    const kernel **instead;
    double *ms;
} launch_watch;

typedef struct executor {
    program code; /* set by the caller before executor_bind() */
    engine *engine;
    void *arena;
    void **addresses;     /* for each slot */
    launch *launches;     /* for each instruction */
    bool wants_recording; /* set by the caller: replay it as one launch, if the back end can */
    void *recording;
    autotune_type
        rounds_to;      /* set by the caller: 0, or the type that fp32 activations go through */
    launch_watch watch; /* set by the caller, while it wants the launches timed */
} executor;

/* The problem's name, but the same whether or not an update has joined it. */
const char *executor_op_name(const kernel_problem *problem, char name[PROBLEM_NAME_SIZE]);

/* `homes` has an address for each home but the temporaries'. `variants` maps ops' names to
 * kernels' names; it may be NULL. Free the executor in any case. */
autotune_status executor_bind(executor *self, engine *on, void *const *homes,
                              const json_t *variants);
autotune_status executor_run(executor *self);
void executor_list_scratch(const executor *self, autotune_buffers *list);
void executor_free(executor *self);

#endif
