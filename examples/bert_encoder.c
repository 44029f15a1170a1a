/* bert_encoder.c - a network that is not built in: a small BERT-style encoder, tuned and trained.
 *
 * It restores the masked tokens of sequences that count upwards from a random start. The first
 * token may be masked too, so it needs to attend in both directions.
 *
 * Usage: bert_encoder [CHECKPOINT]. It resumes from the file if there is one, and saves to it. */
#include <autotune/model.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { SYMBOLS = 24, MASK = SYMBOLS, VOCABULARY = SYMBOLS + 1, LENGTH = 16 };
enum { LAYERS = 2, WIDTH = 64, HEADS = 4, BATCH = 16, STEPS = 200 };

/* The result lasts until the next call; the model copies it. */
static const char *name(int layer, const char *part) {
    static char text[64];
    snprintf(text, sizeof text, "layer.%d.%s", layer, part);
    return text;
}

/* BERT puts its norms after the residual sums. */
static autotune_tensor join(autotune_model *model, const char *norm, autotune_tensor x,
                            autotune_tensor branch) {
    x = autotune_model_add(model, x, autotune_model_dropout(model, branch, 0.1));
    return autotune_model_layer_norm(model, norm, x, 1e-12);
}

static autotune_tensor encode(autotune_model *model, int layer, autotune_tensor x) {
    autotune_tensor y = autotune_model_dense(model, name(layer, "qkv"), x, (size_t)3 * WIDTH);
    y = autotune_model_attention(model, y, HEADS, 0);
    y = autotune_model_dense(model, name(layer, "mix"), y, WIDTH);
    x = join(model, name(layer, "attention_norm"), x, y);
    y = autotune_model_dense(model, name(layer, "up"), x, (size_t)4 * WIDTH);
    y = autotune_model_dense(model, name(layer, "down"), autotune_model_gelu(model, y), WIDTH);
    return join(model, name(layer, "output_norm"), x, y);
}

static autotune_model *describe(void) {
    autotune_model *model = autotune_model_new("bert-small");
    autotune_tensor words = autotune_model_parameter(
        model, "words", 2, (size_t[]){VOCABULARY, WIDTH}, AUTOTUNE_INIT_NORMAL, 0.1);
    autotune_tensor places = autotune_model_parameter(model, "places", 2, (size_t[]){LENGTH, WIDTH},
                                                      AUTOTUNE_INIT_NORMAL, 0.1);
    autotune_tensor x = autotune_model_tokens(model, LENGTH);
    x = autotune_model_embedding(model, x, words, places);
    x = autotune_model_layer_norm(model, "embedding_norm", x, 1e-12);
    for (int layer = 0; layer < LAYERS; layer++)
        x = encode(model, layer, x);
    autotune_model_cross_entropy(model, autotune_model_linear(model, x, words, 0)); /* tied */
    return model;
}

static int32_t draw(uint64_t *rng, uint32_t limit) {
    *rng = *rng * 6364136223846793005U + 1442695040888963407U;
    return (int32_t)((*rng >> 33) % limit);
}

/* A quarter of the tokens are masked, so copying the input scores about 76%. */
static autotune_batch next_batch(uint64_t *rng) {
    static int32_t tokens[BATCH][LENGTH];
    static int32_t labels[BATCH][LENGTH];
    for (int i = 0; i < BATCH; i++) {
        int32_t start = draw(rng, SYMBOLS);
        for (int j = 0; j < LENGTH; j++) {
            labels[i][j] = (start + j) % SYMBOLS;
            tokens[i][j] = draw(rng, 4) ? labels[i][j] : MASK;
        }
    }
    return (autotune_batch){sizeof(autotune_batch), BATCH, tokens, &labels[0][0]};
}

/* The checkpoint's note carries our generator, so the batches go on where they stopped. */
static autotune_status resume(autotune_trainer *trainer, const char *path, uint64_t *rng) {
    FILE *file = path ? fopen(path, "rb") : NULL;
    if (!file)
        return AUTOTUNE_OK;
    fclose(file);
    char *note = NULL;
    autotune_status status = autotune_trainer_resume(trainer, path, &note);
    if (note)
        *rng = strtoull(note, NULL, 10);
    free(note);
    return status;
}

static autotune_status train(autotune_trainer *trainer, const char *path) {
    uint64_t rng = 1;
    autotune_status status = resume(trainer, path, &rng);
    for (int step = 0; step < STEPS && status == AUTOTUNE_OK; step++) {
        autotune_batch batch = next_batch(&rng);
        status = autotune_trainer_step(trainer, &batch, NULL);
    }
    char note[32];
    snprintf(note, sizeof note, "%" PRIu64, rng);
    if (status == AUTOTUNE_OK && path)
        status = autotune_trainer_save(trainer, path, note);
    autotune_batch test = next_batch(&(uint64_t){2});
    double loss = 0;
    double accuracy = 0;
    if (status == AUTOTUNE_OK)
        status = autotune_trainer_evaluate(trainer, &test, &loss, &accuracy);
    if (status == AUTOTUNE_OK)
        fprintf(stderr, "test loss %.4f, accuracy %.1f%%\n", loss, 100 * accuracy);
    return status;
}

int main(int argc, char **argv) {
    autotune_model *model = describe();
    autotune_optimizer adamw = {
        .size = sizeof adamw, .learning_rate = 0.003, .weight_decay = 0.01, .clip_norm = 1};
    autotune_batch sample = next_batch(&(uint64_t){0});
    autotune_trainer *trainer = NULL;
    autotune_status status = autotune_quick_optimize(model, &adamw, &sample, NULL, &trainer);
    autotune_model_free(model);
    if (status == AUTOTUNE_OK) {
        puts(autotune_result_json(autotune_trainer_result(trainer)));
        status = train(trainer, argc > 1 ? argv[1] : NULL);
    }
    if (status != AUTOTUNE_OK)
        fprintf(stderr, "%s\n", autotune_last_error());
    autotune_trainer_free(trainer);
    return status == AUTOTUNE_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
