/* train.c - autotune train */
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/workbench.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "profiler/statistics.h"

enum { OWN_EPOCHS, OWN_STEPS };

enum { RANDOM_STEPS = 100, MOST_TIMES = 1 << 16 };

typedef struct outcome {
    size_t steps;
    double step_ms, loss, test_accuracy;
    char weights_hash[HASH_TEXT_SIZE];
} outcome;

static size_t step_count(const workbench *bench) {
    const arguments *given = bench->given;
    size_t images = bench->batches.data.train.count;
    if (given->own[OWN_STEPS].text)
        return (size_t)given->own[OWN_STEPS].count;
    size_t epochs = given->own[OWN_EPOCHS].text ? (size_t)given->own[OWN_EPOCHS].count : 1;
    return images ? epochs * divide_up(images, bench->batches.size) : RANDOM_STEPS;
}

/* `times` keeps the latest steps' times. */
static autotune_status take_steps(workbench *bench, outcome *result, double *times) {
    for (size_t step = 0; step < result->steps; step++) {
        autotune_batch batch = batches_next(&bench->batches);
        double began = clock_seconds();
        TRY(autotune_trainer_step(bench->trainer, &batch, &result->loss));
        times[step % MOST_TIMES] = 1e3 * (clock_seconds() - began);
        if (!isfinite(result->loss))
            return FAIL(AUTOTUNE_ERROR_WORKLOAD, "the loss is not finite at step %zu", step + 1);
        progress_show("training: step %zu of %zu, loss %.3f", step + 1, result->steps,
                      result->loss);
    }
    progress_clear();
    result->step_ms = statistics_median(times, size_min(result->steps, MOST_TIMES));
    return AUTOTUNE_OK;
}

static autotune_status test(workbench *bench, double *accuracy) {
    size_t total = bench->batches.data.test.count;
    double correct = 0;
    for (size_t first = 0; first < total; first += bench->batches.size) {
        autotune_batch batch = batches_test(&bench->batches, first);
        TRY(autotune_trainer_evaluate(bench->trainer, &batch, NULL, accuracy));
        correct += round(*accuracy * (double)batch.count);
    }
    *accuracy = total ? correct / (double)total : NAN;
    return AUTOTUNE_OK;
}

static autotune_status hash_weights(autotune_trainer *trainer, char text[HASH_TEXT_SIZE]) {
    hash sum = {0};
    size_t count = 0;
    const char *name = NULL;
    for (size_t i = 0; (name = autotune_trainer_parameter(trainer, i, &count)); i++) {
        float *values = calloc(count, sizeof *values);
        autotune_status status = values ? autotune_trainer_read(trainer, name, values, count)
                                        : OUT_OF_MEMORY("a copy of the weights");
        if (status == AUTOTUNE_OK)
            hash_bytes(&sum, values, count * sizeof *values);
        free(values);
        TRY(status);
    }
    hash_format(&sum, text);
    return AUTOTUNE_OK;
}

static autotune_status report(const workbench *bench, const outcome *result) {
    bool tested = !isnan(result->test_accuracy);
    if (!bench->given->flags[FLAG_JSON].text) {
        workbench_print_tuning(bench);
        print_field("trained", "%zu steps at %.4g ms, last loss %.4f", result->steps,
                    result->step_ms, result->loss);
        if (tested)
            print_field("accuracy", "%.2f%% of %zu test images", 100 * result->test_accuracy,
                        bench->batches.data.test.count);
        print_field("weights_hash", "%s", result->weights_hash);
        return AUTOTUNE_OK;
    }
    json_t *object = json_pack("{sO sI sf sf ss}", "tuning", bench->tuning, "steps",
                               (json_int_t)result->steps, "step_ms", result->step_ms, "loss",
                               result->loss, "weights_hash", result->weights_hash);
    if (tested)
        object = json_put(object, "test_accuracy", json_real(result->test_accuracy));
    autotune_status status = print_json(object);
    json_decref(object);
    return status;
}

static autotune_status train(workbench *bench) {
    outcome result = {.steps = step_count(bench)};
    double *times = calloc(MOST_TIMES, sizeof *times);
    autotune_status status =
        times ? take_steps(bench, &result, times) : OUT_OF_MEMORY("step times");
    free(times);
    TRY(status);
    TRY(test(bench, &result.test_accuracy));
    TRY(hash_weights(bench->trainer, result.weights_hash));
    return report(bench, &result);
}

static autotune_status validate(const arguments *given) {
    if (given->own[OWN_EPOCHS].text && given->own[OWN_STEPS].text)
        return INVALID("give --epochs or --steps, not both");
    if (given->own[OWN_EPOCHS].text && !given->flags[FLAG_DATA].text)
        return INVALID("--epochs needs --data; for random batches, give --steps");
    return workbench_validate(given);
}

static autotune_status run(const arguments *given) {
    return workbench_run(given, train);
}

const command train_command = {
    .name = "train",
    .operand = "MODEL",
    .summary = "tune, then train",
    .details =
        "Tunes a model's step or takes it from the cache, trains with AdamW, and scores the\n"
        "test images if there are any. MODEL is mlp.",
    .example = "train mlp --data /usr/share/datasets/fashion-mnist --epochs 2",
    .flags = TUNING_FLAGS | TAKES(DATA) | TAKES(NO_TUNE),
    .supervised = true,
    .validate = validate,
    .own = {[OWN_EPOCHS] = {"--epochs", "N", "passes over the data (default: 1)", COUNT, 1,
                            1000000},
            [OWN_STEPS] = {"--steps", "N", "updates instead (default without --data: 100)", COUNT,
                           1, INT32_MAX}},
    .run = run,
};
