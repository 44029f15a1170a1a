/* steps.c - how many steps whole searches need, and how often they are right, when the truth is
 * planted in a trainer of eight configurations. */
#include "bench/real_jobs/parts.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "tests/support/fake_clock.h"
#include "tests/support/planted.h"

#include <stdio.h>

enum { WIDTH = 256, AMPLE = 12000 /* steps: the default 60 s at 5 ms */ };

typedef struct scenario {
    const char *name;
    double budget; /* in steps */
    planted job;   /* where `fast` is 0, each candidate in turn */
    bool rounds;   /* the fast one differs by a rounding error, so that its check needs probes */
    bool is_also_real;
} scenario;

#define QUIET .jitter = 0.01, .cold = 0.5
#define NOISY .jitter = 0.1, .interruptions = 0.04, .swell = 0.3

static const scenario scenarios[] = {
    {"2x, time to spare", AMPLE, {0, 2, QUIET}, .is_also_real = true},
    {"2x, time to spare, noisy", AMPLE, {0, 2, NOISY}},
    {"2x, time to spare, needs probes", AMPLE, {0, 2, QUIET}, true},
    {"2x", 40, {0, 2, QUIET}, .is_also_real = true},
    {"2x, 5% jitter", 40, {0, 2, .jitter = 0.05}},
    {"2x, slow after each apply", 40, {0, 2, QUIET, .warm_up = 0.2}},
    {"2x, needs probes", 40, {0, 2, QUIET}, true},
    {"2x with every switch on", 20, {ALL_ON, 2, QUIET}, .is_also_real = true},
    {"2x, spells of 2 steps", 60, {0, 2, QUIET, .spells = 2}},
    {"2x, spells of 6 steps", 60, {0, 2, QUIET, .spells = 6}, .is_also_real = true},
    {"2x, spells of 20 steps", 60, {0, 2, QUIET, .spells = 20}},
    {"1.2x with every switch on", 60, {ALL_ON, 1.2, .jitter = 0.03}},
    {"1.25x, noisy", AMPLE, {0, 1.25, NOISY}},
    {"1.05x, noisy", AMPLE, {0, 1.05, NOISY}},
    {"a tie", AMPLE, {0, 1, QUIET}},
    {"a tie, noisy", AMPLE, {0, 1, NOISY}},
    {"a tie, 5% off after each apply", 60, {0, 1, QUIET, .placement = 0.05}},
    {"a tie, 5% off after each apply", AMPLE, {0, 1, QUIET, .placement = 0.05}},
    {"a tie, noisy", 60, {0, 1, NOISY}, .is_also_real = true},
    {"a tie, spells of 6 steps", 60, {0, 1, QUIET, .spells = 6}},
    {"a tie, spells of 6 steps", AMPLE, {0, 1, QUIET, .spells = 6}},
};

typedef struct trainer {
    planted job;
    bool real, rounds;
    double step_ms, began;
    int switches, position, steps;
    float weights[WIDTH], gradients[WIDTH];
} trainer;

static int apply(void *user, const autotune_config *config) {
    trainer *self = user;
    self->switches = planted_switches(config);
    self->position = 0;
    return 0;
}

/* Where it rounds, the loss is so steep that a millionth in a weight is a percent in its gradient.
 */
static int step(void *user) {
    trainer *self = user;
    double began = clock_seconds();
    double ms = self->step_ms * planted_step(&self->job, self->switches, self->position++,
                                             1e3 * (began - self->began) / self->step_ms);
    float rounding = self->switches == self->job.fast ? 1 + 0x1p-20F : 1;
    for (size_t i = 0; i < WIDTH; i++) {
        self->gradients[i] = 2 + (self->rounds ? sinf(4000 * self->weights[i] * rounding) : 0);
        self->weights[i] -= 1e-5F * self->gradients[i];
    }
    self->steps++;
    if (!self->real)
        fake_clock_spend(ms);
    while (self->real && clock_seconds() < began + ms / 1e3)
        continue;
    return 0;
}

static void buffers(void *user, autotune_buffers *list) {
    trainer *self = user;
    autotune_buffers_add(list, "weights", self->weights, WIDTH, AUTOTUNE_F32, AUTOTUNE_STATE);
    autotune_buffers_add(list, "gradients", self->gradients, WIDTH, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
}

typedef struct tally {
    int displaced, found, covered, most_steps;
    double speedups, steps, longest;
} tally;

static autotune_status search_once(trainer *self, double budget, tally *sums) {
    autotune_space *space = planted_space();
    autotune_workload work = {sizeof work, "planted", space, self, apply, step, buffers};
    autotune_options options = {.size = sizeof options,
                                .budget_seconds = budget * self->step_ms / 1e3,
                                .db = "/", /* no cache, so that each search is on its own */
                                .mode = AUTOTUNE_MODE_RETUNE,
                                .total_budget_seconds = 1e12};
    autotune_result *result = NULL;
    for (size_t i = 0; i < WIDTH; i++)
        self->weights[i] = sinf((float)i);
    self->began = clock_seconds();
    autotune_status status = autotune_search(&work, &options, &result);
    json_t *verdict = json_loads(autotune_result_json(result), 0, NULL);
    const json_t *interval = json_object_get(verdict, "speedup_ci");
    double speedup = self->job.speedup;
    sums->steps += self->steps;
    sums->most_steps = self->steps > sums->most_steps ? self->steps : sums->most_steps;
    sums->longest =
        fmax(sums->longest, json_number_at(verdict, "search_s") / options.budget_seconds);
    if (speedup > 1 && self->switches == self->job.fast) {
        sums->found++;
        sums->speedups += json_number_at(verdict, "speedup");
        sums->covered += json_number_value(json_array_get(interval, 0)) <= speedup &&
                         json_number_value(json_array_get(interval, 1)) >= speedup;
    } else {
        sums->displaced += self->switches != 0;
    }
    json_decref(verdict);
    autotune_result_free(result);
    autotune_space_free(space);
    return status;
}

static void print_row(const scenario *of, const tally *sums, double searches) {
    printf("| %s | %.0f | ", of->name, of->budget);
    if (sums->found)
        printf("%.1f%% | %.3fx | %.1f%% | ", 100 * sums->found / searches,
               sums->speedups / sums->found, 100.0 * sums->covered / sums->found);
    else
        printf("%s | | | ", of->job.speedup > 1 ? "0%" : "");
    printf("%.1f%% | %.0f, %d | %.0f%% |\n", 100 * sums->displaced / searches,
           sums->steps / searches, sums->most_steps, 100 * sums->longest);
    fflush(stdout);
}

/* Real steps spin, and suffer whatever else the machine is doing as well. */
autotune_status print_steps(bool real, int searches) {
    if (!real)
        fake_clock_spend(0);
    printf("%d searches a row, on %s clock\n\n", searches, real ? "the real" : "a simulated");
    puts("| Planted | Budget | Found | Reported | Interval covers | False wins | Steps: mean, most "
         "| Most of the budget |\n| --- | --- | --- | --- | --- | --- | --- | --- |");
    for (size_t row = 0; row < COUNT_OF(scenarios); row++) {
        const scenario *each = &scenarios[row];
        tally sums = {0};
        if (real && !each->is_also_real)
            continue;
        for (int i = 0; i < searches; i++) {
            trainer one = {each->job, real, each->rounds, 5};
            one.job.fast = one.job.fast ? one.job.fast : 1 + i % ALL_ON;
            one.job.random.state = ((uint64_t)i * COUNT_OF(scenarios) + row) << 32;
            TRY(search_once(&one, each->budget, &sums));
        }
        print_row(each, &sums, searches);
    }
    return AUTOTUNE_OK;
}
