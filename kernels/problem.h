/* problem.h - what a kernel is asked to compute, in terms that every back end shares.
 *
 * Matrices are row-major and dense. Arithmetic is fp32 whatever the operands' type. */
#ifndef KERNELS_PROBLEM_H
#define KERNELS_PROBLEM_H

#include <autotune.h>
#include <stdbool.h>

enum { MOST_OPERANDS = 6, PROBLEM_NAME_SIZE = 128 };

/* With each op, its operands in order. Those in brackets exist only under a flag. */
typedef enum kernel_op {
    KERNEL_MATMUL,                 /* c, a, b, [bias] */
    KERNEL_CAST,                   /* y, x */
    KERNEL_RELU,                   /* y, x */
    KERNEL_GELU,                   /* y, x; the tanh form */
    KERNEL_ADD,                    /* y, a, b */
    KERNEL_RELU_BACKWARD,          /* dx, dy, y, [column sums of dx] */
    KERNEL_GELU_BACKWARD,          /* dx, dy, x, [column sums of dx] */
    KERNEL_COLUMN_SUM,             /* sums, x */
    KERNEL_CROSS_ENTROPY,          /* mean loss, logits, labels, [dlogits] */
    KERNEL_CROSS_ENTROPY_BACKWARD, /* dlogits, logits, labels */
    KERNEL_SUM_SQUARES,            /* control, gradients; adds to control's sum */
    KERNEL_ADVANCE,                /* control; starts an update */
    KERNEL_UPDATE,                 /* weights, gradients, control, [first], [second], [cast copy] */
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
    WITH_CAST = 1 << 10
} kernel_flag;

typedef struct update_rule {
    bool adaptive;      /* Adam, not SGD */
    float beta1, beta2; /* for SGD, beta1 is the momentum */
    float rest1, rest2; /* what the new gradient weighs: 1 - beta, rounded only once; 1 for SGD */
    float epsilon;
    float gradient_decay; /* weight decay that joins the gradient */
    float weight_decay;   /* AdamW's */
    float clip_norm;      /* 0 for none */
} update_rule;

/* What changes from step to step. It lives on the device, so that a captured step can replay. */
typedef struct update_control {
    double gradient_squares;
    int64_t step;
    float learning_rate;
    /* Set by KERNEL_ADVANCE. */
    float gradient_scale, step_size, second_correction;
} update_control;

typedef struct kernel_problem {
    kernel_op op;
    autotune_type type;     /* of the inputs; biases, sums, the loss and updates are fp32 */
    autotune_type out_type; /* of a product, a cast, or an update's cast copy */
    size_t rows, columns;
    size_t depth; /* a product's inner size */
    unsigned flags;
    update_rule rule;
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

const char *kernel_op_name(kernel_op op);

/* Such as "matmul_bf16_128x1024x784_bt_bias". It names knobs and cache entries: never change it. */
const char *problem_name(const kernel_problem *problem, char name[PROBLEM_NAME_SIZE]);

/* The flags of the stages that a rule has. */
unsigned update_stages(const update_rule *rule);

/* The scalar part of an update, for back ends whose control is in host memory. */
void update_advance(const update_rule *rule, update_control *control);

#endif
