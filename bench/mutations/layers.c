#include "bench/mutations/layers.h"

#include "base/random.h"

enum { TILE = LENGTH / 2 };

static float dot(arithmetic by, const float *a, size_t a_step, const float *b, size_t b_step,
                 size_t count) {
    float even = 0;
    float odd = 0;
    size_t i = 0;
    for (; by.fused && i + 1 < count; i += 2) {
        even += a[i * a_step] * b[i * b_step];
        odd += a[(i + 1) * a_step] * b[(i + 1) * b_step];
    }
    for (; i < count; i++)
        even += a[i * a_step] * b[i * b_step];
    return even + odd;
}

static float sum(arithmetic by, const float *values, size_t step, size_t count) {
    const float one = 1;
    return dot(by, values, step, &one, 0, count);
}

void linear_forward(arithmetic by, const parameter *of, const float *in, float *out) {
    size_t outputs = of[1].count;
    size_t inputs = of->count / outputs;
    size_t depth = by.planted == PRODUCT_TAIL ? inputs - inputs % 8 : inputs;
    for (size_t row = 0; row < ROWS; row++)
        for (size_t o = 0; o < outputs; o++)
            out[row * outputs + o] = rounded(
                by, of[1].cast[o] + dot(by, in + row * inputs, 1, of->cast + o * inputs, 1, depth));
}

void linear_backward(arithmetic by, parameter *of, const float *in, const float *d_out,
                     float *d_in) {
    size_t outputs = of[1].count;
    size_t inputs = of->count / outputs;
    size_t rows = ROWS - (by.planted == BIAS_LAST_ROW);
    for (size_t o = 0; o < outputs; o++) {
        of[1].gradient[o] += rounded(by, sum(by, d_out + o, outputs, rows));
        for (size_t i = 0; i < inputs; i++)
            of->gradient[o * inputs + i] +=
                rounded(by, dot(by, d_out + o, outputs, in + i, inputs, ROWS));
    }
    for (size_t row = 0; row < ROWS; row++)
        for (size_t i = 0; i < inputs; i++)
            d_in[row * inputs + i] =
                rounded(by, dot(by, d_out + row * outputs, 1, of->cast + i, inputs, outputs));
}

void norm_forward(arithmetic by, const parameter *of, const float *in, norm_record *kept) {
    const float epsilon = 1e-5F;
    for (size_t row = 0; row < ROWS; row++) {
        float *unit = kept->unit + row * WIDTH;
        float mean = sum(by, in + row * WIDTH, 1, WIDTH) / WIDTH;
        for (size_t i = 0; i < WIDTH; i++)
            unit[i] = in[row * WIDTH + i] - mean;
        float variance =
            dot(by, unit, 1, unit, 1, WIDTH) / (float)(WIDTH - (by.planted == VARIANCE_UNBIASED));
        kept->scale[row] = 1 / (by.planted == NORM_EPSILON_OUTSIDE ? sqrtf(variance) + epsilon
                                                                   : sqrtf(variance + epsilon));
        for (size_t i = 0; i < WIDTH; i++) {
            unit[i] *= kept->scale[row];
            kept->out[row * WIDTH + i] = rounded(by, unit[i] * of->value[i] + of[1].value[i]);
        }
    }
}

void norm_backward(arithmetic by, parameter *of, const norm_record *kept, const float *d_out,
                   float *d_in) {
    for (size_t row = 0; row < ROWS; row++) {
        const float *unit = kept->unit + row * WIDTH;
        float d_unit[WIDTH];
        for (size_t i = 0; i < WIDTH; i++) {
            of->gradient[i] += d_out[row * WIDTH + i] * unit[i];
            of[1].gradient[i] += d_out[row * WIDTH + i];
            d_unit[i] = d_out[row * WIDTH + i] * of->value[i];
        }
        float mean = by.planted == NORM_MEAN_TERM ? 0 : sum(by, d_unit, 1, WIDTH) / WIDTH;
        float along = dot(by, d_unit, 1, unit, 1, WIDTH) / WIDTH;
        for (size_t i = 0; i < WIDTH; i++)
            d_in[row * WIDTH + i] += kept->scale[row] * (d_unit[i] - mean - along * unit[i]);
    }
}

static size_t visible(arithmetic by, size_t position) {
    if (by.planted == MASK_SEES_NEXT && position + 1 < LENGTH)
        return position + 2;
    return by.planted == MASK_HIDES_SELF && position > 0 ? position : position + 1;
}

static float score_scale(arithmetic by) {
    return 1 / sqrtf(by.planted == SCALE_BY_WIDTH ? WIDTH : HEAD);
}

static float largest(const float *values, size_t count) {
    float most = -INFINITY;
    for (size_t i = 0; i < count; i++)
        most = values[i] > most ? values[i] : most;
    return most;
}

static void softmax(arithmetic by, float *scores, size_t count, size_t unrescaled) {
    float early = largest(scores, unrescaled);
    float most = largest(scores, count);
    for (size_t i = 0; i < count; i++)
        scores[i] = expf(scores[i] - (i < unrescaled ? early : most));
    float total = sum(by, scores, 1, count);
    for (size_t i = 0; i < count; i++)
        scores[i] /= total;
}

/* Where one row's head finds its operands in `qkv`, and its result. */
typedef struct places {
    size_t query, keys, values, out, seen;
} places;

static places places_of(arithmetic by, size_t task) {
    size_t row = task / HEADS;
    size_t head = task % HEADS * HEAD;
    size_t keys = (row - row % LENGTH) * QKV + WIDTH + head;
    return (places){row * QKV + head, keys, keys + WIDTH, row * WIDTH + head,
                    visible(by, row % LENGTH)};
}

void attention_forward(arithmetic by, attention_record *kept) {
    const float *qkv = kept->qkv;
    for (size_t task = 0; task < (size_t)ROWS * HEADS; task++) {
        places at = places_of(by, task);
        float *shares = kept->shares[task];
        for (size_t j = 0; j < at.seen; j++)
            shares[j] = rounded(
                by, score_scale(by) * dot(by, qkv + at.query, 1, qkv + at.keys + j * QKV, 1, HEAD));
        softmax(by, shares, at.seen, by.planted == MAXIMUM_UNRESCALED && at.seen > TILE ? TILE : 0);
        for (size_t j = 0; j < at.seen; j++)
            shares[j] = rounded(by, shares[j]);
        for (size_t i = 0; i < HEAD; i++)
            kept->out[at.out + i] =
                rounded(by, dot(by, shares, 1, qkv + at.values + i, QKV, at.seen));
    }
}

void attention_backward(arithmetic by, const attention_record *kept, const float *d_out,
                        float *d_qkv) {
    const float *qkv = kept->qkv;
    float scale = by.planted == SCALE_FORWARD_ONLY ? 1 : score_scale(by);
    memset(d_qkv, 0, sizeof kept->qkv);
    for (size_t task = 0; task < (size_t)ROWS * HEADS; task++) {
        places at = places_of(by, task);
        const float *shares = kept->shares[task];
        float d_shares[LENGTH] = {0};
        for (size_t j = 0; j < at.seen; j++)
            d_shares[j] =
                rounded(by, dot(by, d_out + at.out, 1, qkv + at.values + j * QKV, 1, HEAD));
        float mean = by.planted == SOFTMAX_DIAGONAL ? 0 : dot(by, shares, 1, d_shares, 1, at.seen);
        for (size_t j = 0; j < at.seen; j++) {
            float d_score = rounded(by, scale * shares[j] * (d_shares[j] - mean));
            for (size_t i = 0; i < HEAD; i++) {
                d_qkv[at.query + i] += d_score * qkv[at.keys + j * QKV + i];
                d_qkv[at.keys + j * QKV + i] += d_score * qkv[at.query + i];
                d_qkv[at.values + j * QKV + i] += shares[j] * d_out[at.out + i];
            }
        }
    }
    for (size_t i = 0; i < (size_t)ROWS * QKV; i++)
        d_qkv[i] = rounded(by, d_qkv[i]);
}

static float normal_below(float x) {
    return (1 + erff(x * (float)M_SQRT1_2)) / 2;
}

void gelu_forward(arithmetic by, const float *in, float *out) {
    for (size_t i = 0; i < (size_t)ROWS * HIDDEN; i++)
        out[i] = rounded(by, in[i] * normal_below(in[i]));
}

static float gelu_slope(arithmetic by, float x) {
    if (by.planted != GELU_MISMATCH)
        return normal_below(x) + x * expf(-x * x / 2) / sqrtf(2 * (float)M_PI);
    float sigmoid = 1 / (1 + expf(-1.702F * x));
    return sigmoid * (1 + 1.702F * x * (1 - sigmoid));
}

void gelu_backward(arithmetic by, const float *in, float *gradient) {
    for (size_t i = 0; i < (size_t)ROWS * HIDDEN; i++)
        gradient[i] = rounded(by, gradient[i] * gelu_slope(by, in[i]));
}

void dropout(uint64_t seed, bool rescales, float *values) {
    const float kept = 0.9F;
    random_stream random = {seed};
    for (size_t i = 0; i < (size_t)ROWS * WIDTH; i++)
        values[i] = random_unit(&random) < kept ? values[i] / (rescales ? kept : 1) : 0;
}

float cross_entropy(arithmetic by, const int *labels, float weight, float *logits) {
    const float smoothing = 0.1F;
    float loss = 0;
    for (size_t row = 0; row < ROWS; row++) {
        float *shares = logits + row * TOKENS;
        float counts = labels[row] < 0 ? 0 : weight;
        softmax(by, shares, TOKENS, 0);
        for (int i = 0; i < TOKENS; i++) {
            float hard = (float)(i == labels[row]);
            float target = (1 - smoothing) * hard + smoothing / TOKENS;
            loss -= counts * target * logf(shares[i]);
            target = by.planted == SMOOTHING_FORWARD_ONLY ? hard : target;
            shares[i] = rounded(by, counts * (shares[i] - target));
        }
    }
    return loss;
}
