/* matmul.c - our own product of matrices in memory. */
#include "kernels/cpu/vector/product.h"

void NAMED(matmul)(const kernel *self, void *const *operands) {
    const kernel_problem *p = &self->problem;
    bool a_turned = p->flags & WITH_A_TRANSPOSED;
    bool b_turned = p->flags & WITH_B_TRANSPOSED;
    product whole = {
        p->rows,
        p->columns,
        p->depth,
        NAMED(plain_matrix)(operands[1], p->type, a_turned ? p->rows : p->depth, a_turned),
        NAMED(plain_matrix)(operands[2], p->type, b_turned ? p->depth : p->columns, b_turned),
        .c = operands[0],
        p->out_type,
        p->flags & WITH_BIAS ? operands[3] : NULL,
        p->flags & WITH_RELU};
    NAMED(multiply)(&whole, self, operands);
}
