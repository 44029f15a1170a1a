// sum_squares.cu - adds the gradients' squares to the control's sum. With SCALED, it first divides
// them by the loss scale, in place; an overflow then shows as a sum that is not finite.
#include "prelude.cuh"

KERNEL {
    update_control *control = (update_control *)given.operands[0];
    const float unscale = SCALED ? 1 / control->loss_scale : 1.0f; // exact: a power of two
    float sum = 0;
#pragma unroll 4
    for (count at = first_element(); at < ELEMENTS; at += (count)gridDim.x * BLOCK * WIDTH) {
        floats x = load<f32>(given.operands[1], at, elements_left(at));
        EACH(j) x.of[j] *= unscale;
        EACH(j) sum += x.of[j] * x.of[j];
        if (SCALED)
            store<f32>(given.operands[1], at, x, elements_left(at));
    }
    if (sum_over_grid(given, sum))
        control->gradient_squares += sum;
}
