/* op_times.h - each op's time inside the step, under other kernels than the configured ones. */
#ifndef MODEL_OP_TIMES_H
#define MODEL_OP_TIMES_H

#include "model/audit.h"

/* Start from its first member. */
typedef struct op_timer {
    audit *audit;
    struct guest *guests; /* kernels stay open, so that none is timed while it sets itself up */
    json_t *records;      /* the time that a kernel must beat to set each op's record */
} op_timer;

typedef struct op_wish {
    const char *op;     /* as executor_op_name() gives it */
    const char *kernel; /* or NULL, to leave the op alone */
    double ms; /* of all its uses. INFINITY if the kernel declines or is wrong; 0 if it was not
                  opened in time */
} op_wish;

/* Takes a step. Kernels are opened in the wishes' order, for about `seconds` at most. */
autotune_status op_timer_step(op_timer *self, autotune_trainer *trainer,
                              const autotune_batch *batch, double seconds, op_wish *wishes,
                              size_t count);
/* Closes the kernels, which is all that a new configuration needs. */
void op_timer_dismiss(op_timer *self);
void op_timer_close(op_timer *self);

#endif
