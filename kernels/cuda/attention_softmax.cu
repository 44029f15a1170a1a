// attention_softmax.cu - the softmax of one slice of queries, or its gradient. The slice starts at
// token `given.number`. Results are written over the scores, since a thread reads only what it
// will write itself. source_attention.c defines the attention_layout in capitals, and BACKWARD and
// CAUSAL as 0 or 1.
#include "attention_stages.h"
#include "softmax.cuh"

typedef logit_batch<f32, LENGTH> batch;

// The row of scores that a thread's group has. An idle group sees and writes no keys.
struct query {
    count matrix;
    unsigned token;
    unsigned seen, keys; // those that it attends to, and those that the slice's products read
    float *scores;
};

INLINE query find_query(const arguments &given) {
    const count row = (count)blockIdx.x * (BLOCK / GROUP) + threadIdx.x / GROUP;
    const unsigned token = (unsigned)(given.number + row % SLICE);
    const unsigned end = given.number + SLICE < LENGTH ? (unsigned)given.number + SLICE : LENGTH;
    if (row / SLICE >= MATRICES || token >= LENGTH)
        return {};
    return {row / SLICE, token, CAUSAL ? token + 1 : LENGTH, CAUSAL ? end : LENGTH,
            (float *)given.operands[SCORES] + row * SCORE_PITCH};
}

#if BACKWARD

enum { DY = 1, Y = 3, TOTALS };

constexpr count PART = (count)MATRICES * SLICE * SCORE_PITCH;

// dy . y, which is the mean of the shares' gradients, weighted by the shares.
INLINE float mean_slope(const arguments &given, const query &q) {
    const count head =
        (q.matrix / HEADS * LENGTH + q.token) * COLUMNS + q.matrix % HEADS * HEAD_SIZE;
    float sum = 0;
#pragma unroll 4
    for (unsigned i = threadIdx.x % GROUP; i < HEAD_SIZE; i += GROUP)
        sum +=
            load_one<IN>(given.operands[DY], head + i) * load_one<IN>(given.operands[Y], head + i);
    return reduce<sum_of, GROUP>(sum);
}

KERNEL {
    const query q = find_query(given);
    const float total = load_one<f32>(given.operands[TOTALS], q.matrix * LENGTH + q.token);
    const float mean = mean_slope(given, q);
#pragma unroll 1
    for (unsigned first = threadIdx.x % GROUP * WIDTH; first < q.keys; first += batch::SPAN) {
        batch shares = batch::from(q.scores, first, q.seen);
        batch slopes = batch::from(q.scores + PART, first, q.seen);
        EACH_OF(i, batch::AT_ONCE) {
            const unsigned key = first + i * STEP;
            floats &share = shares.x[i], &slope = slopes.x[i];
            EACH(j) share.of[j] = __expf(share.of[j] - total);
            EACH(j) slope.of[j] = key + j < q.seen ? share.of[j] * (slope.of[j] - mean) : 0.0f;
            if (key < q.keys) {
                store<f32>(q.scores, key, share);
                store<f32>(q.scores + PART, key, slope);
            }
        }
    }
}

#else

enum { TOTALS = 2 };

KERNEL {
    const query q = find_query(given);
    const unsigned start = threadIdx.x % GROUP * WIDTH;
    const softmax all = batch::scan(q.scores, start, q.seen);
    const float per_sum = 1 / all.sum;
#pragma unroll 1
    for (unsigned first = start; first < q.keys; first += batch::SPAN) {
        batch shares = batch::from(q.scores, first, q.seen);
        EACH_OF(i, batch::AT_ONCE) {
            EACH(j) shares.x[i].of[j] = __expf(shares.x[i].of[j] - all.largest) * per_sum;
            if (first + i * STEP < q.keys)
                store<f32>(q.scores, first + i * STEP, shares.x[i]);
        }
    }
    if (start == 0 && q.keys)
        ((float *)given.operands[TOTALS])[q.matrix * LENGTH + q.token] =
            all.largest + logf(all.sum);
}

#endif
