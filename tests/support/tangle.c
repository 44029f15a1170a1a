#include "tests/support/tangle.h"

#include "base/random.h"
#include "tests/support/sandbox.h"

enum { STEM, STEM_BIAS, SHARED, SHARED_BIAS, HEAD, HEAD_BIAS };

autotune_model *tangle_model(void) {
    autotune_model *m = autotune_model_new("tangle");
    const size_t square[] = {TANGLE_WIDTH, TANGLE_WIDTH};
    autotune_tensor input = autotune_model_input(m, 2, (size_t[]){TANGLE_ROWS, TANGLE_IN});
    autotune_tensor a =
        autotune_model_dense(m, "stem", autotune_model_gelu(m, input), TANGLE_WIDTH);
    autotune_tensor w = autotune_model_parameter(m, "shared", 2, square, AUTOTUNE_INIT_NORMAL, 0.3);
    autotune_tensor bias =
        autotune_model_parameter(m, "bias", 1, square, AUTOTUNE_INIT_CONSTANT, 0.1);
    autotune_tensor b = autotune_model_relu(m, a); /* must not fuse: `a` is used again */
    autotune_tensor c = autotune_model_gelu(m, autotune_model_linear(m, b, w, bias));
    autotune_tensor d = autotune_model_relu(m, autotune_model_linear(m, c, w, 0));
    autotune_model_relu(m, d); /* leads nowhere */
    autotune_tensor e = autotune_model_add(m, autotune_model_linear(m, d, w, bias), a);
    autotune_tensor f =
        autotune_model_relu(m, autotune_model_add(m, e, autotune_model_add(m, c, c)));
    autotune_model_cross_entropy(m, autotune_model_dense(m, "head", f, TANGLE_CLASSES));
    return m;
}

autotune_batch tangle_batch(size_t count, uint64_t seed) {
    float *inputs = keep_memory(calloc(count * TANGLE_ROWS, TANGLE_IN * sizeof *inputs));
    int32_t *labels = keep_memory(calloc(count * TANGLE_ROWS, sizeof *labels));
    random_stream random = {seed};
    for (size_t row = 0; row < count * TANGLE_ROWS; row++) {
        float *x = inputs + row * TANGLE_IN;
        for (size_t j = 0; j < TANGLE_IN; j++)
            x[j] = (float)random_normal(&random);
        labels[row] = (x[0] > 0) + 2 * (x[1] > 0);
    }
    return (autotune_batch){sizeof(autotune_batch), count, inputs, labels};
}

autotune_trainer *trainer_on(const char *device_name, autotune_model *model,
                             const autotune_optimizer *optimizer, recipe how) {
    autotune_trainer *trainer = NULL;
    autotune_trainer_options options = {.device = device_name, .seed = 5};
    EXPECT_OK(trainer_create(model, optimizer, TANGLE_BATCH, &options, &trainer));
    EXPECT_OK(trainer_configure(trainer, how, NULL));
    autotune_model_free(model);
    return trainer;
}

autotune_trainer *tangle_trainer(const autotune_optimizer *optimizer, recipe how) {
    return trainer_on("cpu", tangle_model(), optimizer, how);
}

void tangle_read(autotune_trainer *trainer, home where, tangle_weights *weights) {
    for (size_t p = 0; p < TANGLE_PARAMETERS; p++) {
        const char *name = autotune_trainer_parameter(trainer, p, &weights->counts[p]);
        const float *values = (const float *)trainer->homes[where] +
                              graph_find_parameter(trainer->graph, name)->offset;
        float copy[TANGLE_LARGEST];
        EXPECT_OK(engine_read(&trainer->engine, copy, values, weights->counts[p] * sizeof *copy));
        for (size_t i = 0; i < weights->counts[p]; i++)
            weights->of[p][i] = copy[i];
    }
}

static double gelu(double x) {
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * pow(x, 3))));
}

static double unit(const double *weight, size_t row, const double *x, size_t width) {
    double sum = 0;
    for (size_t k = 0; k < width; k++)
        sum += weight[row * width + k] * x[k];
    return sum;
}

static double row_loss(const tangle_weights *w, const float *input, size_t label) {
    enum { W = TANGLE_WIDTH };
    double x[TANGLE_IN];
    double a[W];
    double b[W];
    double c[W];
    double d[W];
    double f[W];
    for (size_t j = 0; j < TANGLE_IN; j++)
        x[j] = gelu(input[j]);
    for (size_t j = 0; j < W; j++) {
        a[j] = unit(w->of[STEM], j, x, TANGLE_IN) + w->of[STEM_BIAS][j];
        b[j] = fmax(a[j], 0);
    }
    for (size_t j = 0; j < W; j++)
        c[j] = gelu(unit(w->of[SHARED], j, b, W) + w->of[SHARED_BIAS][j]);
    for (size_t j = 0; j < W; j++)
        d[j] = fmax(unit(w->of[SHARED], j, c, W), 0);
    for (size_t j = 0; j < W; j++)
        f[j] = fmax(unit(w->of[SHARED], j, d, W) + w->of[SHARED_BIAS][j] + a[j] + 2 * c[j], 0);
    double sum = 0;
    for (size_t j = 0; j < TANGLE_CLASSES; j++)
        sum += exp(unit(w->of[HEAD], j, f, W) + w->of[HEAD_BIAS][j]);
    return log(sum) - unit(w->of[HEAD], label, f, W) - w->of[HEAD_BIAS][label];
}

double tangle_loss(const tangle_weights *weights, const autotune_batch *batch) {
    size_t rows = batch->count * TANGLE_ROWS;
    double sum = 0;
    for (size_t row = 0; row < rows; row++)
        sum += row_loss(weights, (const float *)batch->inputs + row * TANGLE_IN,
                        (size_t)batch->labels[row]);
    return sum / (double)rows;
}
