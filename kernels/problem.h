/* problem.h - what a kernel is asked to compute, in terms that every back end shares.
 *
 * Matrices are row-major and dense. Arithmetic is fp32 whatever the operands' type. */
#ifndef KERNELS_PROBLEM_H
#define KERNELS_PROBLEM_H

#include "kernels/control.h"

#include <autotune.h>
#include <stdbool.h>

/* Under WITH_UPDATE, the update's operands start here, but its gradients are operand 0. */
enum { UPDATE_OPERANDS = 4 };
enum { MOST_OPERANDS = 10, LONGEST_CHAIN = 4, PROBLEM_NAME_SIZE = 160 };

/* With each op, its operands in order. Those in brackets exist only under a flag. */
typedef enum kernel_op {
    KERNEL_MATMUL,        /* c, a, b, [bias], [GELU's input, the residual, or the sums of a] */
    KERNEL_CAST,          /* y, x */
    KERNEL_RELU,          /* y, x */
    KERNEL_GELU,          /* y, x; the tanh form */
    KERNEL_ADD,           /* y, a, b */
    KERNEL_RELU_BACKWARD, /* dx, dy, y, [column sums of dx] */
    KERNEL_GELU_BACKWARD, /* dx, dy, x, [column sums of dx] */
    KERNEL_COLUMN_SUM,    /* sums, x */
    KERNEL_CROSS_ENTROPY, /* mean loss, logits, labels, [dlogits], [control] */
    KERNEL_CROSS_ENTROPY_BACKWARD, /* dlogits, logits, labels, none, [control] */
    KERNEL_SUM_SQUARES,            /* control, gradients; adds to control's sum */
    KERNEL_ADVANCE,                /* control; starts an update */
    KERNEL_UPDATE,                 /* weights, gradients, control, [first], [second], [cast copy] */
    KERNEL_CHAIN,                  /* y, x, and those that its links name */
    KERNEL_BLEND,     /* mean, x, control; mean += share * (x - mean), or = x if the share is 1 */
    KERNEL_DROPOUT,   /* y, x, control; also its own gradient. dropout.h has the mask */
    KERNEL_FOLD_NORM, /* fold_operand */

    /* Over sequences: a row for each token. */
    KERNEL_EMBEDDING,          /* y, tokens, table, [positions]; the table has `depth` rows */
    KERNEL_EMBEDDING_BACKWARD, /* dtable, dy, [added to dtable], tokens, [dpositions] */
    /* Each row of qkv is queries, keys and values, each head after head. `totals` is
     * [sample][head][token], the log of the sum of e^score. The backward op trusts y and totals. */
    KERNEL_ATTENTION,           /* y, qkv, totals */
    KERNEL_ATTENTION_BACKWARD,  /* dqkv, dy, qkv, y, totals */
    KERNEL_LAYER_NORM,          /* norm_operand */
    KERNEL_LAYER_NORM_BACKWARD, /* norm_backward_operand */

    /* Over images. A filter is [y's channels][window's rows][its columns][x's channels]. */
    KERNEL_BATCH_NORM,            /* norm_operand */
    KERNEL_BATCH_NORM_BACKWARD,   /* norm_backward_operand */
    KERNEL_REORDER,               /* y, x; to another block */
    KERNEL_CONVOLUTION,           /* y, x, filter, [bias] */
    KERNEL_CONVOLUTION_DATA,      /* dx, dy, filter */
    KERNEL_CONVOLUTION_FILTER,    /* dfilter, dy, x */
    KERNEL_MAX_POOL,              /* y, x, choices of the first largest in each window, [gains] */
    KERNEL_MAX_POOL_BACKWARD,     /* dx, dy, choices */
    KERNEL_AVERAGE_POOL,          /* y, x; padding counts as zeros */
    KERNEL_AVERAGE_POOL_BACKWARD, /* dx, dy */
    KERNEL_OPS
} kernel_op;

/* A layer norm takes the norm of x + addend, and keeps that sum as rounded to its type. A batch
 * norm adds to its result, before the ReLU, and updates the running statistics. */
typedef enum norm_operand {
    NORM_Y,
    NORM_X,
    NORM_ADDEND,
    NORM_SCALE,
    NORM_SHIFT,
    NORM_SAVED, /* every mean, then every 1 / sqrt(variance + epsilon) */
    NORM_SUM,
    NORM_GAINS = NORM_SUM, /* a batch norm's */
    NORM_RUNNING_MEAN,
    NORM_RUNNING_VARIANCE,
    NORM_MASK
} norm_operand;

/* A layer norm's addend is added to dx. A batch norm starts from g = dy + addend, which WITH_RELU
 * zeroes where y is not positive, and WITH_KEPT also stores. */
typedef enum norm_backward_operand {
    NORM_DX,
    NORM_DY,
    NORM_BACKWARD_ADDEND,
    NORM_BACKWARD_X,
    NORM_BACKWARD_SCALE,
    NORM_BACKWARD_SAVED,
    NORM_DSCALE,
    NORM_DSHIFT,
    NORM_BACKWARD_Y,
    NORM_KEPT
} norm_backward_operand;

/* The gradients of a batch norm of x = a W', from sums over `depth` rows. W is rows x columns. The
 * norm's dx would be A (g - mean g) + B (x - mean x), where A and B scale each of its channels. */
typedef enum fold_operand {
    FOLD_DWEIGHT,
    FOLD_G_BY_A, /* g'a */
    FOLD_X_BY_A, /* x'a */
    FOLD_WEIGHT,
    FOLD_A_SUMS,
    FOLD_G_SUMS,
    FOLD_SCALE,
    FOLD_SAVED,
    FOLD_DSCALE,
    FOLD_FACTORS /* A W, then B W, then -(A mean g + B mean x); it alone is not fp32 */
} fold_operand;

typedef enum kernel_flag {
    WITH_A_TRANSPOSED = 1 << 0,
    WITH_B_TRANSPOSED = 1 << 1,
    WITH_BIAS = 1 << 2,
    WITH_RELU = 1 << 3, /* after a product, an add or a batch norm */
    WITH_COLUMN_SUM = 1 << 4,
    WITH_GRADIENT = 1 << 5,
    /* The stages of an update, in the order that they run. */
    WITH_FIRST_MOMENT = 1 << 6,
    WITH_SECOND_MOMENT = 1 << 7,
    WITH_DECAY = 1 << 8, /* AdamW's, apart from the gradient */
    WITH_STEP = 1 << 9,
    WITH_CAST = 1 << 10,
    /* Not every back end takes the rest. */
    WITH_TF32 = 1 << 11, /* a product, convolution or attention may round its inputs to ten bits */
    WITH_NARROW_BIAS = 1 << 12, /* the bias has the product's type */
    WITH_GELU = 1 << 13,        /* after a product */
    WITH_A_SUM = 1 << 14,       /* a product also sums a, which is transposed, over the depth */
    WITH_LINKS = 1 << 15,       /* every chain has it */
    /* The loss's gradient is multiplied by the scale; summing squares divides it out again, in
     * place; and advancing skips the update, and lowers the scale, if that sum is not finite. */
    WITH_LOSS_SCALE = 1 << 16,
    /* A batch norm also leaves a mask of where y is positive. Its gradient takes that in y's place,
     * and goes on from a kept g as rounded to its type. */
    WITH_MASK = 1 << 22,
    WITH_RESIDUAL = 1 << 23,   /* is added to a product */
    WITH_GELU_SLOPE = 1 << 24, /* at a GELU's input, multiplies a product */
    /* A batch norm writes, in y's place, only every gain and then every offset that make y of x. */
    WITH_DEFERRED = 1 << 25,
    /* Those are for a batch norm's addend, or with a ReLU for a max pool's x. The pool chooses no
     * tap, as -1, where its result is not positive. */
    WITH_GAINS = 1 << 26,
    /* A batch norm's gradient leaves only g, in dx's place, and the shift's gradient. The rest is
     * for KERNEL_FOLD_NORM, which always has this flag. */
    WITH_FOLDED = 1 << 28,
    /* These save traffic, but may well cost time, so only max-autotune asks for them. */
    BOLD_FLAGS =
        WITH_MASK | WITH_RESIDUAL | WITH_GELU_SLOPE | WITH_DEFERRED | WITH_GAINS | WITH_FOLDED,
    OPTIONAL_FLAGS = (2 * WITH_LOSS_SCALE - WITH_TF32) | BOLD_FLAGS,
    /* Every back end takes these. */
    WITH_ADDEND = 1 << 17,
    WITH_KEPT = 1 << 18,
    WITH_RUNNING = 1 << 19, /* a batch norm uses the running statistics, and saves nothing */
    WITH_CAUSAL = 1 << 20,
    WITH_POSITIONS = 1 << 21,
    /* What makes a weight's whole gradient goes on to its update. This is asked only of a back end
     * that lists it as optional. */
    WITH_UPDATE = 1 << 27,
    /* A product or a convolution may round its inputs to scaled 16-bit integers. */
    WITH_INT16 = 1 << 29,
    ROUNDING_FLAGS = WITH_TF32 | WITH_INT16
} kernel_flag;

typedef struct precision {
    const char *name;
    autotune_type type; /* of activations, and of the weights that products read */
    unsigned flags;     /* ROUNDING_FLAGS or WITH_LOSS_SCALE, for the ops that take them */
} precision;

/* Every precision that any device offers, the baseline first. */
enum {
    PRECISION_FP32,
    PRECISION_TF32,
    PRECISION_BF16,
    PRECISION_FP16,
    PRECISION_INT16,
    PRECISIONS
};
enum { GPU_PRECISIONS = PRECISION_INT16 }; /* the first so many */
extern const precision precisions[PRECISIONS];

/* NULL if there is none. */
const precision *precision_named(const char *name);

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

/* In memory, [channels / block][height][width][block]: a block of 1 is NCHW, and one of all the
 * channels is NHWC. */
typedef struct image_shape {
    unsigned channels, height, width, block;
} image_shape;

/* x and y are those of the forward op. */
typedef struct image_geometry {
    unsigned samples;
    image_shape x, y;
    unsigned window_height, window_width, stride, padding;
} image_geometry;

typedef struct layer_settings {
    unsigned length; /* tokens in a sample */
    unsigned heads;
    unsigned places; /* rows in a table of positions: `length` or more */
    unsigned stream; /* tells dropouts apart */
    float rate;      /* of dropout; or what a new batch weighs in the running statistics */
    float epsilon;
} layer_settings;

typedef struct kernel_problem {
    kernel_op op;
    autotune_type type;     /* of the inputs; biases, sums, the loss and updates are fp32 */
    autotune_type out_type; /* of operand 0 where it can differ, or of an update's cast copy */
    size_t rows, columns;
    /* A product's inner size. For a cross-entropy, 0 or the number of classes: further columns are
     * padding, which it ignores and gives a gradient of zero. */
    size_t depth;
    unsigned flags;
    update_rule rule;
    kernel_chain chain;
    layer_settings layer;
    image_geometry image;
    size_t all_rows; /* that a cross-entropy's mean is over, if it has only some; else 0 */
} kernel_problem;

typedef struct operand_shape {
    size_t count; /* 0: this problem has no such operand */
    autotune_type type;
    bool read, written;
    enum {
        HOLDS_REALS,
        HOLDS_SQUARES,
        HOLDS_LABELS, /* or tokens: one int32_t for each row */
        HOLDS_CONTROL,
        HOLDS_FRACTIONS, /* above 0, and up to 1 */
        HOLDS_SMALL_REALS,
        HOLDS_CHOICES, /* row * window_width + column, as reals */
        HOLDS_BITS     /* one for each element of y, from a byte's lowest */
    } holds;
} operand_shape;

void problem_operands(const kernel_problem *problem, operand_shape shapes[MOST_OPERANDS]);
size_t operand_size(const operand_shape *shape);

/* What its labels or tokens are below. */
size_t problem_classes(const kernel_problem *problem);

/* That a cross-entropy divides by. */
static inline size_t problem_all_rows(const kernel_problem *problem) {
    return problem->all_rows ? problem->all_rows : problem->rows;
}

/* Of the multiply-adds in a product, a convolution or attention, counted as two; else 0. */
double problem_flops(const kernel_problem *problem);

/* Of the product that a matrix product or a convolution is; for a gradient of data, with all of
 * its strides' phases together. */
typedef struct product_shape {
    size_t rows, columns, depth;
} product_shape;

product_shape product_shape_of(const kernel_problem *problem);

/* Whether an output may be the same memory as an input of its size. */
bool problem_works_in_place(const kernel_problem *problem, size_t output, size_t input);

/* chain.c */
bool problem_is_elementwise(const kernel_problem *problem);
/* Any elementwise problem as a chain, over the same operands. */
kernel_chain problem_chain(const kernel_problem *problem);

/* layers.c */
void layer_operands(const kernel_problem *problem, operand_shape shapes[MOST_OPERANDS]);
bool problem_is_over_images(const kernel_problem *problem);
bool problem_is_convolution(const kernel_problem *problem);
/* Whether x is in 16 bits with channels last, in whole vectors. */
bool problem_has_narrow_vectors(const kernel_problem *problem);
/* Whether a batch norm or its gradient may gain WITH_MASK. */
bool problem_takes_mask(const kernel_problem *problem);
/* Works out y's height and width, and the problem's rows (y's pixels), columns (its channels) and
 * depth (the terms in a convolution's sum). A window of 0 stands for 1. */
kernel_problem image_problem(kernel_op op, autotune_type type, image_geometry image);

static inline size_t image_pixels(const image_shape *shape) {
    return (size_t)shape->height * shape->width;
}

static inline size_t image_index(const image_shape *shape, size_t sample, size_t channel,
                                 size_t pixel) {
    size_t within = channel % shape->block;
    return (sample * shape->channels + channel - within) * image_pixels(shape) +
           pixel * shape->block + within;
}

/* problem_name.c */
const char *kernel_op_name(kernel_op op);

/* Such as "matmul_bf16_128x1024x784_bt_bias". It names knobs and cache entries: never change it. */
const char *problem_name(const kernel_problem *problem, char name[PROBLEM_NAME_SIZE]);

/* The flags of the stages that a rule has. */
unsigned update_stages(const update_rule *rule);

/* The second half of a problem WITH_UPDATE, and its operands. */
kernel_problem problem_update(const kernel_problem *problem);
void problem_update_operands(void *const *operands, void *of_update[MOST_OPERANDS]);

/* The scalar part of an update, for back ends whose control is in host memory. */
void update_advance(const kernel_problem *problem, update_control *control);

#endif
