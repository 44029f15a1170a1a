/* step_server.c - our side of versus_torch.py: for each number on stdin, runs that many steps and
 * prints their times in milliseconds. Its first line is the search's result.
 *
 * It takes the options of `autotune search`, and the model as --model NAME. */
#include "base/clock.h"
#include "base/error.h"
#include "cli/flags.h"
#include "cli/workbench.h"

#include <stdio.h>

static autotune_status serve(workbench *bench) {
    char request[16];
    puts(autotune_result_json(autotune_trainer_result(bench->trainer)));
    while (fflush(stdout) == 0 && fgets(request, sizeof request, stdin)) {
        for (long left = strtol(request, NULL, 10); left > 0; left--) {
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

static autotune_status read_options(int argc, char **argv, arguments *given) {
    static const flag_spec own[MOST_OWN_FLAGS] = {{"--model", "NAME", "", TEXT}};
    for (int i = 1; i < argc; i++)
        TRY(flags_read(given, own, argc, argv, &i));
    given->operand = given->own[0].text ? given->own[0].text : "mlp";
    return workbench_validate(given);
}

int main(int argc, char **argv) {
    arguments given = {0};
    int exit_status = EXIT_USAGE;
    if (read_options(argc, argv, &given) == AUTOTUNE_OK)
        exit_status = workbench_run(&given, serve) == AUTOTUNE_OK ? 0 : EXIT_FAILED;
    if (exit_status)
        fprintf(stderr, "%s\n", autotune_last_error());
    free(given.pins);
    free((void *)given.priors);
    return exit_status;
}
