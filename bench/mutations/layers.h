/* layers.h - the kernels of a small transformer, on one micro-batch of ROWS tokens. */
#ifndef BENCH_MUTATIONS_LAYERS_H
#define BENCH_MUTATIONS_LAYERS_H

#include "bench/mutations/arithmetic.h"

enum { LENGTH = 8, SEQUENCES = 2, ROWS = LENGTH * SEQUENCES };
enum { WIDTH = 16, HEADS = 2, HEAD = WIDTH / HEADS, QKV = 3 * WIDTH, HIDDEN = 36, TOKENS = 27 };
enum { LARGEST = WIDTH * QKV };

typedef struct parameter {
    size_t count;
    float value[LARGEST], cast[LARGEST], gradient[LARGEST], first[LARGEST], second[LARGEST];
} parameter;

/* Of a layer with parameters, `of[0]` is the weight or gain, and `of[1]` the bias. Their gradients
 * are added to. */
void linear_forward(arithmetic by, const parameter *of, const float *in, float *out);
void linear_backward(arithmetic by, parameter *of, const float *in, const float *d_out,
                     float *d_in);

typedef struct norm_record {
    float unit[ROWS * WIDTH], scale[ROWS], out[ROWS * WIDTH];
} norm_record;

void norm_forward(arithmetic by, const parameter *of, const float *in, norm_record *kept);
/* Adds to `d_in`, which holds the gradient of the residual path. */
void norm_backward(arithmetic by, parameter *of, const norm_record *kept, const float *d_out,
                   float *d_in);

typedef struct attention_record {
    float qkv[ROWS * QKV], shares[ROWS * HEADS][LENGTH], out[ROWS * WIDTH];
} attention_record;

void attention_forward(arithmetic by, attention_record *kept);
void attention_backward(arithmetic by, const attention_record *kept, const float *d_out,
                        float *d_qkv);

void gelu_forward(arithmetic by, const float *in, float *out);
void gelu_backward(arithmetic by, const float *in, float *gradient);

/* Either way: the same seed gives the same mask. */
void dropout(uint64_t seed, bool rescales, float *values);

/* Returns the loss times `weight`, and turns the logits into its gradient. A label of -1 is
 * padding.
 */
float cross_entropy(arithmetic by, const int *labels, float weight, float *logits);

#endif
