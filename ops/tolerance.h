/* tolerance.h - how far a correct kernel may be from the fp64 reference. */
#ifndef OPS_TOLERANCE_H
#define OPS_TOLERANCE_H

#include "kernels/backend.h"

/* fp32 arithmetic, relative to an operand's largest element. A narrower type adds half a unit in
 * its last place, relative to each element. */
#define ARITHMETIC_ERROR 4e-6

/* What operand 0 is rounded to: its own type, except that a GPU gives a filter's gradient in the
 * inputs' type, as PyTorch's autocast does, and then widens it. */
autotune_type result_precision(const engine *on, const kernel_problem *problem);

/* The error that every element of an operand may have, given the largest. */
double tolerance_of_elements(const kernel *subject, size_t operand, double largest);

/* The relative L2 error of a product's or a convolution's result, of sums of `terms` terms. */
double tolerance_of_norm(const kernel *subject, size_t terms);

#endif
