/* step_server.c - our side of versus_torch.py: for each number on stdin, runs that many steps and
 * prints their times in milliseconds. Its first line is the search's result.
 *
 * It takes the options of `autotune search`, and the model as --model NAME. */
#include "base/clock.h"
#include "base/error.h"
#include "bench/support/model_program.h"

#include <stdio.h>

static autotune_status serve(workbench *bench) {
    char request[16];
    puts(autotune_result_json(autotune_trainer_result(bench->trainer)));
    while (fflush(stdout) == 0 && fgets(request, sizeof request, stdin)) {
        autotune_batch batch = {0};
        for (long left = strtol(request, NULL, 10); left > 0; left--) {
            /* A GPU would cool while the host makes a batch, and PyTorch's gets no such rest. */
            if (!batch.count || !bench->engine.backend->is_accelerator)
                batch = batches_next(&bench->batches);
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
    return model_program_main(argc, argv, serve);
}
