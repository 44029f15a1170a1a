// layer_norm.cu - the norm of each row, or of its sum with a residual. source_sequences.c defines
// EPSILON, and HAS_ADDEND as 0 or 1.
#include "rows.cuh"

enum { Y, X, ADDEND, SCALE, SHIFT, SAVED, SUM }; // norm_operand

KERNEL {
    const count row = (count)blockIdx.x * ROWS_AT_ONCE + threadIdx.x / GROUP;
    const auto is_mine = [&](int i) { return row < ROWS && is_held(i); };
    const auto at = [&](int i) { return row * COLUMNS + held_column(i); };
    floats x[HELD];
    float sum = 0, squares = 0;
    EACH_HELD(i) {
        x[i] = is_mine(i) ? load<IN>(given.operands[X], at(i)) : floats{};
        if (HAS_ADDEND && is_mine(i)) {
            x[i] = add(x[i], load<IN>(given.operands[ADDEND], at(i)));
            EACH(j)
            x[i].of[j] = OUT::widen(OUT::narrow(x[i].of[j])); // as the backward pass sees it
        }
        EACH(j) sum += x[i].of[j];
    }
    const float mean = mean_of_row(sum);
    EACH_HELD(i) {
        if (is_mine(i))
            EACH(j) squares += (x[i].of[j] - mean) * (x[i].of[j] - mean);
    }
    const float inverse = rsqrtf(mean_of_row(squares) + EPSILON);
    EACH_HELD(i) {
        if (!is_mine(i))
            continue;
        const floats scale = load<f32>(given.operands[SCALE], held_column(i));
        floats y = load<f32>(given.operands[SHIFT], held_column(i));
        EACH(j) y.of[j] += (x[i].of[j] - mean) * inverse * scale.of[j];
        store<OUT>(given.operands[Y], at(i), y);
        if (HAS_ADDEND)
            store<OUT>(given.operands[SUM], at(i), x[i]);
    }
    if (row < ROWS && threadIdx.x % GROUP == 0) {
        ((float *)given.operands[SAVED])[row] = mean;
        ((float *)given.operands[SAVED])[ROWS + row] = inverse;
    }
}
