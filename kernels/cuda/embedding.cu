// embedding.cu - each token's row of the table, plus that of its place. source_sequences.c defines:
//   VOCABULARY, LENGTH  the table's rows, and the tokens in a sample
//   HAS_POSITIONS       0 or 1
#include "prelude.cuh"

enum { Y, TOKENS, TABLE, POSITIONS };

KERNEL {
    if (first_element() >= ELEMENTS)
        return;
    const offset at = (offset)first_element(), row = at / COLUMNS, column = at % COLUMNS;
    const unsigned token = ((const unsigned *)given.operands[TOKENS])[row];
    // The host cannot check tokens that are on the GPU already. A bad one shows in the loss.
    floats y;
    EACH(j) y.of[j] = NOT_A_NUMBER;
    if (token < VOCABULARY)
        y = load<IN>(given.operands[TABLE], (offset)token * COLUMNS + column);
    if (HAS_POSITIONS)
        y = add(y, load<IN>(given.operands[POSITIONS], row % LENGTH * COLUMNS + column));
    store<OUT>(given.operands[Y], at, y);
}
