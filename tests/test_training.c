/* The compiled step: gradients, optimizers, passes, batches of other sizes. */
#include "base/array.h"
#include "tests/support/sandbox.h"
#include "tests/support/tangle.h"

#include <math.h>
#include <string.h>

TestSuite(training, SANDBOXED);

/* Relative L2 distance of one gradient from central differences of the hand-written loss. */
static double gradient_error(tangle_weights *weights, const tangle_weights *gradients, size_t p,
                             const autotune_batch *batch) {
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < weights->counts[p]; i++) {
        double centre = weights->of[p][i];
        weights->of[p][i] = centre + 1e-6;
        double above = tangle_loss(weights, batch);
        weights->of[p][i] = centre - 1e-6;
        double slope = (above - tangle_loss(weights, batch)) / 2e-6;
        weights->of[p][i] = centre;
        error = hypot(error, gradients->of[p][i] - slope);
        norm = hypot(norm, slope);
    }
    return error / norm;
}

Test(training, gradients_match_finite_differences_in_every_mode_and_for_a_short_batch) {
    for (int form = 0; form < 12; form++) {
        bool bf16 = form & 1;
        recipe how = {bf16 ? BF16 : FP32, (compile_mode)(form / 4), FORM_FUSED};
        autotune_batch batch = tangle_batch(form & 2 ? 4 : TANGLE_BATCH, 1);
        autotune_trainer *trainer = tangle_trainer(NULL, how);
        tangle_weights weights;
        tangle_weights gradients;
        double loss = 0;
        tangle_read(trainer, HOME_WEIGHTS, &weights);
        EXPECT_OK(autotune_trainer_step(trainer, &batch, &loss));
        tangle_read(trainer, HOME_GRADIENTS, &gradients);
        cr_expect_float_eq(loss, tangle_loss(&weights, &batch), bf16 ? 1e-2 : 1e-6);
        for (size_t p = 0; p < TANGLE_PARAMETERS; p++) {
            double error = gradient_error(&weights, &gradients, p, &batch);
            cr_expect_lt(error, bf16 ? 0.1 : 1e-5, "form %d, parameter %zu: %g", form, p, error);
        }
        autotune_trainer_free(trainer);
    }
}

typedef struct textbook {
    autotune_optimizer settings;
    tangle_weights weights, first, second;
} textbook;

static double textbook_direction(textbook *b, size_t p, size_t i, double gradient, int step) {
    double *m = &b->first.of[p][i];
    double *v = &b->second.of[p][i];
    if (b->settings.kind == AUTOTUNE_SGD)
        return *m = b->settings.momentum * *m + gradient;
    *m = 0.9 * *m + 0.1 * gradient;
    *v = 0.999 * *v + 0.001 * gradient * gradient;
    return *m / (1 - pow(0.9, step)) / (sqrt(*v / (1 - pow(0.999, step))) + 1e-8);
}

static void textbook_step(textbook *b, const tangle_weights *gradients, double rate, int step) {
    const autotune_optimizer *o = &b->settings;
    double norm = 0;
    for (size_t p = 0; p < TANGLE_PARAMETERS; p++)
        for (size_t i = 0; i < gradients->counts[p]; i++)
            norm = hypot(norm, gradients->of[p][i]);
    double scale = o->clip_norm > 0 ? fmin(1, o->clip_norm / (norm + 1e-6)) : 1;
    for (size_t p = 0; p < TANGLE_PARAMETERS; p++) {
        for (size_t i = 0; i < gradients->counts[p]; i++) {
            double *w = &b->weights.of[p][i];
            double decay = o->weight_decay * *w;
            bool decoupled = o->kind == AUTOTUNE_ADAMW;
            double gradient = gradients->of[p][i] * scale + (decoupled ? 0 : decay);
            *w -= rate * (textbook_direction(b, p, i, gradient, step) + (decoupled ? decay : 0));
        }
    }
}

static double largest_gap(const tangle_weights *a, const tangle_weights *b) {
    double gap = 0;
    for (size_t p = 0; p < TANGLE_PARAMETERS; p++)
        for (size_t i = 0; i < a->counts[p]; i++)
            gap = fmax(gap, isnan(a->of[p][i]) ? INFINITY : fabs(a->of[p][i] - b->of[p][i]));
    return gap;
}

static void expect_textbook_training(const autotune_optimizer *settings, recipe how) {
    autotune_trainer *trainer = tangle_trainer(settings, how);
    textbook *book = keep_memory(calloc(1, sizeof *book));
    tangle_weights actual;
    book->settings = *settings;
    tangle_read(trainer, HOME_WEIGHTS, &book->weights);
    for (int step = 1; step <= 5; step++) {
        autotune_batch batch = tangle_batch(step == 3 ? 2 : TANGLE_BATCH, (uint64_t)step);
        double loss = 0;
        EXPECT_OK(autotune_trainer_set_learning_rate(trainer, 0.05 / step));
        EXPECT_OK(autotune_trainer_step(trainer, &batch, &loss));
        /* In bf16 this also shows that the cast copy of the weights keeps up. */
        cr_expect_float_eq(loss, tangle_loss(&book->weights, &batch), 0.01 * loss);
        tangle_read(trainer, HOME_GRADIENTS, &actual);
        textbook_step(book, &actual, 0.05 / step, step);
    }
    tangle_read(trainer, HOME_WEIGHTS, &actual);
    cr_expect_lt(largest_gap(&actual, &book->weights), 5e-6, "kind %d, form %d: %g", settings->kind,
                 how.form, largest_gap(&actual, &book->weights));
    autotune_trainer_free(trainer);
}

Test(training, each_optimizer_follows_the_textbook_in_each_form) {
    const size_t size = sizeof(autotune_optimizer);
    const autotune_optimizer optimizers[] = {
        {size, AUTOTUNE_SGD},
        {size, AUTOTUNE_SGD, .momentum = 0.8, .weight_decay = 0.1, .clip_norm = 0.3},
        {size, AUTOTUNE_ADAM, .weight_decay = 0.1, .clip_norm = 1000},
        {size, AUTOTUNE_ADAMW},
        {size, AUTOTUNE_ADAMW, .weight_decay = 0.1, .clip_norm = 0.3}};
    for (size_t i = 0; i < COUNT_OF(optimizers); i++) {
        for (optimizer_form form = FORM_PER_TENSOR; form <= FORM_FUSED; form++) {
            expect_textbook_training(&optimizers[i], (recipe){FP32, COMPILE_EAGER, form});
            expect_textbook_training(&optimizers[i], (recipe){BF16, COMPILE_REDUCE_OVERHEAD, form});
        }
    }
}

static size_t count_ops(const program *code, kernel_op op, unsigned flags) {
    size_t count = 0;
    for (size_t n = 0; n < code->instruction_count; n++)
        count += code->instructions[n].problem.op == op &&
                 (code->instructions[n].problem.flags & flags) == flags;
    return count;
}

Test(training, each_knob_value_compiles_to_other_code) {
    const autotune_optimizer adamw = {sizeof adamw, .weight_decay = 0.1};
    autotune_trainer *trainers[] = {
        tangle_trainer(&adamw, (recipe){FP32, COMPILE_EAGER, FORM_PER_TENSOR}),
        tangle_trainer(&adamw, (recipe){FP32, COMPILE_DEFAULT, FORM_FOREACH}),
        tangle_trainer(&adamw, (recipe){BF16, COMPILE_REDUCE_OVERHEAD, FORM_FUSED})};
    const program *eager = &trainers[0]->steps[0].executor.code;
    const program *fused = &trainers[1]->steps[0].executor.code;
    const program *planned = &trainers[2]->steps[0].executor.code;
    cr_expect(count_ops(eager, KERNEL_RELU, 0) == 3 && count_ops(fused, KERNEL_RELU, 0) == 1);
    cr_expect_eq(count_ops(fused, KERNEL_MATMUL, WITH_RELU), 1);
    cr_expect_eq(count_ops(fused, KERNEL_ADD, WITH_RELU), 1);
    cr_expect_eq(count_ops(fused, KERNEL_GELU_BACKWARD, WITH_COLUMN_SUM), 1);
    cr_expect_eq(count_ops(fused, KERNEL_CROSS_ENTROPY, WITH_GRADIENT), 1);
    cr_expect_eq(count_ops(eager, KERNEL_UPDATE, 0), TANGLE_PARAMETERS);
    cr_expect_eq(count_ops(fused, KERNEL_UPDATE, 0), 4);
    cr_expect(count_ops(planned, KERNEL_UPDATE, 0) == 1 &&
              count_ops(planned, KERNEL_UPDATE, WITH_CAST) == 1);
    size_t unplanned_size = 0;
    for (size_t i = 0; i < planned->slot_count; i++)
        unplanned_size += planned->slots[i].size;
    cr_expect_lt(planned->arena_size, unplanned_size * 3 / 4);
    for (size_t i = 0; i < COUNT_OF(trainers); i++)
        autotune_trainer_free(trainers[i]);
}

Test(training, evaluation_takes_any_size_and_changes_nothing) {
    enum { COUNT = 2 * TANGLE_BATCH + 3, ROWS = COUNT * TANGLE_ROWS };
    autotune_trainer *trainer =
        tangle_trainer(NULL, (recipe){FP32, COMPILE_REDUCE_OVERHEAD, FORM_FUSED});
    autotune_batch batch = tangle_batch(COUNT, 3);
    autotune_batch unlabelled = {sizeof batch, COUNT, batch.inputs, NULL};
    tangle_weights before;
    tangle_weights after;
    double loss = 0;
    double accuracy = 0;
    float logits[ROWS][TANGLE_CLASSES];
    tangle_read(trainer, HOME_WEIGHTS, &before);
    EXPECT_OK(autotune_trainer_evaluate(trainer, &batch, &loss, &accuracy));
    EXPECT_OK(autotune_trainer_predict(trainer, &unlabelled, &logits[0][0]));
    tangle_read(trainer, HOME_WEIGHTS, &after);
    cr_expect_eq(largest_gap(&before, &after), 0);
    cr_expect_float_eq(loss, tangle_loss(&before, &batch), 1e-6);

    double loss_of_logits = 0;
    int correct = 0;
    for (size_t row = 0; row < ROWS; row++) {
        double sum = 0;
        bool best = true;
        for (size_t j = 0; j < TANGLE_CLASSES; j++) {
            sum += exp((double)logits[row][j] - logits[row][batch.labels[row]]);
            best &= logits[row][j] <= logits[row][batch.labels[row]];
        }
        loss_of_logits += log(sum) / ROWS;
        correct += best;
    }
    cr_expect_float_eq(loss, loss_of_logits, 1e-6);
    cr_expect_float_eq(accuracy, (double)correct / ROWS, 1e-12);
    autotune_trainer_free(trainer);
}

Test(training, written_weights_reach_the_cast_copy) {
    autotune_trainer *trainer = tangle_trainer(NULL, (recipe){BF16, COMPILE_DEFAULT, FORM_FUSED});
    autotune_batch batch = tangle_batch(2, 3);
    const float zeros[TANGLE_CLASSES * TANGLE_WIDTH] = {0};
    float bias[TANGLE_CLASSES] = {1};
    double loss = 0;
    EXPECT_OK(autotune_trainer_write(trainer, "head.weight", zeros, COUNT_OF(zeros)));
    EXPECT_OK(autotune_trainer_write(trainer, "head.bias", zeros, TANGLE_CLASSES));
    EXPECT_OK(autotune_trainer_read(trainer, "head.bias", bias, TANGLE_CLASSES));
    EXPECT_OK(autotune_trainer_evaluate(trainer, &batch, &loss, NULL));
    cr_expect_float_eq(loss, log(TANGLE_CLASSES), 1e-6);
    cr_expect_eq(bias[0], 0);
    EXPECT_INVALID(autotune_trainer_read(trainer, "head.bias", bias, 3), "has 4 elements, not 3");
    EXPECT_INVALID(autotune_trainer_read(trainer, "tail", bias, 4), "no parameter 'tail'");
    autotune_trainer_free(trainer);
}

Test(training, a_bad_batch_is_refused) {
    autotune_trainer *trainer = tangle_trainer(NULL, (recipe){FP32});
    autotune_batch batch = tangle_batch(TANGLE_BATCH + 1, 1);
    EXPECT_INVALID(autotune_trainer_step(trainer, &batch, NULL), "has 8 samples, but the trainer");
    batch.count = 3;
    ((int32_t *)batch.labels)[7] = TANGLE_CLASSES;
    EXPECT_INVALID(autotune_trainer_step(trainer, &batch, NULL),
                   "sample 2 of the batch has label 4");
    batch.labels = NULL;
    EXPECT_INVALID(autotune_trainer_evaluate(trainer, &batch, NULL, NULL), "no labels");
    EXPECT_INVALID(autotune_trainer_step(trainer, NULL, NULL), "no samples");
    EXPECT_INVALID(autotune_trainer_set_learning_rate(trainer, NAN), "the learning rate");
    autotune_trainer_free(trainer);
}
