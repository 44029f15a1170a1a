/* answers.h - what a spec says that its kernel must compute: its ReferenceArguments, and for the
 * other outputs what its ReferenceKernel makes of the same inputs. */
#ifndef OPS_USER_KERNEL_ANSWERS_H
#define OPS_USER_KERNEL_ANSWERS_H

#include "ops/user_kernel/arguments.h"
#include "ops/user_kernel/kernel.h"

/* Start from {kernel, atol, rtol}. The answers are made when they are first needed. */
typedef struct answers {
    autotune_kernel *kernel;
    double atol, rtol; /* if either is set: for an answer without a threshold of its own */
    bool made;
    void *expected[T1_MOST_ARGUMENTS]; /* on the host */
} answers;

/* Keeps the comparison with the default variant from refusing what a listed argument's own
 * threshold allows. */
void answers_relax_check(const t1_spec *spec, size_t argument, autotune_buffers *list);

/* Fails, naming an element, unless the data holds every answer. */
autotune_status answers_verify(answers *self, const argument_data *data);
void answers_free(answers *self);

#endif
