/* reference.h - every op in plain fp64: the truth that the variants are held to. */
#ifndef KERNELS_REFERENCE_H
#define KERNELS_REFERENCE_H

#include "kernels/problem.h"

/* Operands of reals are arrays of double here. Labels and the control keep their form. */
void reference_run(const kernel_problem *problem, void *const *operands);

#endif
