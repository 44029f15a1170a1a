/* own_kernels.c - a trainer with its own kernels and switches adopts autotune_search().
 *
 * It fits a two-layer network to a made-up function. Everything that autotune needs is between
 * the two marked lines. Run it twice: the second run takes its answer from the cache. */
#include <autotune.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 64, IN = 200, HIDDEN = 256, OUT = 16, STEPS = 300 };

typedef struct layer {
    float *weight, *gradient, *velocity;
    size_t count;
} layer;

typedef struct trainer {
    layer layers[2];
    float inputs[BATCH * IN], targets[BATCH * OUT];
    float hidden[BATCH * HIDDEN], hidden_gradient[BATCH * HIDDEN], errors[BATCH * OUT];
    float loss;
    uint64_t rng;
    /* The switches. */
    enum { DOT, TILED, TILED_HASTY } matmul;
    size_t tile;
    int fused_update;
} trainer;

/* Element (i, j) is data[i * down + j * across], so a transpose is a swap of the two. */
typedef struct matrix {
    const float *data;
    size_t down, across;
} matrix;

static float next_random(uint64_t *rng) {
    *rng = *rng * 6364136223846793005U + 1442695040888963407U;
    return (float)(*rng >> 40) * 0x1p-23F - 1;
}

static void matmul_dot(float *c, matrix a, matrix b, size_t rows, size_t columns, size_t depth) {
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < columns; j++) {
            float sum = 0;
            for (size_t k = 0; k < depth; k++)
                sum += a.data[i * a.down + k * a.across] * b.data[k * b.down + j * b.across];
            c[i * columns + j] = sum;
        }
    }
}

static void matmul_tiled(float *c, matrix a, matrix b, size_t rows, size_t columns, size_t depth,
                         size_t tile) {
    memset(c, 0, rows * columns * sizeof *c);
    for (size_t first = 0; first < depth; first += tile)
        for (size_t i = 0; i < rows; i++)
            for (size_t k = first; k < first + tile && k < depth; k++)
                for (size_t j = 0; j < columns; j++)
                    c[i * columns + j] +=
                        a.data[i * a.down + k * a.across] * b.data[k * b.down + j * b.across];
}

static void matmul(const trainer *t, float *c, matrix a, matrix b, size_t rows, size_t columns,
                   size_t depth) {
    if (t->matmul == DOT)
        matmul_dot(c, a, b, rows, columns, depth);
    else if (t->matmul == TILED)
        matmul_tiled(c, a, b, rows, columns, depth, t->tile);
    else /* A bug, on purpose: it forgets a last, partial tile. It is faster, and it never wins. */
        matmul_tiled(c, a, b, rows, columns, depth - depth % t->tile, t->tile);
}

static void update(const trainer *t, const layer *l) {
    const float rate = 0.02F;
    const float momentum = 0.9F;
    for (size_t i = 0; i < l->count; i++) {
        l->velocity[i] = momentum * l->velocity[i] + l->gradient[i];
        if (t->fused_update)
            l->weight[i] -= rate * l->velocity[i];
    }
    for (size_t i = 0; !t->fused_update && i < l->count; i++)
        l->weight[i] -= rate * l->velocity[i];
}

static void draw_batch(trainer *t) {
    for (size_t i = 0; i < (size_t)BATCH * IN; i++)
        t->inputs[i] = next_random(&t->rng);
    for (size_t i = 0; i < BATCH; i++)
        for (size_t j = 0; j < OUT; j++)
            t->targets[i * OUT + j] = sinf(t->inputs[i * IN + j] + t->inputs[i * IN + OUT + j]);
}

static void train_step(trainer *t) {
    const layer *first = &t->layers[0];
    const layer *second = &t->layers[1];
    draw_batch(t);
    matmul(t, t->hidden, (matrix){t->inputs, IN, 1}, (matrix){first->weight, HIDDEN, 1}, BATCH,
           HIDDEN, IN);
    for (size_t i = 0; i < (size_t)BATCH * HIDDEN; i++)
        t->hidden[i] = fmaxf(t->hidden[i], 0);
    matmul(t, t->errors, (matrix){t->hidden, HIDDEN, 1}, (matrix){second->weight, OUT, 1}, BATCH,
           OUT, HIDDEN);
    t->loss = 0;
    for (size_t i = 0; i < (size_t)BATCH * OUT; i++) {
        float error = t->errors[i] - t->targets[i];
        t->loss += error * error / (2 * BATCH);
        t->errors[i] = error / BATCH;
    }
    matmul(t, second->gradient, (matrix){t->hidden, 1, HIDDEN}, (matrix){t->errors, OUT, 1}, HIDDEN,
           OUT, BATCH);
    matmul(t, t->hidden_gradient, (matrix){t->errors, OUT, 1}, (matrix){second->weight, 1, OUT},
           BATCH, HIDDEN, OUT);
    for (size_t i = 0; i < (size_t)BATCH * HIDDEN; i++)
        t->hidden_gradient[i] *= (float)(t->hidden[i] > 0);
    matmul(t, first->gradient, (matrix){t->inputs, 1, IN}, (matrix){t->hidden_gradient, HIDDEN, 1},
           IN, HIDDEN, BATCH);
    update(t, first);
    update(t, second);
}

/* ---- Adopting autotune starts here. ---- */

static int apply(void *user, const autotune_config *config) {
    trainer *t = user;
    const char *kernel = autotune_config_get(config, "matmul");
    t->matmul = strcmp(kernel, "tiled") == 0 ? TILED : TILED_HASTY;
    if (strcmp(kernel, "dot") == 0)
        t->matmul = DOT;
    else
        t->tile = (size_t)autotune_config_int(config, "tile");
    t->fused_update = strcmp(autotune_config_get(config, "update"), "fused") == 0;
    return 0;
}

static int step(void *user) {
    train_step(user);
    return 0;
}

static void buffers(void *user, autotune_buffers *list) {
    static const char *const names[2][3] = {{"w1", "v1", "g1"}, {"w2", "v2", "g2"}};
    trainer *t = user;
    for (size_t i = 0; i < 2; i++) {
        layer *l = &t->layers[i];
        autotune_buffers_add(list, names[i][0], l->weight, l->count, AUTOTUNE_F32, AUTOTUNE_STATE);
        autotune_buffers_add(list, names[i][1], l->velocity, l->count, AUTOTUNE_F32,
                             AUTOTUNE_STATE);
        autotune_buffers_add(list, names[i][2], l->gradient, l->count, AUTOTUNE_F32,
                             AUTOTUNE_OUTPUT);
    }
    autotune_buffers_add(list, "rng", &t->rng, sizeof t->rng, AUTOTUNE_BYTES, AUTOTUNE_STATE);
    autotune_buffers_add(list, "loss", &t->loss, 1, AUTOTUNE_F32, AUTOTUNE_OUTPUT);
    autotune_buffers_add(list, "hidden", t->hidden, sizeof t->hidden, AUTOTUNE_BYTES,
                         AUTOTUNE_SCRATCH);
}

static int tune(trainer *t) {
    autotune_space *space = autotune_space_new();
    autotune_space_add(space, "matmul", "dot,tiled,tiled-hasty"); /* first values: the baseline */
    autotune_space_add(space, "tile", "16,32,64");
    autotune_space_add(space, "update", "separate,fused");
    autotune_space_when(space, "tile", "matmul != 'dot'");

    autotune_workload work = {.size = sizeof work,
                              .signature = "example 200-256-16 batch=64",
                              .space = space,
                              .user = t,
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
    return status == AUTOTUNE_OK ? 0 : -1;
}

/* ---- And ends here. ---- */

int main(void) {
    static float first[3][IN * HIDDEN];
    static float second[3][HIDDEN * OUT];
    static trainer t = {.layers = {{first[0], first[1], first[2], (size_t)IN * HIDDEN},
                                   {second[0], second[1], second[2], (size_t)HIDDEN * OUT}},
                        .rng = 1};
    for (const layer *l = t.layers; l < t.layers + 2; l++)
        for (size_t i = 0; i < l->count; i++)
            l->weight[i] = 0.1F * next_random(&t.rng);
    if (tune(&t) != 0)
        return EXIT_FAILURE;
    for (int i = 1; i <= STEPS; i++) {
        train_step(&t);
        if (i == 1 || i % 100 == 0)
            fprintf(stderr, "step %d: loss %.6f\n", i, t.loss);
    }
    return EXIT_SUCCESS;
}
