/* operands.h - made-up operands for running one kernel alone. */
#ifndef OPS_OPERANDS_H
#define OPS_OPERANDS_H

#include "kernels/backend.h"

enum { LARGEST_OPERAND = 4 }; /* in size, but for squares */

/* An input repeats after this many elements, so the host need hold no more of it. It is a prime, so
 * that no row or tile of a large operand repeats another. */
enum { OPERAND_PERIOD = 65521 };

typedef struct operand_set {
    engine *engine;
    operand_shape shapes[MOST_OPERANDS];
    void *periods[MOST_OPERANDS]; /* on the host, the first period of each input as it began */
    void *device[MOST_OPERANDS];  /* NULL for an operand that the problem lacks */
    void *owned[MOST_OPERANDS];   /* the same, where it did not fit in what the engine was lent */
    size_t borrowed;              /* bytes of that */
} operand_set;

/* Inputs are random, the same each time; outputs are NaN. Free the set in any case, and before
 * the next is made. It leaves NaN in what it borrowed, as a check wants of scratch. */
autotune_status operands_make(operand_set *self, engine *on, const kernel_problem *problem);
/* A whole operand as it was made, without asking the device. */
void operands_recall(const operand_set *self, size_t operand, void *host);
void operands_free(operand_set *self);

#endif
