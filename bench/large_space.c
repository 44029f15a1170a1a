/* large_space.c - what the default strategy costs, in CPU time and memory, on spaces that are too
 * large to list. Usage: build/bench/large_space */
#include "base/error.h"

#include <autotune/strategy.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

enum { TRIALS = 200, LAST_CHOICES = 10, DIGITS = 12, OPS = 300 };

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static const char *knob_name(int number) {
    static char name[16];
    snprintf(name, sizeof name, "k%d", number);
    return name;
}

static autotune_space *digits(const char *rule) {
    autotune_space *space = autotune_space_new();
    for (int k = 0; k < DIGITS; k++)
        autotune_space_add(space, knob_name(k), "1,2,3,4,5,6,7,8,9,10");
    autotune_space_require(space, "k0 * k1 <= 32 and k2 % k3 == 0");
    autotune_space_require(space, "k4 + k5 + k6 + k7 <= 16");
    autotune_space_require(space, rule);
    return space;
}

static autotune_space *per_op_knobs(void) {
    autotune_space *space = autotune_space_new();
    for (int k = 0; k < 3 + OPS; k++) {
        autotune_space_add(space, knob_name(k), "1,2,3,4");
        if (k >= 3)
            autotune_space_when(space, knob_name(k), "k0 == 2 and k1 == 3");
    }
    return space;
}

static double cost_of(const autotune_config *config) {
    double cost = 1;
    for (int k = 0; k < 3 + OPS; k++) {
        const char *text = autotune_config_get(config, knob_name(k));
        cost += text ? fabs(strtod(text, NULL) - (2 + k % 3)) * (k < 3 ? 100 : 0.1) : 0;
    }
    return cost;
}

static autotune_status measure(const autotune_space *space, autotune_strategy **strategy) {
    autotune_strategy_options options = {.size = sizeof options, .trials = TRIALS};
    double began = cpu_ms();
    autotune_status status = autotune_strategy_new(space, &options, strategy);
    printf(" %8.1f", cpu_ms() - began);
    TRY(status);
    double last = 0;
    double slowest = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        const autotune_config *config = NULL;
        began = cpu_ms();
        TRY(autotune_strategy_ask(*strategy, &config));
        double spent = cpu_ms() - began;
        slowest = fmax(slowest, spent);
        last += trial >= TRIALS - LAST_CHOICES ? spent / LAST_CHOICES : 0;
        TRY(autotune_strategy_tell(*strategy, config, cost_of(config)));
    }
    printf(" %14.2f %10.2f\n", last, slowest);
    return AUTOTUNE_OK;
}

static void report(const char *label, autotune_space *space) {
    autotune_strategy *strategy = NULL;
    printf("%-26s", label);
    if (measure(space, &strategy) != AUTOTUNE_OK)
        printf("  %s\n", autotune_last_error());
    autotune_strategy_free(strategy);
    autotune_space_free(space);
}

int main(void) {
    printf("%-26s %8s %14s %10s\n", "CPU time in ms", "to start", "200th choice", "slowest");
    report("10^12 points, constrained", digits("k0 + k11 != 7"));
    report("300 per-op knobs", per_op_knobs());
    report("10^12 points, none valid", digits("k0 + k8 + k9 + k10 + k11 > 50"));
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("peak memory of the process: %.1f MB\n", (double)usage.ru_maxrss / 1e3);
    return 0;
}
