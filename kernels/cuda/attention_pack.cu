// attention_pack.cu - moves rows of tokens into a matrix for each head, or results back.
// source_attention.c defines the attention_layout in capitals, and BACKWARD as 0 or 1.
#include "attention_stages.h"
#include "prelude.cuh"

// blockIdx.y is the part.
KERNEL {
    if (first_element() >= ELEMENTS)
        return;
    const offset at = (offset)first_element(), row = at / COLUMNS, column = at % COLUMNS;
    const count matrix = (count)blockIdx.y * MATRICES + row / LENGTH * HEADS + column / HEAD_SIZE;
    const count packed = (matrix * LENGTH + row % LENGTH) * HEAD_PITCH + column % HEAD_SIZE;
    const count in_qkv = ((count)row * 3 + blockIdx.y) * COLUMNS + column;
    if (STAGE == STAGE_UNPACK)
        store<OUT>(given.operands[0], BACKWARD ? in_qkv : at,
                   load<f32>(given.operands[RESULTS], packed));
    else if (BACKWARD && blockIdx.y == PART_DY)
        store<f32>(given.operands[PACKED], packed, load<IN>(given.operands[1], at));
    else
        store<f32>(given.operands[PACKED], packed, load<IN>(given.operands[1 + BACKWARD], in_qkv));
}
