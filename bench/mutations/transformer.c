#include "bench/mutations/transformer.h"

#include "base/random.h"

enum { MICRO_BATCHES = 2, STREAM = ROWS * WIDTH };

const parameter_form parameter_forms[PARAMETERS] = {
    {"embedding", TOKENS, WIDTH}, {"positions", LENGTH, WIDTH}, {"norm1", 1, WIDTH},
    {"norm1.bias", 1, WIDTH},     {"qkv", QKV, WIDTH},          {"qkv.bias", 1, QKV},
    {"project", WIDTH, WIDTH},    {"project.bias", 1, WIDTH},   {"norm2", 1, WIDTH},
    {"norm2.bias", 1, WIDTH},     {"up", HIDDEN, WIDTH},        {"up.bias", 1, HIDDEN},
    {"down", WIDTH, HIDDEN},      {"down.bias", 1, WIDTH},      {"classify", TOKENS, WIDTH},
    {"classify.bias", 1, TOKENS}};

void transformer_initialize(parameter *all, uint64_t seed) {
    random_stream random = {seed};
    for (size_t p = 0; p < PARAMETERS; p++) {
        parameter_form form = parameter_forms[p];
        double size = form.rows > 1 ? 1 / sqrt((double)form.columns) : 0;
        all[p] = (parameter){form.rows * form.columns};
        for (size_t i = 0; i < all[p].count; i++)
            all[p].value[i] = (float)((p == NORM1 || p == NORM2) + size * random_normal(&random));
    }
}

typedef struct micro_batch {
    size_t tokens[ROWS];
    int labels[ROWS];
    float labelled;
    uint64_t mask_seed;
} micro_batch;

/* Most tokens follow from the one before, so there is something to learn. Every other sequence ends
 * in padding. */
static micro_batch draw_batch(uint64_t seed) {
    random_stream random = {seed};
    micro_batch batch = {.mask_seed = random_bits(&random)};
    size_t padding = random_below(&random, LENGTH - 2);
    size_t token = random_below(&random, TOKENS);
    for (size_t row = 0; row < ROWS; row++) {
        bool is_padding = row < LENGTH && row + padding >= LENGTH;
        batch.tokens[row] = token;
        token = random_below(&random, 4) ? (5 * token + 1) % TOKENS : random_below(&random, TOKENS);
        batch.labels[row] = is_padding ? -1 : (int)token;
        batch.labelled += (float)!is_padding;
    }
    return batch;
}

typedef struct activations {
    norm_record norm1, norm2;
    attention_record attention;
    float up[ROWS * HIDDEN], hidden[ROWS * HIDDEN], last[STREAM], logits[ROWS * TOKENS];
} activations;

static void round_stream(arithmetic by, const float *from, float *to) {
    for (size_t i = 0; i < STREAM; i++)
        to[i] = rounded(by, from[i]);
}

static void forward(arithmetic by, const parameter *all, const micro_batch *batch,
                    activations *kept) {
    float stream[STREAM];
    float branch[STREAM];
    for (size_t i = 0; i < STREAM; i++)
        stream[i] = all[EMBEDDING].value[batch->tokens[i / WIDTH] * WIDTH + i % WIDTH] +
                    all[POSITIONS].value[i % all[POSITIONS].count];
    norm_forward(by, all + NORM1, stream, &kept->norm1);
    linear_forward(by, all + MIX, kept->norm1.out, kept->attention.qkv);
    attention_forward(by, &kept->attention);
    linear_forward(by, all + PROJECT, kept->attention.out, branch);
    for (size_t i = 0; i < STREAM; i++)
        stream[i] += branch[i];
    norm_forward(by, all + NORM2, stream, &kept->norm2);
    linear_forward(by, all + UP, kept->norm2.out, kept->up);
    gelu_forward(by, kept->up, kept->hidden);
    linear_forward(by, all + DOWN, kept->hidden, branch);
    dropout(batch->mask_seed, true, branch);
    for (size_t i = 0; i < STREAM; i++)
        kept->last[i] = rounded(by, stream[i] + branch[i]);
    linear_forward(by, all + CLASSIFY, kept->last, kept->logits);
}

static void embedding_backward(arithmetic by, parameter *all, const micro_batch *batch,
                               const float *stream) {
    float scattered[TOKENS * WIDTH] = {0};
    for (size_t i = 0; i < STREAM; i++) {
        float *place = &scattered[batch->tokens[i / WIDTH] * WIDTH + i % WIDTH];
        *place = stream[i] + (by.planted == SCATTER_OVERWRITES ? 0 : *place);
        all[POSITIONS].gradient[i % all[POSITIONS].count] += stream[i];
    }
    for (size_t i = 0; i < (size_t)TOKENS * WIDTH; i++)
        all[EMBEDDING].gradient[i] += scattered[i];
}

static void backward(arithmetic by, parameter *all, const micro_batch *batch,
                     const activations *kept) {
    float stream[STREAM];
    float branch[STREAM];
    float narrow[STREAM];
    float wide[ROWS * QKV];
    linear_backward(by, all + CLASSIFY, kept->last, kept->logits, stream);
    memcpy(branch, stream, sizeof branch);
    dropout(batch->mask_seed + (by.planted == DROPOUT_REDRAWN), by.planted != DROPOUT_UNSCALED,
            branch);
    round_stream(by, branch, branch);
    linear_backward(by, all + DOWN, kept->hidden, branch, wide);
    gelu_backward(by, kept->up, wide);
    if (by.planted == ACCUMULATION_MISSED)
        memset(all[UP].gradient, 0, sizeof all[UP].gradient);
    linear_backward(by, all + UP, kept->norm2.out, wide, narrow);
    norm_backward(by, all + NORM2, &kept->norm2, narrow, stream);
    round_stream(by, stream, branch);
    linear_backward(by, all + PROJECT, kept->attention.out, branch, narrow);
    attention_backward(by, &kept->attention, narrow, wide);
    linear_backward(by, all + MIX, kept->norm1.out, wide, narrow);
    if (by.planted == RESIDUAL_DROPPED)
        memset(stream, 0, sizeof stream);
    norm_backward(by, all + NORM1, &kept->norm1, narrow, stream);
    embedding_backward(by, all, batch, stream);
}

float transformer_gradients(arithmetic by, parameter *all, uint64_t seed, uint64_t step) {
    micro_batch batches[MICRO_BATCHES];
    float labelled = 0;
    float loss = 0;
    for (size_t m = 0; m < MICRO_BATCHES; m++) {
        uint64_t origin = ((seed + 1) << 32) + (by.planted == MICRO_BATCH_REPEATED ? 0 : m);
        batches[m] = draw_batch(origin + step * MICRO_BATCHES);
        if (by.planted == DROPOUT_FROZEN)
            batches[m].mask_seed = draw_batch(origin).mask_seed;
        labelled += by.planted == PADDING_COUNTED ? ROWS : batches[m].labelled;
    }
    for (size_t p = 0; p < PARAMETERS; p++)
        if (by.planted != GRADIENT_UNCLEARED || p != POSITIONS)
            memset(all[p].gradient, 0, all[p].count * sizeof(float));
    for (const micro_batch *batch = batches; batch < batches + MICRO_BATCHES; batch++) {
        activations kept;
        float count = by.planted == MEAN_OF_MEANS ? MICRO_BATCHES * batch->labelled : labelled;
        forward(by, all, batch, &kept);
        loss += cross_entropy(by, batch->labels, 1 / count, kept.logits);
        backward(by, all, batch, &kept);
    }
    return loss;
}
