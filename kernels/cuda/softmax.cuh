// softmax.cuh - reading rows of logits. The source defines GROUP, the threads for each row: a power
// of two within a warp, or BLOCK.
#pragma once

#include "prelude.cuh"

constexpr unsigned STEP = GROUP * WIDTH;

struct softmax {
    float largest, sum; // of exp(logit - largest)
};

// Rows of up to LONGEST elements of type T, which end on a whole vector. A thread loads several
// vectors before it uses any, so that few threads keep the memory busy.
template <class T, unsigned LONGEST> struct logit_batch {
    static constexpr int AT_ONCE = LONGEST <= STEP ? 1 : WIDTH == 8 ? 2 : 4;
    static constexpr unsigned SPAN = AT_ONCE * STEP;

    floats x[AT_ONCE];

    // Whatever lies at `end` or beyond counts as minus infinity.
    INLINE logit_batch from(const void *row, unsigned first, unsigned end) {
        logit_batch loaded = {};
        EACH_OF(i, AT_ONCE) {
            if (first + i * STEP < end)
                loaded.x[i] = load<T>(row, first + i * STEP);
        }
        if (first + SPAN - STEP + WIDTH <= end)
            return loaded;
        EACH_OF(i, AT_ONCE) {
            EACH(j)
            loaded.x[i].of[j] = first + i * STEP + j < end ? loaded.x[i].of[j] : MINUS_INFINITY;
        }
        return loaded;
    }

    // One pass: the running sum is rescaled whenever the largest logit grows. Every thread of the
    // block calls it.
    INLINE softmax scan(const void *row, unsigned first, unsigned end) {
        // Not minus infinity, which would turn a masked logit into NaN when subtracted from it.
        softmax mine = {-3.402823466e38f, 0};
#pragma unroll 1
        for (unsigned column = first; column < end; column += SPAN) {
            const logit_batch logits = from(row, column, end);
            float largest = mine.largest;
            EACH_OF(i, AT_ONCE) EACH(j) largest = fmaxf(largest, logits.x[i].of[j]);
            mine.sum *= __expf(mine.largest - largest);
            EACH_OF(i, AT_ONCE) EACH(j) mine.sum += __expf(logits.x[i].of[j] - largest);
            mine.largest = largest;
        }
        const float largest = reduce<largest_of, GROUP>(mine.largest);
        return {largest, reduce<sum_of, GROUP>(mine.sum * __expf(mine.largest - largest))};
    }
};
