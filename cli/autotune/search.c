/* search.c - autotune search */
#include "cli/output.h"
#include "cli/workbench.h"

static autotune_status report(workbench *bench) {
    if (bench->given->flags[FLAG_JSON].text)
        return print_json(bench->tuning);
    workbench_print_tuning(bench);
    return AUTOTUNE_OK;
}

static autotune_status run(const arguments *given) {
    return workbench_run(given, report);
}

const command search_command = {
    .name = "search",
    .operand = "MODEL",
    .summary = "tune a model's step, or answer from the cache",
    .details = "Finds the fastest configuration of a model's training step that computes what the\n"
               "baseline does, and stores it. A rerun answers from the cache.\n"
               "MODEL is " BUILTIN_NAMES ".",
    .example = "search mlp --batch 256 --budget 30",
    .flags = TUNING_FLAGS,
    .supervised = true,
    .validate = workbench_validate,
    .run = run,
};
