// cross_entropy.cu - softmax cross-entropy: the mean loss, its gradient, or both. The gradient may
// be written over the logits, since a thread reads only what it will write itself.
// source_sequences.c defines:
//   CLASSES   the columns that are not padding
//   ALL_ROWS  that the mean is over
//   LOSS      1 to write the loss to operand 0
//   GRADIENT  if set, the operand for the gradient
//   SCALED    1 to multiply the gradient by the loss scale
#include "softmax.cuh"

static_assert(COLUMNS % WIDTH == 0, "rows start on whole vectors");

typedef logit_batch<IN, COLUMNS> batch;

constexpr int ROUNDS = (COLUMNS - 1) / batch::SPAN + 1;

// From the row's end, which the cache saw last.
INLINE void write_gradient(IN::bits *to, const IN::bits *row, unsigned first, unsigned label,
                           softmax all, float weight) {
    const float per_sum = 1 / all.sum;
#pragma unroll 1
    for (int round = ROUNDS - 1; round >= 0; round--) {
        batch logits = batch::from(row, first + round * batch::SPAN, CLASSES);
        EACH_OF(i, batch::AT_ONCE) {
            const unsigned column = first + round * batch::SPAN + i * STEP;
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
    const softmax all = batch::scan(logits, first, CLASSES);

#ifdef GRADIENT
    const float scale = SCALED ? ((const update_control *)given.operands[4])->loss_scale : 1.0f;
    write_gradient((IN::bits *)given.operands[GRADIENT] + row * COLUMNS, logits, first, label, all,
                   scale / (float)ALL_ROWS);
#endif

    float loss = has_label ? logf(all.sum) + (all.largest - chosen) : 0.0f;
    if (LOSS && sum_over_grid(given, loss))
        *(float *)given.operands[0] = loss / (float)ALL_ROWS;
}
