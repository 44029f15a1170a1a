/* step_server.c - our side of versus_torch.py: for each line on stdin, runs a block of mlp's steps
 * and prints their times in milliseconds. Its first line is the search's result.
 *
 * Usage: build/bench/step_server DEVICE BATCH STEPS; the AUTOTUNE_* variables say how to tune. */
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
    arguments given = {.operand = "mlp"};
    if (argc != 4 || strtol(argv[2], NULL, 10) < 1) {
        fprintf(stderr, "usage: %s DEVICE BATCH STEPS\n", argv[0]);
        return EXIT_USAGE;
    }
    given.flags[FLAG_DEVICE].text = argv[1];
    given.flags[FLAG_BATCH] = (flag_value){argv[2], strtol(argv[2], NULL, 10)};
    block_length = strtol(argv[3], NULL, 10);
    if (workbench_run(&given, serve) == AUTOTUNE_OK)
        return 0;
    fprintf(stderr, "%s\n", autotune_last_error());
    return EXIT_FAILED;
}
