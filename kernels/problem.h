/* problem.h - what a kernel is asked to compute, in terms that every back end shares.
 *
 * Matrices are row-major and dense. Arithmetic is fp32 whatever the operands' type. */
#ifndef KERNELS_PROBLEM_H
#define KERNELS_PROBLEM_H

#include "kernels/control.h"

#include <autotune.h>
#include <stdbool.h>

enum { MOST_OPERANDS = 8, LONGEST_CHAIN = 4, PROBLEM_NAME_SIZE = 128 };

/* With each op, its operands in order. Those in brackets exist only under a flag. */
typedef enum kernel_op {
    KERNEL_MATMUL,                 /* c, a, b, [bias], [c before GELU, or the sums of a] */
    KERNEL_CAST,                   /* y, x */
    KERNEL_RELU,                   /* y, x */
    KERNEL_GELU,                   /* y, x; the tanh form */
    KERNEL_ADD,                    /* y, a, b */
    KERNEL_RELU_BACKWARD,          /* dx, dy, y, [column sums of dx] */
    KERNEL_GELU_BACKWARD,          /* dx, dy, x, [column sums of dx] */
    KERNEL_COLUMN_SUM,             /* sums, x */
    KERNEL_CROSS_ENTROPY,          /* mean loss, logits, labels, [dlogits], [control] */
    KERNEL_CROSS_ENTROPY_BACKWARD, /* dlogits, logits, labels, none, [control] */
    KERNEL_SUM_SQUARES,            /* control, gradients; adds to control's sum */
    KERNEL_ADVANCE,                /* control; starts an update */
    KERNEL_UPDATE,                 /* weights, gradients, control, [first], [second], [cast copy] */
    KERNEL_CHAIN,                  /* y, x, and those that its links name */
    KERNEL_OPS
} kernel_op;

typedef enum kernel_flag {
    WITH_A_TRANSPOSED = 1 << 0,
    WITH_B_TRANSPOSED = 1 << 1,
    WITH_BIAS = 1 << 2,
    WITH_RELU = 1 << 3, /* after a product or an add */
    WITH_COLUMN_SUM = 1 << 4,
    WITH_GRADIENT = 1 << 5,
    /* The stages of an update, in the order that they run. */
    WITH_FIRST_MOMENT = 1 << 6,
    WITH_SECOND_MOMENT = 1 << 7,
    WITH_DECAY = 1 << 8, /* AdamW's, apart from the gradient */
    WITH_STEP = 1 << 9,
    WITH_CAST = 1 << 10,
    /* Not every back end takes the rest. */
    WITH_TF32 = 1 << 11,        /* a product may round its inputs to ten bits */
    WITH_NARROW_BIAS = 1 << 12, /* the bias has the product's type */
    WITH_GELU = 1 << 13,        /* after a product */
    WITH_A_SUM = 1 << 14,       /* a product also sums a, which is transposed, over the depth */
    WITH_LINKS = 1 << 15,       /* every chain has it */
    /* The loss's gradient is multiplied by the scale; summing squares divides it out again, in
     * place; and advancing skips the update, and lowers the scale, if that sum is not finite. */
    WITH_LOSS_SCALE = 1 << 16,
    OPTIONAL_FLAGS = 2 * WITH_LOSS_SCALE - WITH_TF32
} kernel_flag;

typedef struct precision {
    const char *name;
    autotune_type type; /* of activations, and of the weights that products read */
    unsigned flags;     /* WITH_TF32 or WITH_LOSS_SCALE, for the ops that take them */
} precision;

/* Every precision that any device offers, the baseline first. */
enum { PRECISION_FP32, PRECISION_TF32, PRECISION_BF16, PRECISION_FP16, PRECISIONS };
extern const precision precisions[PRECISIONS];

typedef struct update_rule {
    bool adaptive;      /* Adam, not SGD */
    float beta1, beta2; /* for SGD, beta1 is the momentum */
    float rest1, rest2; /* what the new gradient weighs: 1 - beta, rounded only once; 1 for SGD */
    float epsilon;
    float gradient_decay; /* weight decay that joins the gradient */
    float weight_decay;   /* AdamW's */
    float clip_norm;      /* 0 for none */
} update_rule;

/* One elementwise op on a running value, which starts as operand 1 and stays fp32 throughout. */
typedef struct chain_link {
    unsigned char op;    /* from KERNEL_CAST to KERNEL_GELU_BACKWARD */
    bool relu;           /* after an add */
    unsigned char other; /* the operand that is its second input; 0 for the running value */
    unsigned char store; /* an operand that keeps its result, or 0 */
} chain_link;

/* The last link's result is operand 0. */
typedef struct kernel_chain {
    chain_link links[LONGEST_CHAIN];
    unsigned char length;
    unsigned char sums; /* the operand for the column sums of that result, or 0 */
} kernel_chain;

typedef struct kernel_problem {
    kernel_op op;
    autotune_type type;     /* of the inputs; biases, sums, the loss and updates are fp32 */
    autotune_type out_type; /* of a product, a cast, a chain, or an update's cast copy */
    size_t rows, columns;
    size_t depth; /* a product's inner size */
    unsigned flags;
    update_rule rule;
    kernel_chain chain;
} kernel_problem;

typedef struct operand_shape {
    size_t count; /* 0: this problem has no such operand */
    autotune_type type;
    bool read, written;
    enum { HOLDS_REALS, HOLDS_SQUARES, HOLDS_LABELS, HOLDS_CONTROL } holds;
} operand_shape;

void problem_operands(const kernel_problem *problem, operand_shape shapes[MOST_OPERANDS]);
size_t operand_size(const operand_shape *shape);

/* Whether operand 0 may be the same memory as an input of its size. */
bool problem_works_in_place(const kernel_problem *problem);

/* chain.c */
bool problem_is_elementwise(const kernel_problem *problem);
/* Any elementwise problem as a chain, over the same operands. */
kernel_chain problem_chain(const kernel_problem *problem);

const char *kernel_op_name(kernel_op op);

/* Such as "matmul_bf16_128x1024x784_bt_bias". It names knobs and cache entries: never change it. */
const char *problem_name(const kernel_problem *problem, char name[PROBLEM_NAME_SIZE]);

/* The flags of the stages that a rule has. */
unsigned update_stages(const update_rule *rule);

/* The scalar part of an update, for back ends whose control is in host memory. */
void update_advance(const kernel_problem *problem, update_control *control);

#endif
