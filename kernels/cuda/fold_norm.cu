// fold_norm.cu - a warp for each row of the weight, which is a channel of the norm.
// source_images.c defines TERMS, the rows that the sums are over.
#include "prelude.cuh"

enum { DWEIGHT, G_BY_A, X_BY_A, WEIGHT, A_SUMS, G_SUMS, SCALE, SAVED, DSCALE, FACTORS };

KERNEL {
    const count row = ((count)blockIdx.x * BLOCK + threadIdx.x) / WARP;
    const unsigned first = row < ROWS ? threadIdx.x % WARP * WIDTH : COLUMNS;
    const auto of_row = [&](int operand, count start = 0) {
        return row < ROWS ? load_one<f32>(given.operands[operand], start + row) : 0.0f;
    };
    const auto at = [&](int operand, unsigned column) {
        return load<f32>(given.operands[operand], (operand == A_SUMS ? 0 : row * COLUMNS) + column);
    };
    const float g_mean = of_row(G_SUMS) * (1.0f / TERMS);
    const float inverse = of_row(SAVED, ROWS);
    float x_mean = 0, along = 0;
    for (unsigned column = first; column < COLUMNS; column += WARP * WIDTH) {
        const floats w = at(WEIGHT, column), sums = at(A_SUMS, column), g = at(G_BY_A, column);
        EACH(j) x_mean += w.of[j] * sums.of[j];
        EACH(j) along += w.of[j] * (g.of[j] - g_mean * sums.of[j]);
    }
    x_mean = reduce<sum_of, WARP>(x_mean) * (1.0f / TERMS);
    const float dscale = reduce<sum_of, WARP>(along) * inverse;
    const float of_g = of_row(SCALE) * inverse;
    const float of_x = -of_g * inverse * dscale * (1.0f / TERMS);
    for (unsigned column = first; column < COLUMNS; column += WARP * WIDTH) {
        const floats w = at(WEIGHT, column), sums = at(A_SUMS, column);
        const floats g = at(G_BY_A, column), x = at(X_BY_A, column);
        floats dweight, for_g, for_x;
        EACH(j) {
            dweight.of[j] =
                of_g * (g.of[j] - g_mean * sums.of[j]) + of_x * (x.of[j] - x_mean * sums.of[j]);
            for_g.of[j] = of_g * w.of[j];
            for_x.of[j] = of_x * w.of[j];
        }
        store<f32>(given.operands[DWEIGHT], row * COLUMNS + column, dweight);
        store<IN>(given.operands[FACTORS], row * COLUMNS + column, for_g);
        store<IN>(given.operands[FACTORS], ELEMENTS + row * COLUMNS + column, for_x);
    }
    if (first == 0) {
        store<f32>(given.operands[DSCALE], row, vector<1>{dscale});
        store<IN>(given.operands[FACTORS], 2 * ELEMENTS + row,
                  vector<1>{-of_g * g_mean - of_x * x_mean});
    }
}
