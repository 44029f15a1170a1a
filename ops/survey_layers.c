/* survey_layers.c - every form of the ops over sequences and images. */
#include "ops/survey.h"

#include "base/array.h"
#include "base/error.h"

static autotune_status offer_each(const layer_survey *self, kernel_problem problem,
                                  const unsigned *forms, size_t count) {
    unsigned common = problem.flags;
    for (size_t i = 0; i < count; i++) {
        problem.flags = common | forms[i];
        TRY(self->visit(self->context, &problem));
    }
    return AUTOTUNE_OK;
}

#define OFFER(self, problem, ...)                                                                  \
    TRY(offer_each(self, problem, (const unsigned[]){__VA_ARGS__},                                 \
                   sizeof((const unsigned[]){__VA_ARGS__}) / sizeof(unsigned)))

static kernel_problem over_tokens(const layer_survey *self, kernel_op op) {
    autotune_type type = op == KERNEL_BLEND ? AUTOTUNE_F32 : self->precision->type;
    kernel_problem made = {op, type, op == KERNEL_EMBEDDING_BACKWARD ? AUTOTUNE_F32 : type,
                           (size_t)self->samples * self->height, self->channels};
    if (op == KERNEL_EMBEDDING || op == KERNEL_EMBEDDING_BACKWARD) {
        made.depth = self->width;
        made.layer = (layer_settings){self->height, .places = self->height + 2};
    } else if (op == KERNEL_ATTENTION || op == KERNEL_ATTENTION_BACKWARD) {
        made.layer = (layer_settings){self->height, self->channels % 2 ? 1 : 2};
        made.flags = self->precision->flags & WITH_TF32;
    } else if (op == KERNEL_CROSS_ENTROPY || op == KERNEL_CROSS_ENTROPY_BACKWARD) {
        made.depth = made.columns;
        made.columns = round_up(made.depth + 1, 64);
    } else {
        made.layer = (layer_settings){.stream = 5, .rate = 0.25F, .epsilon = 0.01F};
    }
    return made;
}

autotune_status survey_sequences(const layer_survey *self) {
    unsigned scaled = self->precision->flags & WITH_LOSS_SCALE;
    OFFER(self, over_tokens(self, KERNEL_CROSS_ENTROPY), 0, WITH_GRADIENT | scaled);
    OFFER(self, over_tokens(self, KERNEL_CROSS_ENTROPY_BACKWARD), scaled);
    OFFER(self, over_tokens(self, KERNEL_BLEND), 0);
    OFFER(self, over_tokens(self, KERNEL_DROPOUT), 0);
    OFFER(self, over_tokens(self, KERNEL_EMBEDDING), 0, WITH_POSITIONS);
    OFFER(self, over_tokens(self, KERNEL_EMBEDDING_BACKWARD), 0, WITH_POSITIONS | WITH_ADDEND);
    OFFER(self, over_tokens(self, KERNEL_ATTENTION), 0, WITH_CAUSAL);
    OFFER(self, over_tokens(self, KERNEL_ATTENTION_BACKWARD), 0, WITH_CAUSAL);
    OFFER(self, over_tokens(self, KERNEL_LAYER_NORM), 0, WITH_ADDEND);
    OFFER(self, over_tokens(self, KERNEL_LAYER_NORM_BACKWARD), 0, WITH_ADDEND);
    return AUTOTUNE_OK;
}

/* As the compiler would lay it out. */
static image_shape laid_out(unsigned channels, unsigned height, unsigned width, unsigned block) {
    if (block == 0 || height * width == 1)
        block = channels;
    return (image_shape){channels, height, width, channels % block ? 1 : block};
}

typedef struct window {
    unsigned height, width, stride, padding;
} window;

static kernel_problem over_images(const layer_survey *self, kernel_op op, window at) {
    image_geometry image = {
        self->samples,    laid_out(self->channels, self->height, self->width, self->block),
        {self->channels}, at.height,
        at.width,         at.stride,
        at.padding};
    kernel_problem made = image_problem(op, self->precision->type, image);
    bool mixes = problem_is_convolution(&made);
    image.y = laid_out(mixes ? self->out_channels : self->channels, made.image.y.height,
                       made.image.y.width, self->block);
    made = image_problem(op, self->precision->type, image);
    made.flags = mixes ? self->precision->flags & ROUNDING_FLAGS : 0;
    if (op == KERNEL_BATCH_NORM || op == KERNEL_BATCH_NORM_BACKWARD)
        made.layer = (layer_settings){.rate = 0.25F, .epsilon = 0.01F};
    return made;
}

static bool fits(const layer_survey *self, window at) {
    return at.height <= self->height + 2 * at.padding && at.width <= self->width + 2 * at.padding;
}

static autotune_status survey_convolutions(const layer_survey *self) {
    const window windows[] = {{3, 3, 1, 1}, {3, 3, 2, 1}, {1, 1, 2, 0},
                              {7, 7, 2, 3}, {2, 3, 1, 0}, {3, 3, 1, 0}};
    for (size_t i = 0; i < COUNT_OF(windows); i++) {
        if (!fits(self, windows[i]))
            continue;
        OFFER(self, over_images(self, KERNEL_CONVOLUTION, windows[i]), i >= 4 ? WITH_BIAS : 0U);
        OFFER(self, over_images(self, KERNEL_CONVOLUTION_DATA, windows[i]), 0);
        OFFER(self, over_images(self, KERNEL_CONVOLUTION_FILTER, windows[i]), 0);
    }
    return AUTOTUNE_OK;
}

static autotune_status survey_pools(const layer_survey *self) {
    const window windows[] = {{3, 3, 2, 1}, {2, 2, 2, 0}, {self->height, self->width, 1, 0}};
    for (size_t i = 0; i < COUNT_OF(windows); i++)
        for (kernel_op op = i == 2 ? KERNEL_AVERAGE_POOL : KERNEL_MAX_POOL;
             op <= KERNEL_AVERAGE_POOL_BACKWARD && fits(self, windows[i]); op++)
            OFFER(self, over_images(self, op, windows[i]), 0);
    return AUTOTUNE_OK;
}

static autotune_status survey_masks(const layer_survey *self) {
    kernel_problem norm = over_images(self, KERNEL_BATCH_NORM, (window){0});
    norm.flags = WITH_RELU;
    if (!(self->optional_flags & WITH_MASK) || !problem_takes_mask(&norm))
        return AUTOTUNE_OK;
    norm.flags |= WITH_MASK;
    OFFER(self, norm, 0, WITH_ADDEND);
    norm.op = KERNEL_BATCH_NORM_BACKWARD;
    OFFER(self, norm, 0, WITH_ADDEND, WITH_KEPT, WITH_ADDEND | WITH_KEPT);
    if (!(self->optional_flags & WITH_FOLDED) || norm.type != AUTOTUNE_BF16)
        return AUTOTUNE_OK;
    OFFER(self, norm, WITH_FOLDED, WITH_ADDEND | WITH_FOLDED);
    kernel_problem fold = {KERNEL_FOLD_NORM,   norm.type,      AUTOTUNE_F32,
                           self->out_channels, self->channels, norm.rows};
    OFFER(self, fold, WITH_FOLDED);
    return AUTOTUNE_OK;
}

static autotune_status survey_deferred_norms(const layer_survey *self) {
    const window pooled = {3, 3, 2, 1};
    kernel_problem norm = over_images(self, KERNEL_BATCH_NORM, (window){0});
    if (!(self->optional_flags & WITH_DEFERRED) || !problem_has_narrow_vectors(&norm))
        return AUTOTUNE_OK;
    OFFER(self, norm, WITH_DEFERRED, WITH_ADDEND | WITH_GAINS | WITH_RELU | WITH_MASK);
    OFFER(self, over_images(self, KERNEL_MAX_POOL, pooled), WITH_GAINS);
    return AUTOTUNE_OK;
}

autotune_status survey_images(const layer_survey *self) {
    const unsigned fused = WITH_ADDEND | WITH_RELU;
    OFFER(self, over_images(self, KERNEL_BATCH_NORM, (window){0}), 0, WITH_RELU, fused,
          WITH_RUNNING, WITH_RUNNING | fused);
    OFFER(self, over_images(self, KERNEL_BATCH_NORM_BACKWARD, (window){0}), 0, WITH_RELU, fused,
          WITH_RELU | WITH_KEPT, fused | WITH_KEPT);
    TRY(survey_masks(self));
    kernel_problem reorder = over_images(self, KERNEL_REORDER, (window){0});
    unsigned other = reorder.image.x.block == 1 ? self->channels : 1;
    reorder.image.y.block = other;
    OFFER(self, reorder, 0);
    reorder.image.y.block = reorder.image.x.block;
    reorder.image.x.block = other;
    OFFER(self, reorder, 0);
    TRY(survey_convolutions(self));
    TRY(survey_pools(self));
    return survey_deferred_norms(self);
}
