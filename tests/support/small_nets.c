#include "tests/support/small_nets.h"

#include "base/random.h"
#include "tests/support/sandbox.h"

enum { HEIGHT = 11, WIDTH = 12, CLASSES = 5, LENGTH = 9, FEATURES = 32, VOCABULARY = 67 };

static autotune_tensor normal(autotune_model *model, const char *name, size_t rank,
                              const size_t *shape, double scale) {
    return autotune_model_parameter(model, name, rank, shape, AUTOTUNE_INIT_NORMAL, scale);
}

static autotune_tensor convolve(autotune_model *model, const char *name, autotune_tensor x,
                                size_t in, size_t out, size_t window, size_t stride) {
    autotune_tensor weight = normal(model, name, 4, (size_t[]){out, in, window, window}, 0.1);
    char norm[32];
    snprintf(norm, sizeof norm, "%s_norm", name);
    x = autotune_model_convolution(model, x, weight, 0, stride, window / 2);
    return autotune_model_batch_norm(model, norm, x, 0, 0);
}

static autotune_tensor resnet(autotune_model *model) {
    autotune_tensor x = autotune_model_input(model, 3, (size_t[]){3, HEIGHT, WIDTH});
    x = autotune_model_relu(model, convolve(model, "stem", x, 3, 16, 3, 1));
    x = autotune_model_max_pool(model, x, 3, 2, 1);
    autotune_tensor body = autotune_model_relu(model, convolve(model, "a", x, 16, 16, 3, 1));
    x = autotune_model_relu(model,
                            autotune_model_add(model, convolve(model, "b", body, 16, 16, 1, 1), x));
    body = convolve(model, "c", x, 16, 32, 3, 2);
    x = autotune_model_relu(
        model, autotune_model_add(model, body, convolve(model, "skip", x, 16, 32, 1, 2)));
    autotune_tensor whole =
        autotune_model_flatten(model, autotune_model_average_pool(model, x, 0, 0, 0));
    autotune_tensor weight = normal(model, "biased.weight", 4, (size_t[]){16, 32, 2, 1}, 0.1);
    x = autotune_model_convolution(model, x, weight,
                                   normal(model, "biased.bias", 1, (size_t[]){16}, 0.1), 1, 1);
    x = autotune_model_average_pool(model, autotune_model_gelu(model, x), 2, 2, 0);
    x = autotune_model_dense(model, "mix", autotune_model_flatten(model, x), 32);
    x = autotune_model_batch_norm(model, "flat_norm", autotune_model_add(model, x, whole), 0.1,
                                  0.5);
    return autotune_model_dense(model, "head", x, CLASSES);
}

static autotune_tensor gpt(autotune_model *model) {
    autotune_tensor table = normal(model, "tokens", 2, (size_t[]){VOCABULARY, FEATURES}, 0.3);
    autotune_tensor places = normal(model, "positions", 2, (size_t[]){LENGTH + 3, FEATURES}, 0.3);
    autotune_tensor x =
        autotune_model_embedding(model, autotune_model_tokens(model, LENGTH), table, places);
    for (int causal = 0; causal < 2; causal++) {
        autotune_tensor y = autotune_model_layer_norm(model, causal ? "norm1" : "norm0", x, 0);
        y = autotune_model_dense(model, causal ? "qkv1" : "qkv0", y, (size_t)3 * FEATURES);
        y = autotune_model_attention(model, y, 2, causal);
        x = autotune_model_add(model, x, autotune_model_dropout(model, y, causal ? 0.25 : 0));
    }
    return autotune_model_linear(model, autotune_model_layer_norm(model, "norm", x, 0), table, 0);
}

autotune_model *small_model(small_net which) {
    autotune_model *model = autotune_model_new(which == SMALL_GPT ? "small-gpt" : "small-resnet");
    autotune_model_cross_entropy(model, (which == SMALL_GPT ? gpt : resnet)(model));
    return model;
}

autotune_model *deep_model(void) {
    enum { BLOCKS = 16, CHANNELS = 64 };
    autotune_model *model = autotune_model_new("deep-resnet");
    autotune_tensor x = autotune_model_input(model, 3, (size_t[]){3, HEIGHT, WIDTH});
    x = autotune_model_relu(model, convolve(model, "stem", x, 3, CHANNELS, 3, 1));
    for (int block = 0; block < BLOCKS; block++) {
        autotune_tensor body = x;
        for (int layer = 0; layer < 3; layer++) {
            char name[16];
            snprintf(name, sizeof name, "%d.%d", block, layer);
            body = convolve(model, name, body, CHANNELS, CHANNELS, layer == 1 ? 3 : 1, 1);
            body =
                autotune_model_relu(model, layer < 2 ? body : autotune_model_add(model, body, x));
        }
        x = body;
    }
    x = autotune_model_flatten(model, autotune_model_average_pool(model, x, 0, 0, 0));
    autotune_model_cross_entropy(model, autotune_model_dense(model, "head", x, CLASSES));
    return model;
}

autotune_batch small_batch(small_net which, size_t count, uint64_t seed) {
    bool tokens = which == SMALL_GPT;
    size_t input_count = count * (tokens ? LENGTH : 3 * HEIGHT * WIDTH);
    size_t label_count = count * (tokens ? LENGTH : 1);
    void *inputs = keep_memory(calloc(input_count, sizeof(float)));
    int32_t *labels = keep_memory(calloc(label_count, sizeof *labels));
    random_stream random = {seed};
    for (size_t i = 0; i < input_count; i++) {
        if (tokens)
            ((int32_t *)inputs)[i] = (int32_t)random_below(&random, VOCABULARY);
        else
            ((float *)inputs)[i] = (float)random_normal(&random);
    }
    for (size_t i = 0; i < label_count; i++)
        labels[i] = (int32_t)random_below(&random, tokens ? VOCABULARY : CLASSES);
    return (autotune_batch){sizeof(autotune_batch), count, inputs, labels};
}

autotune_trainer *small_trainer(small_net which, size_t batch_size,
                                autotune_trainer_options options, recipe how) {
    autotune_model *model = small_model(which);
    autotune_optimizer adamw = {sizeof adamw, .weight_decay = 0.01};
    autotune_trainer *trainer = NULL;
    EXPECT_OK(trainer_create(model, &adamw, batch_size, &options, &trainer));
    EXPECT_OK(trainer_configure(trainer, how, NULL));
    autotune_model_free(model);
    return trainer;
}

static void measure(autotune_trainer *const pair[2], home where, const graph_node *node,
                    double *error, double *norm) {
    size_t count = node_own_elements(node);
    float *values = calloc(2 * count, sizeof *values);
    for (size_t i = 0; i < 2; i++)
        EXPECT_OK(trainer_read_tensor(pair[i], where, node, values + i * count));
    for (size_t i = 0; i < count; i++) {
        *error = hypot(*error, (double)values[i] - values[count + i]);
        *norm = hypot(*norm, values[i]);
    }
    free(values);
}

double small_distance(autotune_trainer *a, autotune_trainer *b, home where) {
    enum { MOST_TENSORS = 64 };
    double errors[MOST_TENSORS] = {0};
    double norms[MOST_TENSORS] = {0};
    double total = 0;
    size_t count = 0;
    for (const graph_node *node = a->graph->nodes; node < a->graph->nodes + a->graph->node_count;
         node++) {
        if (node->op != GRAPH_PARAMETER && (node->op != GRAPH_STATISTIC || where != HOME_WEIGHTS))
            continue;
        measure((autotune_trainer *[]){a, b}, where, node, &errors[count], &norms[count]);
        total += norms[count++];
    }
    double worst = 0;
    for (size_t i = 0; i < count; i++) {
        double distance = errors[i] / fmax(norms[i], 0.1 * total / (double)count);
        worst = isnan(distance) ? INFINITY : fmax(worst, distance);
    }
    return worst;
}

size_t count_ops_with(const autotune_trainer *trainer, unsigned flag) {
    const program *code = &trainer->steps[0].executor.code;
    size_t count = 0;
    for (size_t n = 0; n < code->instruction_count; n++)
        count += (code->instructions[n].problem.flags & flag) != 0;
    return count;
}
