// layer_norm_backward.cu - the first stage makes dx, and in the same pass each block's share of the
// gradients of the scale and the shift. The second adds the shares up. source_sequences.c defines:
//   SHARES      the first stage's blocks
//   HAS_ADDEND  0 or 1
//   ACROSS      in the second stage, threads side by side
#include "columns.cuh"

enum { DX, DY, ADDEND, X, SCALE, SAVED, DSCALE, DSHIFT }; // norm_backward_operand

#if STAGE == 0

#include "rows.cuh"

struct feature_sums {
    floats dscale, dshift;
};

// Past the last row, a thread only takes part in the reductions.
INLINE void take_row(const arguments &given, count row, feature_sums (&sums)[HELD]) {
    const auto is_mine = [&](int i) { return row < ROWS && is_held(i); };
    const auto at = [&](int i) { return row * COLUMNS + held_column(i); };
    const float mean = row < ROWS ? load_one<f32>(given.operands[SAVED], row) : 0.0f;
    const float inverse = row < ROWS ? load_one<f32>(given.operands[SAVED], ROWS + row) : 0.0f;
    floats normed[HELD], scaled[HELD], dx[HELD];
    float plain = 0, along = 0;
    EACH_HELD(i) {
        normed[i] = scaled[i] = dx[i] = {};
        if (!is_mine(i))
            continue;
        const floats x = load<IN>(given.operands[X], at(i));
        const floats dy = load<IN>(given.operands[DY], at(i));
        const floats scale = load<f32>(given.operands[SCALE], held_column(i));
        if (HAS_ADDEND)
            dx[i] = load<IN>(given.operands[ADDEND], at(i));
        EACH(j) {
            normed[i].of[j] = (x.of[j] - mean) * inverse;
            scaled[i].of[j] = dy.of[j] * scale.of[j];
            plain += scaled[i].of[j];
            along += scaled[i].of[j] * normed[i].of[j];
            sums[i].dscale.of[j] += dy.of[j] * normed[i].of[j];
            sums[i].dshift.of[j] += dy.of[j];
        }
    }
    plain = mean_of_row(plain);
    along = mean_of_row(along);
    EACH_HELD(i) {
        EACH(j) dx[i].of[j] += inverse * (scaled[i].of[j] - plain - normed[i].of[j] * along);
        if (is_mine(i))
            store<OUT>(given.operands[DX], at(i), dx[i]);
    }
}

KERNEL {
    feature_sums sums[HELD];
    EACH_HELD(i) sums[i] = {};
#pragma unroll 1
    for (count top = blockIdx.x * ROWS_AT_ONCE; top < ROWS; top += SHARES * ROWS_AT_ONCE)
        take_row(given, top + threadIdx.x / GROUP, sums);
    float *share = given.partials + (count)blockIdx.x * 2 * COLUMNS;
    EACH_HELD(i) {
        const floats dscale = sum_down<GROUP>(sums[i].dscale);
        const floats dshift = sum_down<GROUP>(sums[i].dshift);
        if (threadIdx.x < GROUP && is_held(i)) {
            store<f32>(share, held_column(i), dscale);
            store<f32>(share, COLUMNS + held_column(i), dshift);
        }
    }
}

#else

// blockIdx.y tells the scale from the shift.
KERNEL {
    const offset column = tile<ACROSS, 1>::column();
    vector<1> sum = {};
    if (column < COLUMNS) {
#pragma unroll 8
        for (unsigned share = threadIdx.x / ACROSS; share < SHARES; share += BLOCK / ACROSS)
            sum.of[0] += given.partials[((count)share * 2 + blockIdx.y) * COLUMNS + column];
    }
    sum = sum_down<ACROSS>(sum);
    if (column < COLUMNS && threadIdx.x < ACROSS)
        store<f32>(blockIdx.y ? given.operands[DSHIFT] : given.operands[DSCALE], column, sum);
}

#endif
