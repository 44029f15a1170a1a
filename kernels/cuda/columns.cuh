// columns.cuh - sums down the columns of a matrix, in a fixed order.
#pragma once

#include "prelude.cuh"

// A block's threads stand in rows of SIDE: a power of two within a warp, or whole warps. All of
// them call this, and those of the first row get the sums over the rows.
template <int SIDE, int N> INLINE vector<N> sum_down(vector<N> sums) {
    constexpr int SPAN = SIDE < WARP ? WARP : SIDE;
#pragma unroll
    for (int lane = WARP / 2; lane >= SIDE; lane /= 2)
        EACH_OF(j, N) sums.of[j] += __shfl_xor_sync(WHOLE_WARP, sums.of[j], lane);
    if (SPAN == BLOCK)
        return sums;
    __shared__ float of_span[BLOCK / SPAN][N][SIDE];
    __syncthreads(); // an earlier call's readers
    if (threadIdx.x % SPAN < SIDE)
        EACH_OF(j, N) of_span[threadIdx.x / SPAN][j][threadIdx.x % SPAN] = sums.of[j];
    __syncthreads();
    if (threadIdx.x < SIDE) {
#pragma unroll 4
        for (int span = 1; span < BLOCK / SPAN; span++)
            EACH_OF(j, N) sums.of[j] += of_span[span][j][threadIdx.x];
    }
    return sums;
}

// A block takes SIDE vectors of N columns (blockIdx.x), and a share of the rows (blockIdx.y).
template <int SIDE, int N> struct tile {
    static constexpr int DOWN = BLOCK / SIDE;

    INLINE offset column() {
        return ((offset)blockIdx.x * SIDE + threadIdx.x % SIDE) * N;
    }

    INLINE offset first_row() {
        return blockIdx.y * DOWN + threadIdx.x / SIDE;
    }

    INLINE offset row_step() {
        return gridDim.y * DOWN;
    }

    // Every thread calls it. True in the one that ends with the totals of its columns.
    template <int KINDS>
    INLINE bool sum_over_shares(const arguments &given, vector<N> (&sums)[KINDS]) {
        const bool inside = column() < COLUMNS;
        const bool leads = inside && threadIdx.x < SIDE;
        EACH_OF(k, KINDS) sums[k] = sum_down<SIDE>(sums[k]);
        if (gridDim.y == 1)
            return leads;
        volatile float *partials = given.partials + column();
        if (leads)
            EACH_OF(k, KINDS)
        EACH_OF(j, N) partials[((count)blockIdx.y * KINDS + k) * COLUMNS + j] = sums[k].of[j];
        if (!is_last_block(given.tickets + blockIdx.x, gridDim.y))
            return false;
        EACH_OF(k, KINDS) sums[k] = {};
#pragma unroll 2
        for (unsigned share = threadIdx.x / SIDE; inside && share < gridDim.y; share += DOWN)
            EACH_OF(k, KINDS)
        EACH_OF(j, N) sums[k].of[j] += partials[((count)share * KINDS + k) * COLUMNS + j];
        EACH_OF(k, KINDS) sums[k] = sum_down<SIDE>(sums[k]);
        return leads;
    }
};
