// cross_entropy.cu - softmax cross-entropy: the mean loss, its gradient, or both. source.c defines:
//   GROUP     threads for each row: a power of two within a warp, or BLOCK
//   LOSS      1 to write the loss to operand 0
//   GRADIENT  the operand for the gradient, or -1
//   SCALED    1 to multiply the gradient by the loss scale
#include "prelude.cuh"

static_assert(COLUMNS % WIDTH == 0, "rows start on whole vectors");

// Not minus infinity, which would turn a masked logit into NaN when subtracted from it.
constexpr float LOWEST = -3.402823466e38f;

struct softmax {
    float largest, sum; // of exp(logit - largest)
};

// One pass: the running sum is rescaled whenever the largest logit grows.
INLINE softmax scan_row(const void *logits, count start, unsigned member) {
    softmax mine = {LOWEST, 0};
    for (count column = member * WIDTH; column < COLUMNS; column += GROUP * WIDTH) {
        const floats x = load<IN>(logits, start + column);
        float largest = mine.largest;
        EACH(j) largest = fmaxf(largest, x.of[j]);
        mine.sum *= expf(mine.largest - largest);
        EACH(j) mine.sum += expf(x.of[j] - largest);
        mine.largest = largest;
    }
    const float largest = reduce<largest_of, GROUP>(mine.largest);
    return {largest, reduce<sum_of, GROUP>(mine.sum * expf(mine.largest - largest))};
}

KERNEL {
    const void *logits = given.operands[1];
    const unsigned member = threadIdx.x % GROUP;
    const count wanted = (count)blockIdx.x * (BLOCK / GROUP) + threadIdx.x / GROUP;
    const bool has_row = wanted < ROWS;
    const count row = has_row ? wanted : 0; // idle threads must still take part in the reductions
    const count start = row * COLUMNS;
    const count label = ((const int *)given.operands[2])[row];
    const softmax all = scan_row(logits, start, member);

#if GRADIENT >= 0
    const float weight =
        (SCALED ? ((const update_control *)given.operands[4])->loss_scale : 1.0f) / (float)ROWS;
    const float per_sum = 1 / all.sum;
    for (count column = member * WIDTH; has_row && column < COLUMNS; column += GROUP * WIDTH) {
        floats x = load<IN>(logits, start + column);
        EACH(j) {
            const float share = expf(x.of[j] - all.largest) * per_sum;
            x.of[j] = (column + j == label ? share - 1 : share) * weight;
        }
        store<IN>(given.operands[GRADIENT], start + column, x);
    }
#endif

#if LOSS
    float loss = 0;
    if (has_row && member == 0)
        loss = logf(all.sum) + (all.largest - IN::widen(((const IN::bits *)logits)[start + label]));
    if (sum_over_grid(given, loss))
        *(float *)given.operands[0] = loss / (float)ROWS;
#endif
}
