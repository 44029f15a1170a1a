// embedding_backward.cu - each row of the table gathers its gradients in the batch's order, since
// adding floats atomically would not repeat. The first stage notes where each token first and last
// occurs, so that the second searches only there. source_sequences.c defines:
//   VOCABULARY, LENGTH  the table's rows, and the tokens in a sample
//   PLACES              the rows of the table of positions, or 0
//   HAS_ADDEND          0 or 1
#include "prelude.cuh"

enum { DTABLE, DY, ADDEND, TOKENS, DPOSITIONS };

// Both only grow, from the zeros that stand for a token that does not occur.
struct occurrences {
    unsigned from_end; // ROWS less the first row
    unsigned end;
};

#if STAGE == 0

KERNEL {
    const count row = (count)blockIdx.x * BLOCK + threadIdx.x;
    const unsigned token = row < ROWS ? ((const unsigned *)given.operands[TOKENS])[row] : ~0u;
    if (token < VOCABULARY) {
        occurrences *span = (occurrences *)given.tickets + token;
        atomicMax(&span->from_end, (unsigned)(ROWS - row));
        atomicMax(&span->end, (unsigned)row + 1);
    }
#if PLACES
    constexpr count SAMPLE = (count)LENGTH * COLUMNS;
    const count at = first_element();
    floats sum = {};
    if (at < SAMPLE) {
#pragma unroll 8
        for (unsigned sample = 0; sample < ROWS / LENGTH; sample++)
            sum = add(sum, load<IN>(given.operands[DY], sample * SAMPLE + at));
    }
    if (at < (count)PLACES * COLUMNS)
        store<f32>(given.operands[DPOSITIONS], at, sum);
#endif
}

#else

// Adds the rows of dy that the bits of `found` stand for. Several loads are under way at once,
// because a common token's chain of them is the longest thing that this kernel does.
INLINE floats add_rows(floats sum, const void *dy, count at, unsigned found) {
    constexpr int AT_ONCE = 4;
    while (found) {
        floats rows[AT_ONCE] = {};
        EACH_OF(k, AT_ONCE) {
            if (found)
                rows[k] = load<IN>(dy, at + (count)(__ffs(found) - 1) * COLUMNS);
            found &= found - 1;
        }
        EACH_OF(k, AT_ONCE) sum = add(sum, rows[k]);
    }
    return sum;
}

// A block for each row of the table.
KERNEL {
    const unsigned *tokens = (const unsigned *)given.operands[TOKENS];
    const unsigned token = blockIdx.x, lane = threadIdx.x % WARP;
    occurrences *noted = (occurrences *)given.tickets + token;
    const occurrences span = *noted;
    const auto is_mine = [&](unsigned row) { return row < span.end && tokens[row] == token; };
#pragma unroll 1
    for (unsigned start = 0; start < COLUMNS; start += BLOCK * WIDTH) {
        const unsigned column = start + threadIdx.x * WIDTH;
        const count at = (count)token * COLUMNS + column;
        const bool inside = column < COLUMNS;
        floats sum = HAS_ADDEND && inside ? load<f32>(given.operands[ADDEND], at) : floats{};
        unsigned row = ROWS - span.from_end;
        for (bool mine = is_mine(row + lane); row < span.end; row += WARP) {
            const unsigned found = __ballot_sync(WHOLE_WARP, mine);
            mine = is_mine(row + WARP + lane);
            if (inside)
                sum = add_rows(sum, given.operands[DY], (count)row * COLUMNS + column, found);
        }
        if (inside)
            store<f32>(given.operands[DTABLE], at, sum);
    }
    __syncthreads();
    if (threadIdx.x == 0 && span.end)
        *noted = {};
}

#endif
