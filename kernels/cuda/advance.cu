// advance.cu - the scalar part of an update, as update_advance() has it for the host. source.c
// defines the fields of the update_rule in capitals, and SCALED.
#include "prelude.cuh"

INLINE void adjust_loss_scale(update_control &control) {
    control.good_steps = control.skipping ? 0 : control.good_steps + 1;
    if (control.skipping)
        control.loss_scale /= 2;
    if (control.good_steps < STEPS_BEFORE_GROWTH)
        return;
    control.good_steps = 0;
    if (isfinite(2 * control.loss_scale))
        control.loss_scale *= 2;
}

// 1 - beta^step. In this form fp32 keeps its digits, and most GPUs are very slow in fp64.
INLINE float bias_correction(float rest, float step) {
    return -expm1f(step * log1pf(-rest));
}

KERNEL {
    if (threadIdx.x != 0)
        return;
    update_control &control = *(update_control *)given.operands[0];
    const double squares = control.gradient_squares;
    control.gradient_squares = 0;
    control.skipping = SCALED && !isfinite(squares);
    if (SCALED)
        adjust_loss_scale(control);
    if (control.skipping)
        return;
    const float step = (float)++control.step;
    const float scale = CLIP_NORM / (sqrtf((float)squares) + 1e-6f);
    control.gradient_scale = CLIP_NORM == 0 || scale >= 1 ? 1.0f : scale;
    control.step_size = control.learning_rate / (ADAPTIVE ? bias_correction(REST1, step) : 1.0f);
    control.second_correction = ADAPTIVE ? 1 / sqrtf(bias_correction(REST2, step)) : 1.0f;
}
