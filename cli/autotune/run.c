/* run.c - autotune run */
#include "cli/command.h"

#include "base/error.h"
#include "tuner/guard/supervisor.h"

#include <stdlib.h>

static autotune_status run(const arguments *given) {
    return supervisor_run(given->rest[0], given->rest);
}

static autotune_status validate(const arguments *given) {
    const char *cache = given->flags[FLAG_DB].text;
    return cache && setenv("AUTOTUNE_DB", cache, 1) != 0 ? OUT_OF_MEMORY("a variable")
                                                         : AUTOTUNE_OK;
}

const command run_command = {
    .name = "run",
    .operand = "-- COMMAND",
    .summary = "restart a trainer that a trial crashes or hangs",
    .details =
        "Runs a command that calls autotune_search(). If a trial crashes it, exits, hangs or\n"
        "ruins the GPU's context, the command is run again, and the search goes on without\n"
        "that trial. Signals and the exit status are passed on. --db sets AUTOTUNE_DB for\n"
        "the command; --json has no effect.",
    .example = "run -- ./train --epochs 10",
    .validate = validate,
    .run = run,
};
