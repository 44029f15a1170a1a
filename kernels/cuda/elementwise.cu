// elementwise.cu - any chain of elementwise ops in one pass over memory. source.c defines:
//   CHAIN   statements that load, compute and store, and leave the last result in `x`
//   SUMS    if set, the operand for the column sums of that result, and with it
//   ACROSS  threads side by side in a row: a power of two, 32 at most
#include "columns.cuh"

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

static_assert(COLUMNS % WIDTH == 0, "rows start on whole vectors");

KERNEL {
    typedef tile<ACROSS, WIDTH> mine;
    floats sums[1] = {};
    if (mine::column() < COLUMNS) {
#pragma unroll 4
        for (count row = mine::first_row(); row < ROWS; row += mine::row_step())
            sums[0] = add(sums[0], run_chain(given, row * COLUMNS + mine::column(), WIDTH));
    }
    if (mine::sum_over_shares(given, sums))
        store<f32>(given.operands[SUMS], mine::column(), sums[0]);
}

#endif
