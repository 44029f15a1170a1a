/* verdicts.c - how often whole searches reach the right verdict, when the truth is planted.
 *
 * Usage: build/bench/verdicts simulated|real [SEARCHES [CANDIDATES [FIRST_SEED]]]
 *
 * Each step has 10% jitter, one in 25 is interrupted for four steps' time, and the machine's speed
 * swells by 30% either way. Simulated steps take 5 ms of a fake clock. Real ones spin for 0.1 ms
 * of the real clock, and suffer whatever else the machine is doing as well. Both get a budget of
 * 12,000 steps, which is the default 60 s at 5 ms. */
#include "base/clock.h"
#include "base/json.h"
#include "base/random.h"
#include "base/text.h"
#include "tests/support/fake_clock.h"

#include <autotune.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUDGET_STEPS = 12000, SWELL_STEPS = 600 /* a radian's worth */ };

typedef struct subject {
    bool real;
    double step_ms, speedup;
    int64_t fast, applied; /* candidates */
    random_stream noise;
    float weight;
} subject;

static int apply(void *user, const autotune_config *config) {
    ((subject *)user)->applied = autotune_config_int(config, "candidate");
    return 0;
}

static int step(void *user) {
    subject *self = user;
    double began = clock_seconds();
    double ms = self->step_ms / (self->applied == self->fast ? self->speedup : 1);
    ms *= exp(0.1 * random_normal(&self->noise));
    ms *= 1 + 0.3 * sin(1e3 * began / (SWELL_STEPS * self->step_ms));
    ms += random_unit(&self->noise) < 0.04 ? 4 * self->step_ms : 0;
    self->weight += 1;
    if (!self->real)
        fake_clock_spend(ms);
    while (self->real && clock_seconds() < began + ms / 1e3)
        continue;
    return 0;
}

static void buffers(void *user, autotune_buffers *list) {
    float *weight = &((subject *)user)->weight;
    autotune_buffers_add(list, "weight", weight, 1, AUTOTUNE_F32, AUTOTUNE_STATE);
}

typedef struct tally {
    int displaced, found, covered;
    double speedups, seconds, longest;
} tally;

static autotune_status search_once(subject *self, const autotune_space *space, tally *sums) {
    autotune_workload work = {sizeof work, "verdicts", space, self, apply, step, buffers};
    autotune_options options = {.size = sizeof options,
                                .budget_seconds = BUDGET_STEPS * self->step_ms / 1e3,
                                .db = "/", /* no cache, so that each search is on its own */
                                .mode = AUTOTUNE_MODE_RETUNE,
                                .total_budget_seconds = 1e12};
    autotune_result *result = NULL;
    autotune_status status = autotune_search(&work, &options, &result);
    json_t *verdict = json_loads(autotune_result_json(result), 0, NULL);
    const json_t *interval = json_object_get(verdict, "speedup_ci");
    double share = json_number_at(verdict, "search_s") / options.budget_seconds;
    sums->seconds += share;
    sums->longest = fmax(sums->longest, share);
    sums->displaced += self->applied != 0;
    if (self->applied == self->fast) {
        sums->found++;
        sums->speedups += json_number_at(verdict, "speedup");
        sums->covered += json_number_value(json_array_get(interval, 0)) <= self->speedup &&
                         json_number_value(json_array_get(interval, 1)) >= self->speedup;
    }
    json_decref(verdict);
    autotune_result_free(result);
    return status;
}

static void print_row(double speedup, const tally *sums, int64_t searches) {
    double percent = 100.0 / (double)searches;
    printf("%-8.2f %8.1f%%", speedup, percent * sums->displaced);
    if (speedup > 1 && sums->found)
        printf(" %6.1f%% %8.4f %7.1f%%", percent * sums->found, sums->speedups / sums->found,
               100.0 * sums->covered / sums->found);
    else
        printf(" %7s %8s %8s", "-", "-", "-");
    printf(" %8.0f%% %6.0f%%\n", percent * sums->seconds, 100 * sums->longest);
    fflush(stdout);
}

int main(int argc, char **argv) {
    static const double speedups[] = {1, 1.05, 1.25};
    int64_t numbers[] = {200, 6, 0};
    bool real = argc > 1 && strcmp(argv[1], "real") == 0;
    bool usable = argc > 1 && argc <= 5 && (real || strcmp(argv[1], "simulated") == 0);
    for (int i = 2; usable && i < argc; i++)
        usable = text_to_integer(argv[i], &numbers[i - 2]);
    int64_t searches = numbers[0];
    int64_t candidates = numbers[1];
    if (!usable || searches < 1 || candidates < 2 || candidates > 200) {
        fprintf(stderr, "usage: %s simulated|real [SEARCHES [CANDIDATES [FIRST_SEED]]]\n", argv[0]);
        return 2;
    }
    setenv("AUTOTUNE_LOG", "quiet", 0);
    if (!real)
        fake_clock_spend(0);
    char values[1024] = "0";
    for (int i = 1; i < candidates; i++)
        text_append(values, sizeof values, ",%d", i);
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "candidate", values);
    autotune_status status = AUTOTUNE_OK;
    printf("planted  displaced   found reported  covered  budget used  most\n");
    for (size_t s = 0; s < 3 && status == AUTOTUNE_OK; s++) {
        tally sums = {0};
        for (int64_t i = 0; i < searches && status == AUTOTUNE_OK; i++) {
            subject one = {.real = real, .step_ms = real ? 0.1 : 5, .speedup = speedups[s]};
            one.fast = 1 + i % (candidates - 1);
            one.noise.state = (3 * (uint64_t)(numbers[2] + i) + s) << 32;
            status = search_once(&one, space, &sums);
        }
        print_row(speedups[s], &sums, searches);
    }
    autotune_space_free(space);
    if (status != AUTOTUNE_OK)
        fprintf(stderr, "%s\n", autotune_last_error());
    return status != AUTOTUNE_OK;
}
