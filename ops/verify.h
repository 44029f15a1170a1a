/* verify.h - one kernel against the fp64 reference. */
#ifndef OPS_VERIFY_H
#define OPS_VERIFY_H

#include "kernels/backend.h"

/* Fails, naming the operand and the element, if any is further off than its type explains. */
autotune_status verify_kernel(const kernel *subject);

/* The same for a problem's default kernel, at a size that the reference can do in a moment. */
autotune_status verify_problem(engine *on, const kernel_problem *problem);

#endif
