/* cache_hit.c - what a cache hit costs beyond `apply`, for a trainer with 300 state buffers.
 *
 * Usage: build/bench/cache_hit SCRATCH.db
 * The first run on a file searches. Later runs show the first hit of a process, and the median. */
#include "base/clock.h"
#include "profiler/statistics.h"

#include <autotune.h>
#include <stdio.h>
#include <stdlib.h>

enum { TENSORS = 300, WIDTH = 64, HITS = 101 };

static float weights[TENSORS][WIDTH];
static long steps;

static int apply(void *user, const autotune_config *config) {
    (void)user;
    (void)config;
    return 0;
}

static int step(void *user) {
    (void)user;
    for (int i = 0; i < TENSORS; i++)
        weights[i][0] += 1;
    steps++;
    return 0;
}

static void buffers(void *user, autotune_buffers *list) {
    (void)user;
    for (int i = 0; i < TENSORS; i++) {
        char name[32];
        snprintf(name, sizeof name, "layer%d.weight", i);
        autotune_buffers_add(list, name, weights[i], WIDTH, AUTOTUNE_F32, AUTOTUNE_STATE);
    }
}

int main(int argc, char **argv) {
    setenv("AUTOTUNE_LOG", "quiet", 0);
    if (argc != 2) {
        fprintf(stderr, "usage: %s SCRATCH.db\n", argv[0]);
        return 2;
    }
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "precision", "fp32,bf16");
    autotune_space_add(space, "block", "128,256,512");
    autotune_space_require(space, "block <= 256 or precision != 'fp32'");
    autotune_workload work = {sizeof work, "cache hit benchmark", space, NULL, apply, step,
                              buffers};
    autotune_options options = {.size = sizeof options, .db = argv[1], .mode = AUTOTUNE_MODE_AUTO};
    double ms[HITS];
    autotune_status status = AUTOTUNE_OK;
    for (int i = 0; i < HITS && status == AUTOTUNE_OK; i++) {
        double began = clock_seconds();
        status = autotune_search(&work, &options, NULL);
        ms[i] = 1e3 * (clock_seconds() - began);
    }
    autotune_space_free(space);
    if (status != AUTOTUNE_OK) {
        fprintf(stderr, "%s\n", autotune_last_error());
        return 1;
    }
    printf("first call %.3f ms, ", ms[0]);
    printf("median %.3f ms, %ld steps run\n", statistics_median(ms, HITS), steps);
    return 0;
}
