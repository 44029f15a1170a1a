// cross_entropy.cu - softmax cross-entropy: the mean loss, its gradient, or both. The gradient may
// be written over the logits, since a thread reads only what it will write itself.
// source_sequences.c defines:
//   GROUP     threads for each row: a power of two within a warp, or BLOCK
//   CLASSES   the columns that are not padding
//   LOSS      1 to write the loss to operand 0
//   GRADIENT  if set, the operand for the gradient
//   SCALED    1 to multiply the gradient by the loss scale
#include "prelude.cuh"

static_assert(COLUMNS % WIDTH == 0, "rows start on whole vectors");

// Not minus infinity, which would turn a masked logit into NaN when subtracted from it.
constexpr float LOWEST = -3.402823466e38f;

// A thread loads several vectors before it uses any, so that few threads keep the memory busy.
constexpr unsigned STEP = GROUP * WIDTH;
constexpr int AT_ONCE = COLUMNS <= STEP ? 1 : WIDTH == 8 ? 2 : 4;
constexpr int ROUNDS = (COLUMNS - 1) / (AT_ONCE * STEP) + 1;

struct batch {
    floats x[AT_ONCE];
};

// Padding, whatever it holds, and what lies past the row both count as minus infinity.
INLINE batch load_logits(const IN::bits *row, unsigned first) {
    batch loaded = {};
    EACH_OF(i, AT_ONCE)
    if (first + i * STEP < CLASSES) loaded.x[i] = load<IN>(row, first + i * STEP);
    if (first + (AT_ONCE - 1) * STEP + WIDTH > CLASSES)
        EACH_OF(i, AT_ONCE)
        EACH(j) if (first + i * STEP + j >= CLASSES) loaded.x[i].of[j] = MINUS_INFINITY;
    return loaded;
}

struct softmax {
    float largest, sum; // of exp(logit - largest)
};

// One pass: the running sum is rescaled whenever the largest logit grows.
INLINE softmax scan_row(const IN::bits *row, unsigned first) {
    softmax mine = {LOWEST, 0};
#pragma unroll 1
    for (int round = 0; round < ROUNDS; round++) {
        const batch logits = load_logits(row, first + round * AT_ONCE * STEP);
        float largest = mine.largest;
        EACH_OF(i, AT_ONCE) EACH(j) largest = fmaxf(largest, logits.x[i].of[j]);
        mine.sum *= __expf(mine.largest - largest);
        EACH_OF(i, AT_ONCE) EACH(j) mine.sum += __expf(logits.x[i].of[j] - largest);
        mine.largest = largest;
    }
    const float largest = reduce<largest_of, GROUP>(mine.largest);
    return {largest, reduce<sum_of, GROUP>(mine.sum * __expf(mine.largest - largest))};
}

// From the row's end, which the cache saw last.
INLINE void write_gradient(IN::bits *to, const IN::bits *row, unsigned first, unsigned label,
                           softmax all, float weight) {
    const float per_sum = 1 / all.sum;
#pragma unroll 1
    for (int round = ROUNDS - 1; round >= 0; round--) {
        batch logits = load_logits(row, first + round * AT_ONCE * STEP);
        EACH_OF(i, AT_ONCE) {
            const unsigned column = first + (round * AT_ONCE + i) * STEP;
            floats &x = logits.x[i];
            EACH(j) {
                const float share = __expf(x.of[j] - all.largest) * per_sum;
                x.of[j] = (label - column == (unsigned)j ? share - 1 : share) * weight;
            }
            if (column < COLUMNS)
                store<IN>(to, column, x);
        }
    }
}

KERNEL {
    const count wanted = (count)blockIdx.x * (BLOCK / GROUP) + threadIdx.x / GROUP;
    const bool has_row = wanted < ROWS;
    const count row = has_row ? wanted : 0;
    // Idle threads start past the end, and still take part in the reductions.
    const unsigned first = has_row ? threadIdx.x % GROUP * WIDTH : COLUMNS;
    const IN::bits *logits = (const IN::bits *)given.operands[1] + row * COLUMNS;
    const unsigned label = ((const int *)given.operands[2])[row];
    const bool has_label = LOSS && label % STEP / WIDTH * WIDTH == first;
    const float chosen = has_label ? load_one<IN>(logits, label) : 0.0f;
    const softmax all = scan_row(logits, first);

#ifdef GRADIENT
    const float scale = SCALED ? ((const update_control *)given.operands[4])->loss_scale : 1.0f;
    write_gradient((IN::bits *)given.operands[GRADIENT] + row * COLUMNS, logits, first, label, all,
                   scale / (float)ROWS);
#endif

    float loss = has_label ? logf(all.sum) + (all.largest - chosen) : 0.0f;
    if (LOSS && sum_over_grid(given, loss))
        *(float *)given.operands[0] = loss / (float)ROWS;
}
