/* graph.c - a whole step as one CUDA Graph. */
#include "kernels/cuda/cuda_engine.h"

/* Thread-local mode refuses anything in this thread that a replay could not repeat, and leaves
 * the program's other threads free. */
static autotune_status capture(engine *on, autotune_status (*queue)(void *user), void *user,
                               CUgraphExec *made) {
    CUgraph graph = NULL;
    kept_error first = {0};
    TRY(DRIVER(cuStreamBeginCapture, on->device.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    error_keep(&first, queue(user));
    error_keep(&first, DRIVER(cuStreamEndCapture, on->device.stream, &graph));
    if (first.status == AUTOTUNE_OK)
        error_keep(&first, DRIVER(cuGraphInstantiateWithFlags, made, graph, 0));
    if (graph)
        driver.cuGraphDestroy(graph);
    return error_raise(&first);
}

static autotune_status record(engine *on, autotune_status (*queue)(void *user), void *user,
                              void **recording) {
    CUgraphExec made = NULL;
    autotune_status status = IN_CONTEXT(&on->device, capture(on, queue, user, &made));
    *recording = status == AUTOTUNE_OK ? made : NULL;
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "%s", "capturing a CUDA Graph");
}

static autotune_status replay(engine *on, void *recording) {
    return IN_CONTEXT(&on->device, DRIVER(cuGraphLaunch, recording, on->device.stream));
}

static void forget(engine *on, void *recording) {
    if (driver_enter(&on->device) != AUTOTUNE_OK)
        return;
    driver.cuGraphExecDestroy(recording); /* a launch in flight still runs to its end */
    driver_leave(AUTOTUNE_OK);
}

const step_recorder graph_recorder = {record, replay, forget};
