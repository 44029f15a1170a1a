/* verify.h - one kernel against the fp64 reference. */
#ifndef OPS_VERIFY_H
#define OPS_VERIFY_H

#include "kernels/backend.h"

/* Fails, naming the operand and the element, if any is further off than its type explains. */
autotune_status verify_kernel(const kernel *subject);

/* Passes `visit` each form of each op that a model in `type` uses, at one size. */
typedef autotune_status problem_visitor(void *context, const kernel_problem *problem);
autotune_status verify_each_problem(autotune_type type, size_t rows, size_t columns, size_t depth,
                                    problem_visitor *visit, void *context);

#endif
