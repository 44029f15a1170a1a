/* quick_optimize.c - a model and no kernels: describe it, and get a tuned trainer.
 *
 * A small residual network learns which of three spirals a point lies on. */
#include <autotune/model.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 256, CLASSES = 3, WIDTH = 64, STEPS = 400 };

static autotune_model *describe(void) {
    autotune_model *model = autotune_model_new("spirals");
    autotune_tensor x = autotune_model_input(model, 1, (size_t[]){2});
    x = autotune_model_relu(model, autotune_model_dense(model, "stem", x, WIDTH));
    autotune_tensor branch = autotune_model_dense(model, "up", x, (size_t)4 * WIDTH);
    branch = autotune_model_dense(model, "down", autotune_model_gelu(model, branch), WIDTH);
    x = autotune_model_relu(model, autotune_model_add(model, x, branch));
    autotune_model_cross_entropy(model, autotune_model_dense(model, "head", x, CLASSES));
    return model;
}

static autotune_batch next_batch(void) {
    static float points[BATCH][2];
    static int32_t labels[BATCH];
    static uint64_t rng = 1;
    for (int i = 0; i < BATCH; i++) {
        rng = rng * 6364136223846793005U + 1442695040888963407U;
        float radius = 0.2F + (float)(rng >> 40) * 0x1p-23F;
        labels[i] = i % CLASSES;
        points[i][0] = radius * cosf(3 * radius + 2.094F * (float)labels[i]);
        points[i][1] = radius * sinf(3 * radius + 2.094F * (float)labels[i]);
    }
    return (autotune_batch){sizeof(autotune_batch), BATCH, points, labels};
}

static autotune_status train(autotune_trainer *trainer) {
    autotune_status status = AUTOTUNE_OK;
    for (int step = 0; step < STEPS && status == AUTOTUNE_OK; step++) {
        autotune_batch batch = next_batch();
        status = autotune_trainer_set_learning_rate(trainer, 0.005 * (STEPS - step) / STEPS);
        if (status == AUTOTUNE_OK)
            status = autotune_trainer_step(trainer, &batch, NULL);
    }
    autotune_batch test = next_batch();
    double loss = 0;
    double accuracy = 0;
    if (status == AUTOTUNE_OK)
        status = autotune_trainer_evaluate(trainer, &test, &loss, &accuracy);
    if (status == AUTOTUNE_OK)
        fprintf(stderr, "test loss %.4f, accuracy %.1f%%\n", loss, 100 * accuracy);
    return status;
}

int main(void) {
    autotune_model *model = describe();
    autotune_optimizer adamw = {.size = sizeof adamw, .weight_decay = 0.01, .clip_norm = 1};
    autotune_batch sample = next_batch();
    autotune_trainer *trainer = NULL;
    autotune_status status = autotune_quick_optimize(model, &adamw, &sample, NULL, &trainer);
    autotune_model_free(model);
    if (status == AUTOTUNE_OK) {
        puts(autotune_result_json(autotune_trainer_result(trainer)));
        status = train(trainer);
    }
    if (status != AUTOTUNE_OK)
        fprintf(stderr, "%s\n", autotune_last_error());
    autotune_trainer_free(trainer);
    return status == AUTOTUNE_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
