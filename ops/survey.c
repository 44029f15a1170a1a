#include "ops/survey.h"

#include "base/array.h"
#include "base/error.h"

static autotune_status offer(const survey *self, kernel_problem problem) {
    if (problem.flags & OPTIONAL_FLAGS & ~self->optional_flags)
        return AUTOTUNE_OK;
    if (problem.op != KERNEL_ADVANCE) {
        problem.rows = self->rows;
        problem.columns = self->columns;
    }
    return self->visit(self->context, &problem);
}

static autotune_status survey_products(const survey *self) {
    autotune_type type = self->precision->type;
    unsigned bias =
        WITH_BIAS | (type == AUTOTUNE_F32 ? 0 : self->optional_flags & WITH_NARROW_BIAS);
    const unsigned forms[] = {0,
                              WITH_A_TRANSPOSED,
                              WITH_A_TRANSPOSED | WITH_A_SUM,
                              WITH_B_TRANSPOSED,
                              WITH_B_TRANSPOSED | bias,
                              WITH_B_TRANSPOSED | WITH_RELU,
                              WITH_B_TRANSPOSED | WITH_RELU | bias,
                              WITH_B_TRANSPOSED | WITH_GELU,
                              WITH_B_TRANSPOSED | WITH_GELU | bias,
                              WITH_RESIDUAL,
                              WITH_B_TRANSPOSED | WITH_RESIDUAL | bias,
                              WITH_GELU_SLOPE};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        kernel_problem product = {
            KERNEL_MATMUL, type, forms[i] & WITH_A_TRANSPOSED ? AUTOTUNE_F32 : type,
            .depth = self->depth, .flags = forms[i] | (self->precision->flags & ROUNDING_FLAGS)};
        if (type != AUTOTUNE_F32 || !(forms[i] & (WITH_GELU | BOLD_FLAGS)))
            TRY(offer(self, product));
    }
    return AUTOTUNE_OK;
}

static autotune_status survey_others(const survey *self) {
    const autotune_type f32 = AUTOTUNE_F32;
    autotune_type type = self->precision->type;
    unsigned scaled = self->precision->flags & WITH_LOSS_SCALE;
    const kernel_chain forward = {
        {{KERNEL_CAST, .store = 2}, {KERNEL_GELU}, {KERNEL_ADD}, {KERNEL_ADD, true, 3}}, 4};
    const kernel_chain backward = {
        {{KERNEL_ADD, .other = 2, .store = 4}, {KERNEL_RELU_BACKWARD, .other = 3}}, 2, .sums = 5};
    const kernel_problem forms[] = {
        {KERNEL_CAST, f32, type, .flags = 0},
        {KERNEL_RELU, type, type, .flags = 0},
        {KERNEL_GELU, type, type, .flags = 0},
        {KERNEL_ADD, type, type, .flags = 0},
        {KERNEL_ADD, type, type, .flags = WITH_RELU},
        {KERNEL_RELU_BACKWARD, type, type, .flags = 0},
        {KERNEL_RELU_BACKWARD, type, type, .flags = WITH_COLUMN_SUM},
        {KERNEL_GELU_BACKWARD, type, type, .flags = 0},
        {KERNEL_GELU_BACKWARD, type, type, .flags = WITH_COLUMN_SUM},
        {KERNEL_CHAIN, f32, type, .flags = WITH_LINKS, .chain = forward},
        {KERNEL_CHAIN, type, type, .flags = WITH_LINKS, .chain = backward},
        {KERNEL_COLUMN_SUM, type, type, .flags = 0},
        {KERNEL_CROSS_ENTROPY, type, type, .flags = 0},
        {KERNEL_CROSS_ENTROPY, type, type, .flags = WITH_GRADIENT | scaled},
        {KERNEL_CROSS_ENTROPY, type, type, .flags = WITH_GRADIENT | scaled, .all_rows = 9000},
        {KERNEL_CROSS_ENTROPY_BACKWARD, type, type, .flags = scaled},
        {KERNEL_SUM_SQUARES, f32, f32, .flags = scaled},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        TRY(offer(self, forms[i]));
    return AUTOTUNE_OK;
}

static autotune_status survey_update(const survey *self, const update_rule *rule) {
    const autotune_type f32 = AUTOTUNE_F32;
    autotune_type type = self->precision->type;
    unsigned stages = update_stages(rule);
    TRY(offer(self,
              (kernel_problem){KERNEL_ADVANCE, f32, f32,
                               .flags = self->precision->flags & WITH_LOSS_SCALE, .rule = *rule}));
    TRY(offer(self,
              (kernel_problem){KERNEL_UPDATE, f32, type,
                               .flags = stages | (type == f32 ? 0 : WITH_CAST), .rule = *rule}));
    if (self->optional_flags & WITH_UPDATE && rule->clip_norm == 0)
        TRY(offer(self, (kernel_problem){KERNEL_MATMUL, type, f32, .depth = self->depth,
                                         .flags = WITH_A_TRANSPOSED | WITH_UPDATE, .rule = *rule}));
    for (unsigned stage = WITH_FIRST_MOMENT; stage <= WITH_STEP; stage *= 2)
        if (stages & stage)
            TRY(offer(self,
                      (kernel_problem){KERNEL_UPDATE, f32, f32, .flags = stage, .rule = *rule}));
    return AUTOTUNE_OK;
}

autotune_status survey_problems(const survey *self) {
    const update_rule rules[] = {
        {.rest1 = 1, .gradient_decay = 0.1F},
        {.beta1 = 0.9F, .rest1 = 1, .clip_norm = 1},
        {true, 0.9F, 0.99F, 0.1F, 0.01F, 1e-3F, .gradient_decay = 0.1F},
        {true, 0.9F, 0.99F, 0.1F, 0.01F, 1e-3F, .weight_decay = 0.1F, .clip_norm = 1},
    };
    TRY(survey_products(self));
    TRY(survey_others(self));
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        TRY(survey_update(self, &rules[i]));
    return AUTOTUNE_OK;
}
