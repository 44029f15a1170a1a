/* trainer.c - the smallest trainer that adopts autotune_search(): it fits lines. */
#include <autotune.h>

#include <stdio.h>

enum { SAMPLES = 4096, LINES = 16 };

typedef struct trainer {
    float slopes[LINES], gradients[LINES];
    int block;
} trainer;

static int apply(void *user, const autotune_config *config) {
    trainer *t = user;
    t->block = (int)autotune_config_int(config, "block");
    return 0;
}

static int step(void *user) {
    trainer *t = user;
    for (int line = 0; line < LINES; line++) {
        double sum = 0;
        for (int first = 0; first < SAMPLES; first += t->block)
            for (int i = first; i < first + t->block; i++) {
                double x = (double)i / SAMPLES;
                sum += (t->slopes[line] - (double)(line + 1)) * x * x;
            }
        t->gradients[line] = (float)(sum / SAMPLES);
        t->slopes[line] -= 0.01F * t->gradients[line];
    }
    return 0;
}

static void buffers(void *user, autotune_buffers *list) {
    trainer *t = user;
    autotune_buffers_add(list, "slopes", t->slopes, LINES, AUTOTUNE_F32, AUTOTUNE_STATE);
    autotune_buffers_add(list, "gradients", t->gradients, LINES, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
}

int main(void) {
    static trainer t;
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "block", "1,256");
    autotune_workload work = {.size = sizeof work,
                              .signature = "installed trainer",
                              .space = space,
                              .user = &t,
                              .apply = apply,
                              .step = step,
                              .buffers = buffers};
    autotune_result *result = NULL;
    autotune_status status = autotune_search(&work, NULL, &result);
    if (status == AUTOTUNE_OK)
        puts(autotune_result_json(result));
    else
        fprintf(stderr, "%s\n", autotune_last_error());
    autotune_result_free(result);
    autotune_space_free(space);
    return status == AUTOTUNE_OK ? 0 : 1;
}
