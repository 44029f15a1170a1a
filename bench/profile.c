/* profile.c - where a built-in model's step spends its time on the CPU, with every switch on, and
 * what each op takes inside the step under other kernel variants. A call's time is its fastest.
 *
 * Usage: build/bench/profile MODEL PRECISION THREADS [VARIANT]... */
#include "base/array.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/random.h"
#include "cli/models.h"
#include "model/trainer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_VARIANTS = 12, FEWEST_ROUNDS = 3, MOST_ROUNDS = 100 };

typedef struct row {
    char name[PROBLEM_NAME_SIZE];
    size_t calls;
    double flops, ms[MOST_VARIANTS];
} row;

typedef struct profile {
    autotune_trainer *trainer;
    const char *variants[MOST_VARIANTS];
    size_t variant_count;
    double (*fastest)[MOST_VARIANTS]; /* for each instruction */
    kernel (*kernels)[MOST_VARIANTS];
} profile;

static autotune_status take_first_step(autotune_trainer *trainer, const builtin_model *model) {
    size_t input_count = model->batch * builtin_inputs(model);
    size_t label_count = model->batch * builtin_labels(model);
    float *reals = calloc(input_count, sizeof *reals);
    int32_t *labels = calloc(label_count, sizeof *labels);
    random_stream random = {1};
    for (size_t i = 0; reals && i < input_count; i++)
        reals[i] = (float)random_normal(&random);
    for (size_t i = 0; labels && i < label_count; i++)
        labels[i] = (int32_t)random_below(&random, model->classes);
    autotune_batch batch = {sizeof batch, model->batch,
                            model->input == INPUT_TOKENS ? (void *)labels : reals, labels};
    autotune_status status = autotune_trainer_step(trainer, &batch, NULL);
    free(reals);
    free(labels);
    return status;
}

static autotune_status time_step(profile *self, size_t column) {
    const executor *step = &self->trainer->steps[0].executor;
    for (size_t n = 0; n < step->code.instruction_count; n++) {
        const kernel *other = &self->kernels[n][column];
        double began = clock_seconds();
        TRY(kernel_run(other->variant ? other : &step->launches[n].kernel,
                       step->launches[n].operands));
        double *fastest = &self->fastest[n][column];
        if (other->variant)
            *fastest = fmin(*fastest, 1e3 * (clock_seconds() - began));
    }
    return AUTOTUNE_OK;
}

static autotune_status measure(profile *self) {
    const program *code = &self->trainer->steps[0].executor.code;
    for (size_t n = 0; n < code->instruction_count; n++) {
        for (size_t v = 0; v < self->variant_count; v++) {
            self->fastest[n][v] = NAN;
            if (kernel_open(&self->kernels[n][v], &self->trainer->engine,
                            &code->instructions[n].problem, self->variants[v]) != AUTOTUNE_OK)
                self->kernels[n][v] = (kernel){0};
        }
    }
    double until = clock_seconds() + (double)self->variant_count;
    for (int round = 0; round < FEWEST_ROUNDS || (round < MOST_ROUNDS && clock_seconds() < until);
         round++)
        for (size_t v = 0; v < self->variant_count; v++)
            TRY(time_step(self, v));
    return AUTOTUNE_OK;
}

static int slowest_first(const void *a, const void *b) {
    double left = ((const row *)a)->ms[0];
    double right = ((const row *)b)->ms[0];
    return (left < right) - (left > right);
}

static size_t gather_rows(const profile *self, row *rows) {
    const program *code = &self->trainer->steps[0].executor.code;
    size_t count = 0;
    for (size_t n = 0; n < code->instruction_count; n++) {
        problem_name(&code->instructions[n].problem, rows[count].name);
        row *same = rows;
        while (strcmp(same->name, rows[count].name) != 0)
            same++;
        count += same == rows + count;
        same->calls++;
        same->flops += problem_flops(&code->instructions[n].problem);
        for (size_t v = 0; v < self->variant_count; v++)
            same->ms[v] += self->fastest[n][v];
    }
    qsort(rows, count, sizeof *rows, slowest_first);
    return count;
}

static void print_rows(const profile *self, const row *rows, size_t count) {
    double sums[2][2] = {0}; /* by default and at best; of the other ops and of products */
    for (size_t v = 0; v < self->variant_count; v++)
        printf("%s: ms, GFLOP/s; ", self->variants[v]);
    puts("calls; op");
    for (const row *each = rows; each < rows + count; each++) {
        double best = INFINITY;
        for (size_t v = 0; v < self->variant_count; v++) {
            printf("%8.3f %4.0f ", each->ms[v], 1e-6 * each->flops / each->ms[v]);
            best = fmin(best, each->ms[v]);
        }
        printf("%3zu %s\n", each->calls, each->name);
        sums[0][each->flops > 0] += each->ms[0];
        sums[1][each->flops > 0] += best;
    }
    for (size_t i = 0; i < 2; i++)
        printf("%s: %.3f ms, of which products %.3f\n", i ? "at best" : "by default",
               sums[i][0] + sums[i][1], sums[i][1]);
    printf("activations: %.1f MB\n",
           1e-6 * (double)self->trainer->steps[0].executor.code.arena_size);
}

static autotune_status report(profile *self) {
    size_t count = self->trainer->steps[0].executor.code.instruction_count;
    self->fastest = calloc(count, sizeof *self->fastest);
    self->kernels = calloc(count, sizeof *self->kernels);
    row *rows = calloc(count, sizeof *rows);
    autotune_status status =
        self->fastest && self->kernels && rows ? measure(self) : OUT_OF_MEMORY("the profile");
    if (status == AUTOTUNE_OK)
        print_rows(self, rows, gather_rows(self, rows));
    for (size_t i = 0; self->kernels && i < count * MOST_VARIANTS; i++)
        kernel_close(&self->kernels[i / MOST_VARIANTS][i % MOST_VARIANTS]);
    free(self->fastest);
    free(self->kernels);
    free(rows);
    return status;
}

static autotune_status run(profile *self, char **words) {
    const builtin_model *which = NULL;
    TRY(builtin_find(words[0], &which));
    autotune_model *model = builtin_build(which);
    autotune_optimizer adamw = {sizeof adamw, .weight_decay = 0.01};
    autotune_trainer_options options = {sizeof options, "cpu", (int)strtol(words[2], NULL, 10)};
    autotune_status status = trainer_create(model, &adamw, which->batch, &options, &self->trainer);
    autotune_model_free(model);
    TRY(status);
    recipe how = {precision_named(words[1]), COMPILE_MAX_AUTOTUNE, FORM_FUSED, LAYOUT_NHWC};
    if (!how.precision)
        return INVALID("'%s' is not a precision", words[1]);
    TRY(trainer_configure(self->trainer, how, NULL));
    TRY(take_first_step(self->trainer, which));
    return report(self);
}

int main(int argc, char **argv) {
    if (argc < 4 || argc > 3 + MOST_VARIANTS) {
        fputs("usage: profile MODEL PRECISION THREADS [VARIANT]...\n", stderr);
        return 2;
    }
    profile self = {.variants = {DEFAULT_VARIANT}, .variant_count = 1};
    for (int i = 4; i < argc; i++)
        self.variants[self.variant_count++] = argv[i];
    autotune_status status = run(&self, argv + 1);
    if (status != AUTOTUNE_OK)
        fprintf(stderr, "%s\n", autotune_last_error());
    autotune_trainer_free(self.trainer);
    return status != AUTOTUNE_OK;
}
