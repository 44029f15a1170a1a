/* timers.c - each timer's reading of the same steps of mlp, taken in turns. On a GPU, CUPTI's span
 * should lie a little under the events' time, and that a little under the host's. The last line is
 * the host's before CUPTI was ever attached, and should be no different.
 *
 * Usage: build/bench/timers DEVICE BATCH; AUTOTUNE_PIN chooses the step. */
#include "base/array.h"
#include "base/error.h"
#include "cli/output.h"
#include "cli/workbench.h"
#include "model/trainer.h"
#include "profiler/statistics.h"
#include "profiler/timer.h"

#include <stdio.h>

enum { TIMERS = 4, ROUNDS = 5, STEPS = 4 };

typedef struct reading {
    const char *timer_name;
    double ms[ROUNDS * STEPS];
    size_t count;
} reading;

static autotune_status take_turn(workbench *bench, timer *clock, reading *into) {
    autotune_batch batch = batches_next(&bench->batches);
    into->timer_name = clock->kind->name;
    for (int step = -1; step < STEPS; step++) {
        timer_sample sample = {0};
        TRY(clock->kind->begin(clock));
        TRY(autotune_trainer_step(bench->trainer, &batch, NULL));
        TRY(clock->kind->end(clock, &sample));
        if (step >= 0 && sample.ms > 0)
            into->ms[into->count++] = sample.ms;
    }
    return AUTOTUNE_OK;
}

static autotune_status take_round(workbench *bench, timer *clock, reading *readings, bool last) {
    TRY(timer_open(clock, &bench->trainer->engine.device));
    TRY(take_turn(bench, clock, &readings[0]));
    if (last && clock->kind->profile) {
        json_t *profile = clock->kind->profile(clock);
        print_json(profile);
        json_decref(profile);
    }
    TRY(timer_stop_tracing(clock));
    TRY(take_turn(bench, clock, &readings[1]));
    return take_turn(bench, &(timer){&host_timer, clock->device}, &readings[2]);
}

static autotune_status compare(workbench *bench) {
    reading readings[TIMERS] = {0};
    for (int round = 1; round <= ROUNDS; round++)
        TRY(take_turn(bench, &(timer){&host_timer, &bench->trainer->engine.device}, &readings[3]));
    readings[3].timer_name = "host, before";
    for (int round = 1; round <= ROUNDS; round++) {
        timer clock = {0};
        autotune_status status = take_round(bench, &clock, readings, round == ROUNDS);
        timer_close(&clock);
        TRY(status);
    }
    for (reading *each = readings; each < readings + TIMERS; each++) {
        if (each->count == 0)
            return FAIL(AUTOTUNE_ERROR_DEVICE, "%s lost every sample", each->timer_name);
        print_field(each->timer_name, "%.4f ms; %zu of %d samples kept",
                    statistics_median(each->ms, each->count), each->count, ROUNDS * STEPS);
    }
    return AUTOTUNE_OK;
}

int main(int argc, char **argv) {
    arguments given = {.operand = "mlp", .flags[FLAG_NO_TUNE].text = ""};
    if (argc != 3 || strtol(argv[2], NULL, 10) < 1) {
        fprintf(stderr, "usage: %s DEVICE BATCH\n", argv[0]);
        return EXIT_USAGE;
    }
    given.flags[FLAG_DEVICE].text = argv[1];
    given.flags[FLAG_BATCH] = (flag_value){argv[2], strtol(argv[2], NULL, 10)};
    if (workbench_run(&given, compare) == AUTOTUNE_OK)
        return 0;
    fprintf(stderr, "%s\n", autotune_last_error());
    return EXIT_FAILED;
}
