/* matmul.c - each variant of mlp's large products, as a ratio to oneDNN's default, interleaved.
 *
 * Usage: build/bench/matmul [fp32|bf16] */
#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "ops/operands.h"
#include "profiler/statistics.h"

#include <stdio.h>
#include <string.h>

enum { ROUNDS = 20, RUNS = 4 };

static autotune_status time_block(const kernel *subject, void *const *operands, series *samples) {
    samples->block_length = RUNS;
    TRY(kernel_run(subject, operands));
    for (size_t i = 0; i < RUNS; i++) {
        double began = clock_seconds();
        TRY(kernel_run(subject, operands));
        samples->ms[samples->block_count * RUNS + i] = 1e3 * (clock_seconds() - began);
    }
    samples->block_count++;
    return AUTOTUNE_OK;
}

static autotune_status race(const kernel *peer, const kernel *subject, void *const *operands) {
    series samples[2] = {0};
    for (size_t round = 0; round < ROUNDS; round++) {
        TRY(time_block(peer, operands, &samples[0]));
        TRY(time_block(subject, operands, &samples[1]));
    }
    const kernel_problem *p = &peer->problem;
    comparison result = statistics_compare(&samples[0], &samples[1]);
    printf("  %-15s %.3fx (%.3f to %.3f) %6.0f GFLOP/s\n", subject->variant->name, result.speedup,
           result.low, result.high,
           2e-6 * (double)(p->rows * p->columns * p->depth) / result.candidate_ms);
    return AUTOTUNE_OK;
}

static autotune_status race_all(engine *on, const kernel_problem *problem) {
    char name[PROBLEM_NAME_SIZE];
    operand_set operands;
    kernel peer = {0};
    puts(problem_name(problem, name));
    autotune_status status = operands_make(&operands, on, problem);
    if (status == AUTOTUNE_OK)
        status = kernel_open(&peer, on, problem, DEFAULT_VARIANT);
    for (const kernel_variant *const *each = on->backend->variants; *each && !status; each++) {
        kernel subject;
        if (kernel_open(&subject, on, problem, (*each)->name) == AUTOTUNE_OK)
            status = race(&peer, &subject, operands.device);
        kernel_close(&subject);
    }
    kernel_close(&peer);
    operands_free(&operands);
    return status;
}

int main(int argc, char **argv) {
    autotune_type type = argc > 1 && strcmp(argv[1], "bf16") == 0 ? AUTOTUNE_BF16 : AUTOTUNE_F32;
    const unsigned forward = WITH_B_TRANSPOSED | WITH_BIAS | WITH_RELU;
    const kernel_problem problems[] = {
        {KERNEL_MATMUL, type, type, 128, 1024, 784, forward},
        {KERNEL_MATMUL, type, type, 128, 1024, 1024, forward},
        {KERNEL_MATMUL, type, type, 128, 1024, 1024, 0},
        {KERNEL_MATMUL, type, AUTOTUNE_F32, 1024, 1024, 128, WITH_A_TRANSPOSED},
        {KERNEL_MATMUL, type, AUTOTUNE_F32, 1024, 784, 128, WITH_A_TRANSPOSED},
    };
    engine on;
    autotune_status status = engine_open(&on, "cpu", 0);
    for (size_t i = 0; i < COUNT_OF(problems) && status == AUTOTUNE_OK; i++)
        status = race_all(&on, &problems[i]);
    if (status != AUTOTUNE_OK)
        fprintf(stderr, "%s\n", autotune_last_error());
    engine_close(&on);
    return status != AUTOTUNE_OK;
}
