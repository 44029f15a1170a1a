/* layers.c - the operands and geometry of the ops over sequences and images. */
#include "kernels/operand_shapes.h"

#include <limits.h>

bool problem_is_over_images(const kernel_problem *problem) {
    return problem->op >= KERNEL_BATCH_NORM;
}

bool problem_is_convolution(const kernel_problem *problem) {
    return problem->op >= KERNEL_CONVOLUTION && problem->op <= KERNEL_CONVOLUTION_FILTER;
}

bool problem_has_narrow_vectors(const kernel_problem *problem) {
    return problem->type != AUTOTUNE_F32 && problem->image.x.block == problem->columns &&
           problem->columns % CHAR_BIT == 0;
}

/* A byte of the mask must be one vector's. */
bool problem_takes_mask(const kernel_problem *problem) {
    return (problem->flags & (WITH_RELU | WITH_RUNNING | WITH_MASK)) == WITH_RELU &&
           problem_has_narrow_vectors(problem);
}

kernel_problem image_problem(kernel_op op, autotune_type type, image_geometry image) {
    if (image.window_height == 0)
        image.window_height = image.window_width = image.stride = 1;
    image.y.height = (image.x.height + 2 * image.padding - image.window_height) / image.stride + 1;
    image.y.width = (image.x.width + 2 * image.padding - image.window_width) / image.stride + 1;
    kernel_problem made = {op,
                           type,
                           op == KERNEL_CONVOLUTION_FILTER ? AUTOTUNE_F32 : type,
                           image.samples * image_pixels(&image.y),
                           image.y.channels,
                           .image = image};
    if (problem_is_convolution(&made))
        made.depth = (size_t)image.window_height * image.window_width * image.x.channels;
    return made;
}

static operand_shape holding(operand_shape shape, int holds) {
    shape.holds = holds;
    return shape;
}

static operand_shape gains(const kernel_problem *p) {
    return holding(input(count_if(p, WITH_GAINS, 2 * p->columns), AUTOTUNE_F32), HOLDS_SMALL_REALS);
}

static void norm_operands(const kernel_problem *p, operand_shape *shapes) {
    size_t count = p->rows * p->columns;
    bool by_row = p->op == KERNEL_LAYER_NORM;
    size_t saved = p->flags & WITH_RUNNING ? 0 : 2 * (by_row ? p->rows : p->columns);
    shapes[NORM_ADDEND] = input(count_if(p, WITH_ADDEND, count), p->type);
    shapes[NORM_SCALE] = shapes[NORM_SHIFT] = input(p->columns, AUTOTUNE_F32);
    shapes[NORM_SAVED] = output(saved, AUTOTUNE_F32);
    if (by_row) {
        shapes[NORM_SUM] = output(count_if(p, WITH_ADDEND, count), p->type);
        return;
    }
    if (p->flags & WITH_DEFERRED)
        shapes[NORM_Y] = output(2 * p->columns, AUTOTUNE_F32);
    shapes[NORM_GAINS] = gains(p);
    shapes[NORM_RUNNING_MEAN] = input(p->columns, AUTOTUNE_F32);
    shapes[NORM_RUNNING_MEAN].written = !(p->flags & WITH_RUNNING);
    shapes[NORM_RUNNING_VARIANCE] = holding(shapes[NORM_RUNNING_MEAN], HOLDS_SQUARES);
    shapes[NORM_MASK] =
        holding(output(count_if(p, WITH_MASK, count / CHAR_BIT), AUTOTUNE_BYTES), HOLDS_BITS);
}

static void norm_backward_operands(const kernel_problem *p, operand_shape *shapes) {
    size_t count = p->rows * p->columns;
    size_t saved = 2 * (p->op == KERNEL_LAYER_NORM_BACKWARD ? p->rows : p->columns);
    shapes[NORM_BACKWARD_ADDEND] = input(count_if(p, WITH_ADDEND, count), p->type);
    shapes[NORM_BACKWARD_X] = input(count, p->type);
    shapes[NORM_BACKWARD_SCALE] = input(p->columns, AUTOTUNE_F32);
    shapes[NORM_BACKWARD_SAVED] = holding(input(saved, AUTOTUNE_F32), HOLDS_FRACTIONS);
    shapes[NORM_DSCALE] = shapes[NORM_DSHIFT] = output(p->columns, AUTOTUNE_F32);
    shapes[NORM_BACKWARD_Y] = input(count_if(p, WITH_RELU, count), p->type);
    if (p->flags & WITH_MASK)
        shapes[NORM_BACKWARD_Y] = holding(input(count / CHAR_BIT, AUTOTUNE_BYTES), HOLDS_BITS);
    shapes[NORM_KEPT] = output(count_if(p, WITH_KEPT, count), p->type);
    for (size_t i = NORM_BACKWARD_X; p->flags & WITH_FOLDED && i <= NORM_DSCALE; i++)
        shapes[i].count = 0;
}

static void fold_operands(const kernel_problem *p, operand_shape *shapes) {
    size_t count = p->rows * p->columns;
    shapes[FOLD_DWEIGHT] = output(count, AUTOTUNE_F32);
    shapes[FOLD_G_BY_A] = shapes[FOLD_X_BY_A] = shapes[FOLD_WEIGHT] = input(count, AUTOTUNE_F32);
    shapes[FOLD_A_SUMS] = input(p->columns, AUTOTUNE_F32);
    shapes[FOLD_G_SUMS] = shapes[FOLD_SCALE] = input(p->rows, AUTOTUNE_F32);
    shapes[FOLD_SAVED] = holding(input(2 * p->rows, AUTOTUNE_F32), HOLDS_FRACTIONS);
    shapes[FOLD_DSCALE] = output(p->rows, AUTOTUNE_F32);
    shapes[FOLD_FACTORS] = output(2 * count + p->rows, p->type);
}

static void sequence_operands(const kernel_problem *p, operand_shape *shapes) {
    size_t count = p->rows * p->columns;
    size_t table = p->depth * p->columns;
    size_t positions = count_if(p, WITH_POSITIONS, p->layer.places * p->columns);
    operand_shape qkv = holding(input(3 * count, p->type), HOLDS_SMALL_REALS);
    switch (p->op) {
    case KERNEL_EMBEDDING:
        shapes[1] = labels(p->rows);
        shapes[2] = input(table, p->type);
        shapes[3] = input(positions, p->type);
        break;
    case KERNEL_EMBEDDING_BACKWARD:
        shapes[0] = output(table, AUTOTUNE_F32);
        shapes[2] = input(count_if(p, WITH_ADDEND, table), AUTOTUNE_F32);
        shapes[3] = labels(p->rows);
        shapes[4] = output(positions, AUTOTUNE_F32);
        break;
    case KERNEL_ATTENTION:
        shapes[1] = qkv;
        shapes[2] = output(p->rows * p->layer.heads, AUTOTUNE_F32);
        break;
    default:
        shapes[0].count = 3 * count;
        shapes[2] = qkv;
        shapes[3] = holding(shapes[1], HOLDS_SMALL_REALS);
        shapes[4] = holding(input(p->rows * p->layer.heads, AUTOTUNE_F32), HOLDS_FRACTIONS);
    }
}

static void window_operands(const kernel_problem *p, operand_shape *shapes) {
    const image_geometry *g = &p->image;
    size_t x_count = (size_t)g->samples * g->x.channels * image_pixels(&g->x);
    size_t y_count = p->rows * p->columns;
    bool backward = p->op == KERNEL_CONVOLUTION_DATA || p->op == KERNEL_MAX_POOL_BACKWARD ||
                    p->op == KERNEL_AVERAGE_POOL_BACKWARD;
    shapes[0] = output(backward ? x_count : y_count, p->out_type);
    shapes[1] = input(backward ? y_count : x_count, p->type);
    if (p->op == KERNEL_CONVOLUTION_FILTER) {
        shapes[0].count = p->columns * p->depth;
        shapes[1].count = y_count;
        shapes[2] = input(x_count, p->type);
    } else if (problem_is_convolution(p)) {
        shapes[2] = input(p->columns * p->depth, p->type);
        shapes[3] = input(count_if(p, WITH_BIAS, p->columns), AUTOTUNE_F32);
    } else if (p->op == KERNEL_MAX_POOL || p->op == KERNEL_MAX_POOL_BACKWARD) {
        shapes[2] = holding(shapes[backward], HOLDS_CHOICES);
        shapes[3] = gains(p);
    }
}

/* Operands 0 and 1 come as an output and an input of rows x columns. */
void layer_operands(const kernel_problem *problem, operand_shape shapes[MOST_OPERANDS]) {
    kernel_op op = problem->op;
    if (op == KERNEL_BLEND || op == KERNEL_DROPOUT) {
        shapes[0].read = op == KERNEL_BLEND;
        shapes[2] = control(false);
    } else if (op == KERNEL_FOLD_NORM) {
        fold_operands(problem, shapes);
    } else if (op == KERNEL_LAYER_NORM || op == KERNEL_BATCH_NORM) {
        norm_operands(problem, shapes);
    } else if (op == KERNEL_LAYER_NORM_BACKWARD || op == KERNEL_BATCH_NORM_BACKWARD) {
        norm_backward_operands(problem, shapes);
    } else if (op >= KERNEL_REORDER) {
        window_operands(problem, shapes);
    } else if (op >= KERNEL_EMBEDDING) {
        sequence_operands(problem, shapes);
    }
}
