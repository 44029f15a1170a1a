/* update.h - an optimizer's stages on part of a tensor, for its own pass and for products. */
#ifndef KERNELS_CPU_VECTOR_UPDATE_H
#define KERNELS_CPU_VECTOR_UPDATE_H

#include "kernels/cpu/vector/vector.h"

typedef struct update_pass {
    unsigned stages;
    update_rule rule;
    update_control control;
    float *weights, *first, *second;
    const float *gradients;
    void *cast;
} update_pass;

INLINE update_pass update_pass_of(const kernel_problem *problem, void *const *operands) {
    return (update_pass){problem->flags, problem->rule, *(const update_control *)operands[2],
                         operands[0],    operands[3],   operands[4],
                         operands[1],    operands[5]};
}

void NAMED(update_span)(const update_pass *pass, span elements);

#endif
