/* timers.c - each timer's median for the same steps, taken in turns, as JSON. On a GPU, CUPTI's
 * span should lie a little under the events' time, and that a little under the host's. "host,
 * before" is from before CUPTI was ever attached, and should be no different from "host".
 *
 * It takes the options of `autotune search`, and the model as --model NAME. */
#include "base/array.h"
#include "base/error.h"
#include "bench/support/model_program.h"
#include "cli/output.h"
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

static autotune_status take_round(workbench *bench, timer *clock, reading *readings) {
    TRY(timer_open(clock, &bench->trainer->engine.device));
    TRY(take_turn(bench, clock, &readings[0]));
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
        autotune_status status = take_round(bench, &clock, readings);
        timer_close(&clock);
        TRY(status);
    }
    for (reading *each = readings; each < readings + TIMERS; each++)
        if (each->count < ROUNDS * STEPS / 2)
            return FAIL(AUTOTUNE_ERROR_DEVICE, "%s lost most samples", each->timer_name);
    json_t *medians = json_object();
    for (reading *each = readings; each < readings + TIMERS; each++)
        medians = json_put(medians, each->timer_name,
                           json_real(statistics_median(each->ms, each->count)));
    return print_new_json(medians);
}

int main(int argc, char **argv) {
    return model_program_main(argc, argv, compare);
}
