#ifndef MODEL_OPTIMIZER_H
#define MODEL_OPTIMIZER_H

#include "kernels/problem.h"

#include <autotune/model.h>

/* Validates the user's optimizer, which may be NULL, and fills in the defaults. */
autotune_status optimizer_read(const autotune_optimizer *given, update_rule *rule,
                               double *learning_rate);

/* What about it changes the work of a step, such as "adamw+clip". */
const char *optimizer_describe(const update_rule *rule, char *text, size_t size);

#endif
