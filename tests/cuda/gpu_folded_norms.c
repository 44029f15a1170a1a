/* A batch norm's gradient that is folded into its product's is the same gradient. */
#include "tests/support/cuda/gpu_box.h"
#include "tests/support/small_nets.h"

TestSuite(gpu_folded_norms, ON_GPU);

enum { BATCH = 8, NARROW = 16, WIDE = 64, FOLDS = 5 };

static autotune_tensor normed(autotune_model *model, const char *name, autotune_tensor x, size_t in,
                              size_t out) {
    char norm[32];
    snprintf(norm, sizeof norm, "%s_norm", name);
    autotune_tensor weight = autotune_model_parameter(model, name, 4, (size_t[]){out, in, 1, 1},
                                                      AUTOTUNE_INIT_NORMAL, 0.3);
    x = autotune_model_convolution(model, x, weight, 0, 1, 0);
    return autotune_model_batch_norm(model, norm, x, 0, 0);
}

static autotune_tensor narrowed(autotune_model *model, const char *name, autotune_tensor x) {
    return autotune_model_relu(model, normed(model, name, x, WIDE, NARROW));
}

/* Widened: on both sides of a sum, beside a shortcut, before a ReLU alone, and before none. */
static autotune_model *bottlenecks(void) {
    autotune_model *m = autotune_model_new("bottlenecks");
    autotune_tensor x = autotune_model_input(m, 3, (size_t[]){3, 11, 12});
    x = autotune_model_relu(m, normed(m, "stem", x, 3, NARROW));
    autotune_tensor body = autotune_model_relu(m, normed(m, "a", x, NARROW, NARROW));
    body = normed(m, "b", body, NARROW, WIDE);
    x = autotune_model_relu(m, autotune_model_add(m, body, normed(m, "skip", x, NARROW, WIDE)));
    body = normed(m, "d", narrowed(m, "c", x), NARROW, WIDE);
    x = autotune_model_relu(m, autotune_model_add(m, body, x));
    x = autotune_model_relu(m, normed(m, "f", narrowed(m, "e", x), NARROW, WIDE));
    x = autotune_model_gelu(m, normed(m, "h", narrowed(m, "g", x), NARROW, WIDE));
    x = autotune_model_flatten(m, autotune_model_average_pool(m, x, 4, 4, 0));
    autotune_model_cross_entropy(m, autotune_model_dense(m, "head", x, 5));
    return m;
}

/* `kernels` is to outlive the trainer. */
static autotune_trainer *stepped(recipe how, size_t micro_batch, backend *kernels,
                                 unsigned without) {
    const autotune_trainer_options options = {sizeof options, "cuda", .seed = 1,
                                              .micro_batch = micro_batch};
    autotune_model *model = bottlenecks();
    autotune_trainer *trainer = NULL;
    EXPECT_OK(trainer_create(model, &(autotune_optimizer){sizeof(autotune_optimizer)}, BATCH,
                             &options, &trainer));
    autotune_model_free(model);
    if (trainer->engine.backend->refuses_precision(&trainer->engine, how.precision->name)) {
        autotune_trainer_free(trainer);
        cr_skip_test("this GPU is too old for it");
    }
    *kernels = *trainer->engine.backend;
    kernels->optional_flags &= ~without;
    trainer->engine.backend = kernels;
    EXPECT_OK(trainer_configure(trainer, how, NULL));
    autotune_batch batch = small_batch(SMALL_RESNET, BATCH, 1);
    EXPECT_OK(autotune_trainer_step(trainer, &batch, NULL));
    return trainer;
}

/* Both make the same forward pass, so only the backward pass's roundings part them. */
static void expect_the_same_gradients(bool recomputes, size_t micro_batch) {
    recipe how = {BF16, COMPILE_MAX_AUTOTUNE, FORM_FUSED, LAYOUT_NHWC, .recomputes = recomputes};
    backend kernels[2];
    autotune_trainer *plain = stepped(how, micro_batch, &kernels[0], WITH_FOLDED);
    autotune_trainer *folded = stepped(how, micro_batch, &kernels[1], 0);
    cr_expect_eq(count_ops_with(plain, WITH_FOLDED), 0);
    cr_expect_eq(count_ops_with(folded, WITH_FOLDED), FOLDS + 3); /* and the ReLUs' gradients */
    double distance = small_distance(plain, folded, HOME_GRADIENTS);
    cr_expect_lt(distance, 0.03, "%g", distance);
    autotune_trainer_free(plain);
    autotune_trainer_free(folded);
}

Test(gpu_folded_norms, small_gradients_agree) {
    expect_the_same_gradients(false, 0);
}

Test(gpu_folded_norms, gradients_agree_when_recomputed_or_accumulated) {
    expect_the_same_gradients(true, 0);
    expect_the_same_gradients(false, BATCH / 2);
}
