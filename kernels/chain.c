/* chain.c - elementwise ops as links of a chain, and chains joined end to end. */
#include "kernels/problem.h"

bool problem_is_elementwise(const kernel_problem *problem) {
    return (problem->op >= KERNEL_CAST && problem->op <= KERNEL_GELU_BACKWARD) ||
           problem->op == KERNEL_CHAIN;
}

kernel_chain problem_chain(const kernel_problem *problem) {
    if (problem->op == KERNEL_CHAIN)
        return problem->chain;
    kernel_chain one = {.length = 1, .sums = problem->flags & WITH_COLUMN_SUM ? 3 : 0};
    one.links[0] = (chain_link){.op = (unsigned char)problem->op,
                                .relu = problem->flags & WITH_RELU,
                                .other = problem->op >= KERNEL_ADD ? 2 : 0};
    return one;
}
