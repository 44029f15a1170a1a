/* footprint.c - a search's peak memory, and its time outside the callbacks. The job is nothing but
 * weights, Adam's moments and gradients, which is the worst case: activations would only add to it.
 * Its steps take 2 ms for each MiB, as GPT-2's do on two cores. */
#include "bench/real_jobs/parts.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WEIGHTS, FIRST, SECOND, GRADIENTS, ARRAYS, TENSORS = 16 };

typedef struct job {
    size_t mebibytes;
    int knobs;
    double budget_steps;
    double cap; /* on its data, over what it needs itself; 0 for none */

    size_t count;
    float *arrays[ARRAYS];
    int steps;
    bool is_fast;
    double inside_seconds;
} job;

static int apply(void *user, const autotune_config *config) {
    ((job *)user)->is_fast = autotune_config_int(config, "k0") != 0;
    return 0;
}

/* The fast one rounds another way, so that the check has to measure every element. */
static int step(void *user) {
    job *self = user;
    float **at = self->arrays;
    double began = clock_seconds();
    float target = (self->steps++ % 2 ? 2.0F : 3.0F) * (self->is_fast ? 1 + 0x1p-22F : 1);
    for (size_t i = 0; i < self->count; i++) {
        float gradient = at[GRADIENTS][i] = at[WEIGHTS][i] - target;
        at[FIRST][i] += 0.1F * (gradient - at[FIRST][i]);
        at[SECOND][i] += 0.001F * (gradient * gradient - at[SECOND][i]);
        at[WEIGHTS][i] -= 1e-4F * at[FIRST][i] / (sqrtf(at[SECOND][i]) + 1e-8F);
    }
    while (clock_seconds() < began + (double)self->mebibytes * (self->is_fast ? 1e-3 : 2e-3))
        continue;
    self->inside_seconds += clock_seconds() - began;
    return 0;
}

static void buffers(void *user, autotune_buffers *list) {
    job *self = user;
    size_t length = self->count / TENSORS;
    for (size_t i = 0; i < (size_t)ARRAYS * TENSORS; i++) {
        char name[16];
        snprintf(name, sizeof name, "tensor %zu", i);
        autotune_buffers_add(list, name, self->arrays[i / TENSORS] + i % TENSORS * length, length,
                             AUTOTUNE_F32,
                             i / TENSORS == GRADIENTS ? AUTOTUNE_OUTPUT : AUTOTUNE_STATE);
    }
    autotune_buffers_add(list, "steps", &self->steps, sizeof self->steps, AUTOTUNE_BYTES,
                         AUTOTUNE_STATE);
}

static double peak_mebibytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

static autotune_status print_search(job *self, const autotune_space *space) {
    autotune_workload work = {sizeof work, "footprint", space, self, apply, step, buffers};
    autotune_options options = {sizeof options, self->budget_steps * 2e-3 * (double)self->mebibytes,
                                .db = "/"};
    autotune_result *result = NULL;
    double own = peak_mebibytes();
    rlim_t cap = (rlim_t)(self->cap * own * 0x1p20);
    if (cap && setrlimit(RLIMIT_DATA, &(struct rlimit){cap, cap}) != 0)
        return FAIL(AUTOTUNE_ERROR_IO, "cannot cap the memory");
    self->inside_seconds = 0;
    double began = clock_seconds();
    TRY(autotune_search(&work, &options, &result));
    double seconds = clock_seconds() - began;
    json_t *verdict = json_loads(autotune_result_json(result), 0, NULL);
    printf("| %.0f MiB | %d | %s | %.2fx | %.2fx | %.0f MiB | %.1f s | %.2f s | %.0f%% |\n", own,
           self->knobs, cap ? "1.5x" : "", json_number_at(verdict, "speedup"),
           peak_mebibytes() / own, peak_mebibytes() - own, seconds, seconds - self->inside_seconds,
           100 * (1 - self->inside_seconds / seconds));
    json_decref(verdict);
    autotune_result_free(result);
    return fflush(stdout) == 0 ? AUTOTUNE_OK : FAIL(AUTOTUNE_ERROR_IO, "cannot print");
}

static autotune_status run_job(job self) {
    self.count = (self.mebibytes << 20) / sizeof(float) / ARRAYS;
    float *memory = calloc(self.count, ARRAYS * sizeof(float));
    if (!memory)
        return OUT_OF_MEMORY("the job");
    autotune_space *space = autotune_space_new();
    for (size_t i = 0; i < ARRAYS; i++)
        self.arrays[i] = memory + i * self.count;
    for (size_t i = 0; i < self.count; i++)
        memory[i] = 0.05F * sinf((float)(i % 100003));
    for (int k = 0; k < self.knobs; k++) {
        char name[16];
        snprintf(name, sizeof name, "k%d", k);
        autotune_space_add(space, name, "0,1");
    }
    step(&self);
    autotune_status status = print_search(&self, space);
    autotune_space_free(space);
    free(memory);
    return status;
}

/* Each in a process of its own, which has its own peak. */
autotune_status print_footprint(void) {
    static const job jobs[] = {
        {48, 3, 60}, {480, 3, 60}, {480, 3, 60, 1.5}, {48, 20, 120}, {48, 200, 120}};
    puts("| The job | Knobs | Cap | Found | Peak | Extra | Search | Outside the callbacks | Of the "
         "search |\n"
         "| --- | --- | --- | --- | --- | --- | --- | --- | --- |");
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        int ended = -1;
        fflush(stdout);
        pid_t child = fork();
        if (child == 0 && run_job(jobs[i]) != AUTOTUNE_OK) {
            fprintf(stderr, "%s\n", autotune_last_error());
            _exit(1);
        }
        if (child == 0)
            _exit(0);
        if (child < 0 || waitpid(child, &ended, 0) != child || ended != 0)
            return FAIL(AUTOTUNE_ERROR_WORKLOAD, "job %zu did not end well", i + 1);
    }
    putchar('\n');
    return AUTOTUNE_OK;
}
