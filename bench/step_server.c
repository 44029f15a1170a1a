/* step_server.c - our side of versus_torch.py: for each line on stdin, runs a block of steps and
 * prints their times in milliseconds. Its first line is the search's result.
 *
 * Usage: build/bench/step_server MODEL STEPS; the AUTOTUNE_* variables say how to tune. */
#include "base/clock.h"
#include "base/error.h"
#include "cli/workbench.h"

#include <stdio.h>

static long block_length;

static autotune_status serve(workbench *bench) {
    char request[16];
    puts(autotune_result_json(autotune_trainer_result(bench->trainer)));
    while (fflush(stdout) == 0 && fgets(request, sizeof request, stdin)) {
        for (long i = 0; i < block_length; i++) {
            autotune_batch batch = batches_next(&bench->batches);
            double loss = 0;
            double began = clock_seconds();
            TRY(autotune_trainer_step(bench->trainer, &batch, &loss));
            printf("%f ", 1e3 * (clock_seconds() - began));
        }
        putchar('\n');
    }
    return AUTOTUNE_OK;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL STEPS\n", argv[0]);
        return EXIT_USAGE;
    }
    block_length = strtol(argv[2], NULL, 10);
    if (workbench_run(&(arguments){.operand = argv[1]}, serve) == AUTOTUNE_OK)
        return 0;
    fprintf(stderr, "%s\n", autotune_last_error());
    return EXIT_FAILED;
}
