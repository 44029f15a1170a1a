/* operand_shapes.h - shorthand for the files that list each op's operands. */
#ifndef KERNELS_OPERAND_SHAPES_H
#define KERNELS_OPERAND_SHAPES_H

#include "kernels/problem.h"

static inline operand_shape input(size_t count, autotune_type type) {
    return (operand_shape){.count = count, .type = type, .read = true};
}

static inline operand_shape output(size_t count, autotune_type type) {
    return (operand_shape){.count = count, .type = type, .written = true};
}

static inline size_t count_if(const kernel_problem *p, unsigned flag, size_t count) {
    return p->flags & flag ? count : 0;
}

static inline operand_shape control(bool written) {
    return (operand_shape){sizeof(update_control), AUTOTUNE_BYTES, true, written, HOLDS_CONTROL};
}

static inline operand_shape labels(size_t rows) {
    return (operand_shape){rows * sizeof(int32_t), AUTOTUNE_BYTES, true, false, HOLDS_LABELS};
}

#endif
