/* tuned_gemm.c - a linear layer's three products through the tuned GEMM, on the CPU.
 *
 *     AUTOTUNE_MODE=record tuned_gemm           notes the shapes, and tunes nothing
 *     autotune gemm ~/.cache/autotune/cache.db  tunes them
 *     AUTOTUNE_MODE=cache-only tuned_gemm       finds all three in the cache */
#include <autotune/gemm.h>
#include <stdio.h>

enum { ROWS = 64, IN = 96, OUT = 48 };

static float x[ROWS * IN], weight[OUT * IN], bias[OUT], y[ROWS * OUT];
static float dx[ROWS * IN], dweight[OUT * IN];

static autotune_status forward_and_back(autotune_gemm_handle *gemm) {
    const autotune_gemm_shape base = {.size = sizeof base, .type = AUTOTUNE_F32, .row_major = 1};
    autotune_gemm_shape forward = base;
    autotune_gemm_shape to_input = base;
    autotune_gemm_shape to_weight = base;
    forward.m = ROWS, forward.n = OUT, forward.k = IN, forward.transpose_b = 1;
    to_input.m = ROWS, to_input.n = IN, to_input.k = OUT;
    to_weight.m = OUT, to_weight.n = IN, to_weight.k = ROWS, to_weight.transpose_a = 1;

    autotune_status status = autotune_gemm(gemm, &forward, 1, x, weight, 0, y, bias);
    if (status == AUTOTUNE_OK) /* the loss is half the sum of y's squares, so its gradient is y */
        status = autotune_gemm(gemm, &to_input, 1, y, weight, 0, dx, NULL);
    if (status == AUTOTUNE_OK) /* beta is 1: gradients add up over micro-batches */
        status = autotune_gemm(gemm, &to_weight, 1, y, x, 1, dweight, NULL);
    return status;
}

int main(void) {
    for (int i = 0; i < ROWS * IN; i++)
        x[i] = (float)(i % 7 - 3);
    for (int i = 0; i < OUT * IN; i++)
        weight[i] = (float)(i % 5 - 2) / IN;

    autotune_gemm_options options = {.size = sizeof options, .device = "cpu"};
    autotune_gemm_handle *gemm = NULL;
    autotune_status status = autotune_gemm_open(&options, &gemm);
    for (int micro_batch = 0; micro_batch < 4 && status == AUTOTUNE_OK; micro_batch++)
        status = forward_and_back(gemm);
    const char *results = status == AUTOTUNE_OK ? autotune_gemm_json(gemm) : NULL;
    if (results)
        puts(results);
    else
        fprintf(stderr, "%s\n", autotune_last_error());
    autotune_gemm_close(gemm);
    return results ? 0 : 1;
}
