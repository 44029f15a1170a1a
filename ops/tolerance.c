#include "ops/tolerance.h"

#include "base/element.h"
#include "ops/operands.h"

#include <math.h>
#include <string.h>

static bool uses_tensor_cores(const kernel *subject) {
    const kernel_problem *p = &subject->problem;
    return problem_flops(p) > 0 && subject->engine->backend->is_accelerator &&
           (p->type != AUTOTUNE_F32 || p->flags & WITH_TF32);
}

/* Tensor cores truncate as they accumulate, so their error grows with the number of terms. */
static double truncation(size_t terms) {
    return 0x1p-26 * (double)terms;
}

autotune_type result_precision(const engine *on, const kernel_problem *problem) {
    return problem->op == KERNEL_CONVOLUTION_FILTER && on->backend->is_accelerator
               ? problem->type
               : problem->out_type;
}

double tolerance_of_elements(const kernel *subject, size_t operand, double largest) {
    const kernel_problem *p = &subject->problem;
    double error = (ARITHMETIC_ERROR + (operand == 0 ? subject->variant->rounding : 0)) * largest;
    if (!uses_tensor_cores(subject))
        return error;
    error += truncation(p->op == KERNEL_CONVOLUTION_FILTER ? p->rows : p->depth) * largest;
    if (result_precision(subject->engine, p) != p->out_type)
        error += element_ulp(p->type, largest) / 2;
    /* In fused attention, the weights and their gradients enter later products in the inputs' type.
     */
    if ((p->op == KERNEL_ATTENTION || p->op == KERNEL_ATTENTION_BACKWARD) && operand == 0 &&
        strncmp(subject->variant->name, "cudnn", 5) == 0)
        error += element_epsilon(p->type) * largest;
    /* An epilogue may be a second kernel, on a product that has been rounded once already. That
     * product is within a bias of the result, and GELU's slope is at most 1.13. */
    if (p->out_type != AUTOTUNE_F32 && p->flags & (WITH_BIAS | WITH_GELU | WITH_GELU_SLOPE))
        error += 1.13 * element_ulp(p->out_type, largest + LARGEST_OPERAND) / 2;
    /* Its GELU takes tanh from hardware that is good to 2^-11. The slope's formula makes up to 11
     * times as much of that, at the largest operand. */
    error += p->flags & WITH_GELU_SLOPE ? 11 * 0x1p-11 * largest : 0;
    return error + (p->flags & WITH_GELU && operand == 0 ? 0x1p-11 * largest : 0);
}

double tolerance_of_norm(const kernel *subject, size_t terms) {
    double rounding =
        result_precision(subject->engine, &subject->problem) == AUTOTUNE_F32 ? 1e-5 : 0.005;
    /* A GPU's library may add all the terms in one chain, whose roundings make a random walk. */
    if (subject->engine->backend->is_accelerator)
        rounding = fmax(rounding, 0x1p-24 * sqrt((double)terms));
    return rounding + subject->variant->rounding +
           (uses_tensor_cores(subject) ? truncation(terms) : 0);
}
