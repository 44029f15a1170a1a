// elementwise.cu - any chain of elementwise ops in one pass over memory. source.c defines:
//   CHAIN   statements that load, compute and store, and leave the last result in `x`
//   SUMS    if set, the operand for the column sums of that result, and with it
//   ACROSS  threads side by side in a row: a power of two, 32 at most
#include "prelude.cuh"

// NaN stays NaN, so that an overflow is not hidden.
INLINE floats relu(floats x) {
    EACH(j) x.of[j] = x.of[j] < 0 ? 0.0f : x.of[j];
    return x;
}

INLINE floats relu_backward(floats dy, const floats &y) {
    EACH(j) dy.of[j] = y.of[j] <= 0 ? 0.0f : dy.of[j];
    return dy;
}

INLINE floats add(floats a, const floats &b) {
    EACH(j) a.of[j] += b.of[j];
    return a;
}

// (1 + tanh(u)) / 2 is the logistic function of 2u.
constexpr float GELU_LINEAR = 1.5957691216057308f;
constexpr float GELU_CUBIC = 0.044715f * GELU_LINEAR;

INLINE float gelu_gate(float x) {
    return __fdividef(1.0f, 1.0f + __expf(-x * (GELU_LINEAR + GELU_CUBIC * x * x)));
}

INLINE floats gelu(floats x) {
    EACH(j) x.of[j] *= gelu_gate(x.of[j]);
    return x;
}

INLINE floats gelu_backward(floats dy, const floats &before) {
    EACH(j) {
        const float x = before.of[j];
        const float gate = gelu_gate(x);
        dy.of[j] *= gate + x * gate * (1 - gate) * (GELU_LINEAR + 3 * GELU_CUBIC * x * x);
    }
    return dy;
}

#define LOAD(type, operand) load<type>(given.operands[operand], at, left)
#define LOAD_BIAS(type, operand) load<type>(given.operands[operand], at % COLUMNS)
#define STORE(operand) store<OUT>(given.operands[operand], at, x, left)

INLINE floats run_chain(const arguments &given, count at, count left) {
    CHAIN
    return x;
}

#ifndef SUMS

KERNEL {
    const count at = first_element();
    if (at < ELEMENTS)
        run_chain(given, at, elements_left(at));
}

#else

// A block takes a tile of columns (blockIdx.x) and a share of the rows (blockIdx.y).
constexpr int TILE = ACROSS * WIDTH;
constexpr int DOWN = BLOCK / ACROSS;
static_assert(COLUMNS % WIDTH == 0 && TILE <= BLOCK, "a thread for each column of a tile");

// Thread t returns the block's sum for column t of the tile.
INLINE float sum_down(floats sums) {
    __shared__ float of_warp[BLOCK / WARP][TILE];
#pragma unroll
    for (int lane = WARP / 2; lane >= ACROSS; lane /= 2)
        EACH(j) sums.of[j] += __shfl_xor_sync(WHOLE_WARP, sums.of[j], lane);
    if (threadIdx.x % WARP < ACROSS)
        EACH(j) of_warp[threadIdx.x / WARP][threadIdx.x % WARP * WIDTH + j] = sums.of[j];
    __syncthreads();
    float sum = 0;
    for (int warp = 0; warp < BLOCK / WARP && threadIdx.x < TILE; warp++)
        sum += of_warp[warp][threadIdx.x];
    return sum;
}

KERNEL {
    const count tile = (count)blockIdx.x * TILE;
    const count first_column = tile + threadIdx.x % ACROSS * WIDTH;
    floats sums = {};
    if (first_column < COLUMNS) {
#pragma unroll 4
        for (count row = blockIdx.y * DOWN + threadIdx.x / ACROSS; row < ROWS;
             row += gridDim.y * DOWN)
            sums = add(sums, run_chain(given, row * COLUMNS + first_column, WIDTH));
    }
    float sum = sum_down(sums);

    const count column = tile + threadIdx.x;
    const bool has_column = threadIdx.x < TILE && column < COLUMNS;
    if (gridDim.y > 1) {
        volatile float *partials = given.partials;
        if (has_column)
            partials[(count)blockIdx.y * COLUMNS + column] = sum;
        if (!is_last_block(given.tickets + blockIdx.x, gridDim.y))
            return;
        sum = 0;
#pragma unroll 8
        for (count share = 0; share < gridDim.y; share++)
            sum += has_column ? partials[share * COLUMNS + column] : 0.0f;
    }
    if (has_column)
        ((float *)given.operands[SUMS])[column] = sum;
}

#endif
