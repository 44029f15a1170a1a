// dropout.cu - a dropout, or its gradient. source.c defines:
//   RATE, GAIN  the share that is dropped, and 1 / (1 - RATE)
//   VECTORS     for each thread, since making the key costs as much as drawing one
#include "kernels/dropout.h"
#include "prelude.cuh"

KERNEL {
    const count first = ((count)blockIdx.x * VECTORS * BLOCK + threadIdx.x) * WIDTH;
    floats x[VECTORS] = {};
    EACH_OF(i, VECTORS) {
        const count at = first + i * BLOCK * WIDTH;
        if (at < ELEMENTS)
            x[i] = load<IN>(given.operands[1], at, elements_left(at));
    }
    const dropout_key key =
        dropout_key_for((const update_control *)given.operands[2], (unsigned)given.number);
    EACH_OF(i, VECTORS) {
        const count at = first + i * BLOCK * WIDTH;
        EACH(j) {
            const bool kept = dropout_draw(key, (unsigned)at + j) >= dropout_threshold(RATE);
            x[i].of[j] = kept ? x[i].of[j] * GAIN : 0.0f;
        }
        if (at < ELEMENTS)
            store<OUT>(given.operands[0], at, x[i], elements_left(at));
    }
}
