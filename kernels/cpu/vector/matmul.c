/* matmul.c - our own product of matrices in memory. */
#include "kernels/cpu/vector/product.h"

static double matmul_part(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    bool a_turned = p->flags & WITH_A_TRANSPOSED;
    bool b_turned = p->flags & WITH_B_TRANSPOSED;
    product whole = {
        p->rows,
        p->columns,
        p->depth,
        NAMED(plain_matrix)(at->operands[1], p->type, a_turned ? p->rows : p->depth, a_turned),
        NAMED(plain_matrix)(at->operands[2], p->type, b_turned ? p->depth : p->columns, b_turned),
        NAMED(finish_plain),
        at->operands[0],
        p->out_type,
        p->flags & WITH_BIAS ? at->operands[3] : NULL,
        p->flags & WITH_RELU,
        .type = p->type};
    NAMED(multiply)(&whole, at);
    return 0;
}

void NAMED(matmul)(const kernel *self, void *const *operands) {
    run_parts(self, operands, NAMED(product_parts)(self), matmul_part);
}
