/* A batch norm's gradient that is folded into its product's is the same gradient. */
#include "tests/support/cuda/gpu_box.h"
#include "tests/support/small_nets.h"

TestSuite(gpu_folded_norms, ON_GPU);

enum { NARROW = 16, WIDE = 64 };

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

/* In NCHW the two norms take one gradient, as 64 channels and as 4. */
static autotune_model *unlike_norms(void) {
    autotune_model *m = autotune_model_new("unlike norms");
    autotune_tensor x = autotune_model_input(m, 3, (size_t[]){3, 11, 12});
    x = autotune_model_average_pool(m, x, 5, 2, 0);
    autotune_tensor flat = autotune_model_dense(m, "a", autotune_model_flatten(m, x), NARROW);
    autotune_tensor weight =
        autotune_model_parameter(m, "b", 2, (size_t[]){WIDE, NARROW}, AUTOTUNE_INIT_NORMAL, 0.3);
    flat = autotune_model_relu(m, flat);
    flat = autotune_model_batch_norm(m, "b_norm", autotune_model_linear(m, flat, weight, 0), 0, 0);
    x = autotune_model_flatten(m, normed(m, "c", x, 3, 4));
    x = autotune_model_relu(m, autotune_model_add(m, flat, x));
    autotune_model_cross_entropy(m, autotune_model_dense(m, "head", x, 5));
    return m;
}

typedef struct job {
    autotune_model *(*model)(void);
    size_t batch, micro_batch;
    image_layout layout;
    bool recomputes;
    size_t folded_ops; /* one for each norm, and another if it has a ReLU */
} job;

/* `kernels` is to outlive the trainer. */
static autotune_trainer *stepped(job of, backend *kernels, unsigned without) {
    const autotune_trainer_options options = {sizeof options, "cuda", .seed = 1,
                                              .micro_batch = of.micro_batch};
    recipe how = {BF16, COMPILE_MAX_AUTOTUNE, FORM_FUSED, of.layout, .recomputes = of.recomputes};
    autotune_model *model = of.model();
    autotune_trainer *trainer = NULL;
    EXPECT_OK(trainer_create(model, &(autotune_optimizer){sizeof(autotune_optimizer)}, of.batch,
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
    autotune_batch batch = small_batch(SMALL_RESNET, of.batch, 1);
    EXPECT_OK(autotune_trainer_step(trainer, &batch, NULL));
    return trainer;
}

/* Both make the same forward pass, so only the backward pass's roundings part them. */
static void expect_the_same_gradients(job of) {
    backend kernels[2];
    autotune_trainer *plain = stepped(of, &kernels[0], WITH_FOLDED);
    autotune_trainer *folded = stepped(of, &kernels[1], 0);
    cr_expect_eq(count_ops_with(plain, WITH_FOLDED), 0);
    cr_expect_eq(count_ops_with(folded, WITH_FOLDED), of.folded_ops);
    double distance = small_distance(plain, folded, HOME_GRADIENTS);
    cr_expect_lt(distance, 0.03, "%g", distance);
    autotune_trainer_free(plain);
    autotune_trainer_free(folded);
}

Test(gpu_folded_norms, small_gradients_agree) {
    expect_the_same_gradients((job){bottlenecks, 8, 0, LAYOUT_NHWC, false, 8});
}

Test(gpu_folded_norms, gradients_agree_when_recomputed_or_accumulated) {
    expect_the_same_gradients((job){bottlenecks, 8, 0, LAYOUT_NHWC, true, 8});
    expect_the_same_gradients((job){bottlenecks, 8, 4, LAYOUT_NHWC, false, 8});
}

Test(gpu_folded_norms, sums_are_not_taken_from_a_norm_of_other_channels) {
    expect_the_same_gradients((job){unlike_norms, 512, 0, LAYOUT_NCHW, false, 1});
}
