/* live.c - what a live run takes, all included, as a share of the same run untuned. The trainer has
 * 8 configurations and 1,000 steps of 20 ms.
 *
 * Usage: build/bench/live [real [RUNS] | simulated [RUNS]]
 *
 * A real run spins for its steps, and an untuned one is timed between each two: about a minute for
 * each of RUNS. A simulated one has a fake clock, with jitter or a busy neighbour, and its steps
 * are counted at their cost on a quiet machine. The cache goes in the current folder. */
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "profiler/statistics.h"
#include "tests/support/fake_clock.h"
#include "tests/support/trainee.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STEPS = 1000, MOST_RUNS = 10000 };
enum { FIRST_RUN, RERUN, ALL_EQUAL, SMALL_GAIN, NEAR_TIE, TIE, FLIPPED, STALE, NO_DECAY, ROWS };

static const struct {
    const char *name;
    double speedup;
    trainee_bug bug;
    bool has_two; /* configurations, and tells its length */
} rows[ROWS] = {{"one is twice as fast", 2},
                {"its rerun", 2},
                {"all are equal", 1},
                {"one is 1.15 times as fast", 1.15},
                {"of two, one is 1.05 times as fast", 1.05, .has_two = true},
                {"of two, neither is faster", 1, .has_two = true},
                {"the fast one flips its gradient", 2, BUG_FLIPPED_GRADIENT},
                {"the fast one has a stale input", 2, BUG_STALE_INPUT},
                {"the fast one drops the decay", 2, BUG_DROPPED_DECAY}};

typedef struct machine {
    const char *name;
    void (*spend)(double ms);
    double jitter, spells;
    int rows;
} machine;

static void spin(double ms) {
    for (double until = clock_seconds() + 1e-3 * ms; clock_seconds() < until;)
        continue;
}

static autotune_status time_run(const machine *on, int row, int run, const char *cache,
                                double *seconds, bool *is_right, bool *has_won) {
    trainee job;
    autotune_live *live = NULL;
    trainee_start(&job, 1 + run % (PLANTED_CONFIGS - 1), rows[row].speedup, on->spend);
    job.bug = rows[row].bug;
    if (rows[row].has_two) {
        job.costs.fast = 1;
        job.options.pin = "tiled=0,packed=0";
        job.options.training_steps = STEPS;
    }
    job.costs.jitter = on->jitter;
    job.costs.spells = on->spells;
    job.costs.random.state = (uint64_t)run;
    job.options.db = cache;
    job.options.mode = cache ? AUTOTUNE_MODE_AUTO : AUTOTUNE_MODE_OFF;
    double began = clock_seconds();
    autotune_status status = autotune_live_begin(&job.work, &job.options, &live);
    for (int i = 0; i < STEPS && status == AUTOTUNE_OK; i++)
        status = trainee_step(&job, live);
    autotune_status ended = autotune_live_end(live, NULL);
    *seconds = on->spend == spin ? clock_seconds() - began : 1e-3 * job.ms;
    *has_won = job.switches != 0;
    *is_right = trainee_matches_twin(&job);
    autotune_space_free(job.space);
    return status == AUTOTUNE_OK ? ended : status;
}

static autotune_status print_table(const machine *on, int runs, const char *cache) {
    static double shares[ROWS][MOST_RUNS];
    int right[ROWS] = {0};
    int won[ROWS] = {0};
    for (int run = 0; run < runs; run++) {
        double untuned = 0;
        bool is_right = false;
        bool has_won = false;
        TRY(time_run(on, ALL_EQUAL, run, NULL, &untuned, &is_right, &has_won));
        for (int row = 0; row < on->rows; row++) {
            if (row != RERUN)
                unlink(cache);
            TRY(time_run(on, row, run, cache, &shares[row][run], &is_right, &has_won));
            shares[row][run] /= untuned;
            right[row] += is_right;
            won[row] += has_won;
        }
    }
    printf("%s, %d runs\n%-34s %7s %7s %7s %5s  %s\n", on->name, runs, "", "median", "95%", "worst",
           "won", "weights as untuned");
    for (int row = 0; row < on->rows; row++) {
        double median = statistics_median(shares[row], (size_t)runs);
        printf("%-34s %7.3f %7.3f %7.3f %5d  %d\n", rows[row].name, median,
               shares[row][(int)ceil(0.95 * (runs - 1))], shares[row][runs - 1], won[row],
               right[row]);
    }
    return AUTOTUNE_OK;
}

static autotune_status print_tables(bool is_real, int runs, const char *cache) {
    if (is_real)
        return print_table(&(machine){"real", spin, .rows = SMALL_GAIN}, runs ? runs : 7, cache);
    runs = runs ? runs : 210;
    TRY(print_table(&(machine){"2% jitter", fake_clock_spend, 0.02, 0, ROWS}, runs, cache));
    TRY(print_table(&(machine){"5% jitter", fake_clock_spend, 0.05, 0, ROWS}, runs, cache));
    TRY(print_table(&(machine){"10% jitter", fake_clock_spend, 0.1, 0, ROWS}, runs, cache));
    return print_table(&(machine){"a busy neighbour", fake_clock_spend, 0.02, 20, ROWS}, runs,
                       cache);
}

int main(int argc, char **argv) {
    static const char *const kinds[] = {"simulated", "real", NULL};
    int kind = argc > 1 ? text_index(kinds, argv[1]) : 1;
    int64_t runs = 0;
    char folder[] = "autotune-live-XXXXXX";
    char cache[sizeof folder + 16];
    if (kind < 0 || argc > 3 ||
        (argc == 3 && (!text_to_integer(argv[2], &runs) || runs < 1 || runs > MOST_RUNS))) {
        fprintf(stderr, "usage: %s [real [RUNS] | simulated [RUNS]]\n", argv[0]);
        return 2;
    }
    if (!mkdtemp(folder)) {
        perror(folder);
        return 1;
    }
    snprintf(cache, sizeof cache, "%s/cache.db", folder);
    setenv("AUTOTUNE_LOG", "quiet", 0);
    autotune_status status = print_tables(kind, (int)runs, cache);
    if (status != AUTOTUNE_OK)
        fprintf(stderr, "%s\n", autotune_last_error());
    unlink(cache);
    rmdir(folder);
    return status != AUTOTUNE_OK;
}
