// blend.cu - the running mean of gradients over micro-batches.
#include "prelude.cuh"

KERNEL {
    const count at = first_element();
    if (at >= ELEMENTS)
        return;
    const count left = elements_left(at);
    const float share = ((const update_control *)given.operands[2])->share;
    floats x = load<IN>(given.operands[1], at, left);
    if (share != 1) { // the first micro-batch must not inherit the last step's overflow
        const floats mean = load<OUT>(given.operands[0], at, left);
        EACH(j) x.of[j] = mean.of[j] + share * (x.of[j] - mean.of[j]);
    }
    store<OUT>(given.operands[0], at, x, left);
}
