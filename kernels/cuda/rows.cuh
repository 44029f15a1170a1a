// rows.cuh - how the layer norms hold a row, so that they read it once. source_sequences.c defines:
//   GROUP         threads for each row: a power of two within a warp, or whole warps
//   HELD          vectors for each of them
//   IN_REGISTERS  0 if they are too many, and go to local memory
#pragma once

#include "prelude.cuh"

constexpr int ROWS_AT_ONCE = BLOCK / GROUP;
constexpr int UNROLLED = IN_REGISTERS ? HELD : 1;

#define EACH_HELD(i) _Pragma("unroll UNROLLED") for (int i = 0; i < HELD; i++)

INLINE unsigned held_column(int i) {
    return (i * GROUP + threadIdx.x % GROUP) * WIDTH;
}

INLINE bool is_held(int i) {
    return HELD * GROUP * WIDTH == COLUMNS || held_column(i) < COLUMNS;
}

// Every thread of the block calls it.
INLINE float mean_of_row(float sum) {
    return reduce<sum_of, GROUP>(sum) * (1.0f / COLUMNS);
}
