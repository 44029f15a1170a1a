/* step_counts.c - the ops, FLOP and bytes of a built-in model's step on a GPU, in bf16 with
 * channels last and a fused AdamW, under each compile mode. It needs no GPU.
 *
 * Usage: build/bench/step_counts MODEL BATCH */
#include "base/array.h"
#include "base/error.h"
#include "bench/support/traffic.h"
#include "cli/models.h"

#include <stdio.h>
#include <stdlib.h>

static autotune_status count_steps(const autotune_model *graph, size_t batch) {
    static const char *const modes[] = {"eager", "default", "reduce-overhead", "max-autotune"};
    const update_rule adamw = {.adaptive = true, .weight_decay = 0.01F};
    autotune_status status = AUTOTUNE_OK;
    for (size_t mode = 0; mode < COUNT_OF(modes) && status == AUTOTUNE_OK; mode++) {
        recipe how = {&precisions[PRECISION_BF16],
                      (compile_mode)mode,
                      FORM_FUSED,
                      LAYOUT_NHWC,
                      OPTIONAL_FLAGS,
                      1};
        program step;
        status = program_compile(&step, graph, &adamw, how, PURPOSE_TRAIN, batch);
        json_t *counts = status == AUTOTUNE_OK ? traffic_of_step(&step) : NULL;
        if (counts)
            printf("%-16s %4.0f ops %6.2f TFLOP %6.1f GB moved %5.1f GB of activations\n",
                   modes[mode], json_number_at(counts, "ops"),
                   1e-12 * json_number_at(counts, "flop"), 1e-9 * json_number_at(counts, "bytes"),
                   1e-9 * (double)step.arena_size);
        json_decref(counts);
        program_free(&step);
    }
    return status;
}

static autotune_status count_model(const char *name, size_t batch) {
    const builtin_model *builtin = NULL;
    autotune_model *sealed = NULL;
    TRY(builtin_find(name, &builtin));
    autotune_model *model = builtin_build(builtin);
    autotune_status status = graph_seal(model, &sealed);
    if (status == AUTOTUNE_OK)
        status = count_steps(sealed, batch);
    autotune_model_free(sealed);
    autotune_model_free(model);
    return status;
}

int main(int argc, char **argv) {
    long batch = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (batch < 1 || batch > 1 << 20) {
        fputs("usage: step_counts MODEL BATCH\n", stderr);
        return 2;
    }
    if (count_model(argv[1], (size_t)batch) == AUTOTUNE_OK)
        return 0;
    fprintf(stderr, "%s\n", autotune_last_error());
    return 1;
}
