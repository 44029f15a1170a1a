/* verify.h - one kernel against the fp64 reference. */
#ifndef OPS_VERIFY_H
#define OPS_VERIFY_H

#include "base/json.h"
#include "kernels/backend.h"

/* Fails, naming the operand and the element, if any is further off than its type explains. */
autotune_status verify_kernel(const kernel *subject);
/* The same, but an accelerator sends back only both ends of what the kernel may not write to. */
autotune_status verify_results(const kernel *subject);

/* stand_in.c: the same in a moment: a sample of a product's or a convolution's result, and any
 * other op at a smaller size. Many problems shrink to the same one, so `passed`, an object or NULL,
 * notes which need no second run. */
autotune_status verify_at_any_size(const kernel *subject, json_t *passed);
/* Warms any kernel of a smaller size that it would open. */
void verify_warm(const kernel *subject);

/* spot_check.c */
autotune_status verify_spots(const kernel *subject);

/* Puts the kernel's name in front of a failure. */
autotune_status verify_blame(const kernel *subject, autotune_status status);

#endif
