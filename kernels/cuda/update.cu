// update.cu - any run of an update's stages in one pass. source.c defines the fields of the
// update_rule in capitals, and as 0 or 1:
//   FIRST_MOMENT, SECOND_MOMENT, DECAY, STEP, CAST   the stages to run
//   HAS_FIRST                                        whether the rule keeps a first moment
#include "prelude.cuh"

constexpr bool READS_GRADIENT = FIRST_MOMENT || SECOND_MOMENT || (STEP && !HAS_FIRST);

KERNEL {
    const count at = first_element();
    if (at >= ELEMENTS)
        return;
    const count left = elements_left(at);
    const update_control *control = (const update_control *)given.operands[2];
    // A skipped step still loads and stores everything, so it can never be timed as a win.
    const bool skipping = control->skipping;
    const float gradient_scale = control->gradient_scale;
    const float decay = control->learning_rate * WEIGHT_DECAY;
    const float step_size = control->step_size;
    const float second_correction = control->second_correction;

    floats weight = {}, gradient = {}, first = {}, second = {};
    if (DECAY || STEP || CAST || GRADIENT_DECAY != 0)
        weight = load<f32>(given.operands[0], at, left);
    if (READS_GRADIENT)
        gradient = load<f32>(given.operands[1], at, left);
    if (HAS_FIRST && (FIRST_MOMENT || STEP))
        first = load<f32>(given.operands[3], at, left);
    if (ADAPTIVE && (SECOND_MOMENT || STEP))
        second = load<f32>(given.operands[4], at, left);

    EACH(j) {
        float w = weight.of[j], m = first.of[j], v = second.of[j];
        const float g = gradient.of[j] * gradient_scale + GRADIENT_DECAY * w;
        if (FIRST_MOMENT)
            m = BETA1 * m + REST1 * g;
        if (SECOND_MOMENT)
            v = BETA2 * v + REST2 * g * g;
        if (DECAY)
            w -= decay * w;
        if (STEP && ADAPTIVE)
            w -= step_size * (m / (sqrtf(v) * second_correction + EPSILON));
        if (STEP && !ADAPTIVE)
            w -= step_size * (HAS_FIRST ? m : g);
        weight.of[j] = skipping ? weight.of[j] : w;
        first.of[j] = skipping ? first.of[j] : m;
        second.of[j] = skipping ? second.of[j] : v;
    }

    if (DECAY || STEP)
        store<f32>(given.operands[0], at, weight, left);
    if (FIRST_MOMENT)
        store<f32>(given.operands[3], at, first, left);
    if (SECOND_MOMENT)
        store<f32>(given.operands[4], at, second, left);
    if (CAST)
        store<OUT>(given.operands[5], at, weight, left);
}
