#include "bench/mutations/optimizer.h"

#include <math.h>

enum { WARM_UP = 8, VECTOR = 8 };

/* PyTorch's defaults. The clip is near the gradient's norm, so it acts in some steps only. */
static const float peak_rate = 1e-3F, epsilon = 1e-8F, weight_decay = 0.01F, clip_norm = 2.2F;

void optimizer_cast(arithmetic by, parameter *of) {
    for (size_t i = 0; i < of->count; i++)
        of->cast[i] = rounded(by, of->value[i]);
    for (size_t i = 0; by.planted == CAST_TRUNCATES && i < of->count; i++)
        of->cast[i] = truncated(of->value[i]);
}

static float clip_factor(arithmetic by, const parameter *first, size_t count) {
    float squares = 0;
    for (size_t n = 0; n < count; n++) {
        size_t p = by.fused ? count - 1 - n : n;
        for (size_t i = 0; i < first[p].count && (by.planted != CLIP_OMITS_TENSOR || p != DOWN);
             i++)
            squares += first[p].gradient[i] * first[p].gradient[i];
    }
    float factor = by.planted == CLIP_DROPPED ? 1 : clip_norm / (sqrtf(squares) + 1e-6F);
    return by.planted == CLIP_SCALES_UP ? factor : fminf(factor, 1);
}

typedef struct settings {
    float rate, beta1, beta2, first_correction, second_correction, clip, decay;
} settings;

static settings settings_at(bug planted, float step, bool starts_at_zero) {
    float warmed = fmaxf(0, step - (float)(starts_at_zero + (planted == SCHEDULE_LATE)));
    settings now = {peak_rate * fminf(1, warmed / WARM_UP), planted == WRONG_BETA1 ? 0.85F : 0.9F,
                    planted == WRONG_BETA2 ? 0.95F : 0.999F};
    step += (float)(planted == CORRECTION_AHEAD);
    now.first_correction = planted == FIRST_UNCORRECTED ? 1 : 1 - powf(now.beta1, step);
    now.second_correction = planted == SECOND_UNCORRECTED ? 1 : 1 - powf(now.beta2, step);
    return now;
}

static float denominator(arithmetic by, const settings *now, float second) {
    if (by.planted == EPSILON_IN_ROOT)
        return sqrtf(second / now->second_correction + epsilon);
    if (by.planted == EPSILON_UNCORRECTED)
        return (sqrtf(second) + epsilon) / sqrtf(now->second_correction);
    return epsilon + (by.fused ? sqrtf(second) / sqrtf(now->second_correction)
                               : sqrtf(second / now->second_correction));
}

static float shrinkage(bug planted, const settings *now) {
    if (planted == DECAY_DROPPED || planted == DECAY_COUPLED)
        return 0;
    if (planted == DECAY_WITHOUT_RATE)
        return now->decay;
    return now->decay * (planted == DECAY_UNSCHEDULED ? peak_rate : now->rate);
}

static void update_parameter(arithmetic by, const settings *now, parameter *of) {
    bug planted = by.planted;
    float shrink = shrinkage(planted, now);
    size_t count = of->count - (planted == UPDATE_TAIL ? of->count % VECTOR : 0);
    for (size_t i = 0; i < count; i++) {
        float gradient = now->clip * of->gradient[i];
        gradient += planted == DECAY_COUPLED ? now->decay * of->value[i] : 0;
        float squared = planted == SECOND_UNCLIPPED ? of->gradient[i] : gradient;
        float first = now->beta1 * of->first[i] + (1 - now->beta1) * gradient;
        float second = now->beta2 * of->second[i] + (1 - now->beta2) * squared * squared;
        of->first[i] = planted == MOMENTS_IN_BF16 ? to_bf16(first) : first;
        if (planted != SECOND_UNSTORED)
            of->second[i] = planted == MOMENTS_IN_BF16 ? to_bf16(second) : second;
        if (planted == NESTEROV)
            first = now->beta1 * first + (1 - now->beta1) * gradient;
        float move = now->rate * first / now->first_correction / denominator(by, now, second);
        of->value[i] = by.fused ? of->value[i] - (move + shrink * of->value[i])
                                : of->value[i] * (1 - shrink) - move;
    }
}

void optimizer_update(arithmetic by, parameter *all, uint64_t *updates, bool starts_at_zero) {
    bug planted = by.planted;
    *updates += planted != COUNTER_FROZEN || *updates < 4;
    settings now = settings_at(planted, (float)*updates, starts_at_zero);
    now.clip = clip_factor(by, all, PARAMETERS);
    for (size_t p = 0; p < PARAMETERS; p++) {
        now.decay = parameter_forms[p].rows > 1 || planted == DECAY_EVERYWHERE ? weight_decay : 0;
        if (planted == CLIP_EACH)
            now.clip = clip_factor(by, all + p, 1);
        if (planted == CAST_BEHIND)
            optimizer_cast(by, all + p);
        update_parameter(by, &now, all + p);
        if (planted != CAST_BEHIND && planted != CAST_NEVER_RENEWED &&
            (planted != ONE_CAST_STALE || p != UP))
            optimizer_cast(by, all + p);
    }
}
