#include "kernels/problem.h"

#include "base/array.h"
#include "base/element.h"
#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

const precision precisions[PRECISIONS] = {{"fp32", AUTOTUNE_F32, 0},
                                          {"tf32", AUTOTUNE_F32, WITH_TF32},
                                          {"bf16", AUTOTUNE_BF16, 0},
                                          {"fp16", AUTOTUNE_F16, WITH_LOSS_SCALE}};

static operand_shape input(size_t count, autotune_type type) {
    return (operand_shape){.count = count, .type = type, .read = true};
}

static operand_shape output(size_t count, autotune_type type) {
    return (operand_shape){.count = count, .type = type, .written = true};
}

static size_t count_if(const kernel_problem *p, unsigned flag, size_t count) {
    return p->flags & flag ? count : 0;
}

static operand_shape control(bool written) {
    return (operand_shape){sizeof(update_control), AUTOTUNE_BYTES, true, written, HOLDS_CONTROL};
}

static operand_shape labels(size_t rows) {
    return (operand_shape){rows * sizeof(int32_t), AUTOTUNE_BYTES, true, false, HOLDS_LABELS};
}

static void update_operands(const kernel_problem *p, operand_shape *shapes) {
    size_t count = p->rows * p->columns;
    size_t firsts = update_stages(&p->rule) & WITH_FIRST_MOMENT ? count : 0;
    size_t seconds = p->rule.adaptive ? count : 0;
    shapes[0] = input(count, AUTOTUNE_F32);
    shapes[0].written = p->flags & (WITH_DECAY | WITH_STEP);
    shapes[1] = input(count, AUTOTUNE_F32);
    shapes[2] = control(false);
    shapes[3] = input(count_if(p, WITH_FIRST_MOMENT | WITH_STEP, firsts), AUTOTUNE_F32);
    shapes[3].written = p->flags & WITH_FIRST_MOMENT;
    shapes[4] = input(count_if(p, WITH_SECOND_MOMENT | WITH_STEP, seconds), AUTOTUNE_F32);
    shapes[4].written = p->flags & WITH_SECOND_MOMENT;
    shapes[4].holds = HOLDS_SQUARES;
    shapes[5] = output(count_if(p, WITH_CAST, count), p->out_type);
}

static void product_operands(const kernel_problem *p, operand_shape *shapes) {
    shapes[0].type = p->out_type;
    shapes[1].count = p->rows * p->depth;
    shapes[2] = input(p->depth * p->columns, p->type);
    shapes[3] = input(count_if(p, WITH_BIAS, p->columns),
                      p->flags & WITH_NARROW_BIAS ? p->out_type : AUTOTUNE_F32);
    shapes[4] =
        p->flags & WITH_GELU ? shapes[0] : output(count_if(p, WITH_A_SUM, p->rows), AUTOTUNE_F32);
}

static void chain_operands(const kernel_problem *p, operand_shape *shapes) {
    shapes[0].type = p->out_type;
    for (const chain_link *link = p->chain.links; link < p->chain.links + p->chain.length; link++) {
        if (link->other)
            shapes[link->other] = input(shapes[0].count, p->out_type);
        if (link->store)
            shapes[link->store] = shapes[0];
    }
    if (p->chain.sums)
        shapes[p->chain.sums] = output(p->columns, AUTOTUNE_F32);
}

void problem_operands(const kernel_problem *problem, operand_shape shapes[MOST_OPERANDS]) {
    const kernel_problem *p = problem;
    size_t count = p->rows * p->columns;
    memset(shapes, 0, MOST_OPERANDS * sizeof *shapes);
    shapes[0] = output(count, p->type);
    shapes[1] = input(count, p->type);
    switch (p->op) {
    case KERNEL_MATMUL:
        product_operands(p, shapes);
        break;
    case KERNEL_CHAIN:
        chain_operands(p, shapes);
        break;
    case KERNEL_CAST:
        shapes[0].type = p->out_type;
        break;
    case KERNEL_ADD:
    case KERNEL_RELU_BACKWARD:
    case KERNEL_GELU_BACKWARD:
        shapes[2] = shapes[1];
        shapes[3] = output(count_if(p, WITH_COLUMN_SUM, p->columns), AUTOTUNE_F32);
        break;
    case KERNEL_COLUMN_SUM:
        shapes[0] = output(p->columns, AUTOTUNE_F32);
        break;
    case KERNEL_CROSS_ENTROPY:
        shapes[0] = output(1, AUTOTUNE_F32);
        shapes[2] = labels(p->rows);
        shapes[3] = output(count_if(p, WITH_GRADIENT, count), p->type);
        shapes[4] = p->flags & WITH_LOSS_SCALE ? control(false) : shapes[4];
        break;
    case KERNEL_CROSS_ENTROPY_BACKWARD:
        shapes[2] = labels(p->rows);
        shapes[4] = p->flags & WITH_LOSS_SCALE ? control(false) : shapes[4];
        break;
    case KERNEL_SUM_SQUARES:
    case KERNEL_ADVANCE:
        shapes[0] = control(true);
        shapes[1].written = p->flags & WITH_LOSS_SCALE;
        break;
    case KERNEL_UPDATE:
        update_operands(p, shapes);
        break;
    default:
        break;
    }
}

size_t operand_size(const operand_shape *shape) {
    return shape->count ? shape->count * element_size(shape->type) : 0;
}

bool problem_works_in_place(const kernel_problem *problem) {
    return problem->op >= KERNEL_RELU && problem->op <= KERNEL_GELU_BACKWARD;
}

const char *kernel_op_name(kernel_op op) {
    static const char *const names[KERNEL_OPS] = {
        "matmul",        "cast",          "relu",       "gelu",          "add",
        "relu_backward", "gelu_backward", "column_sum", "cross_entropy", "cross_entropy_backward",
        "sum_squares",   "advance",       "update",     "chain"};
    return names[op];
}

const char *problem_name(const kernel_problem *problem, char name[PROBLEM_NAME_SIZE]) {
    static const char *const flag_names[] = {
        "at",   "bt",   "bias", "relu",   "sum",  "gradient", "first", "second", "decay",
        "step", "cast", "tf32", "narrow", "gelu", "asum",     "of",    "scaled"};
    snprintf(name, PROBLEM_NAME_SIZE, "%s_%s", kernel_op_name(problem->op),
             element_name(problem->type));
    if (problem->out_type != problem->type)
        text_append(name, PROBLEM_NAME_SIZE, "_%s", element_name(problem->out_type));
    text_append(name, PROBLEM_NAME_SIZE, "_%zux%zu", problem->rows, problem->columns);
    if (problem->depth)
        text_append(name, PROBLEM_NAME_SIZE, "x%zu", problem->depth);
    for (size_t i = 0; i < COUNT_OF(flag_names); i++)
        if (problem->flags & 1U << i)
            text_append(name, PROBLEM_NAME_SIZE, "_%s", flag_names[i]);
    for (size_t i = 0; i < problem->chain.length; i++) {
        const chain_link *link = &problem->chain.links[i];
        text_append(name, PROBLEM_NAME_SIZE, "_%s%s%.0d%s", kernel_op_name(link->op),
                    link->relu ? "r" : "", link->other, link->store ? "k" : "");
    }
    if (problem->chain.sums)
        text_append(name, PROBLEM_NAME_SIZE, "_sum");
    return name;
}

unsigned update_stages(const update_rule *rule) {
    return (rule->adaptive || rule->beta1 != 0 ? WITH_FIRST_MOMENT : 0U) |
           (rule->adaptive ? WITH_SECOND_MOMENT : 0U) |
           (rule->weight_decay != 0 ? WITH_DECAY : 0U) | WITH_STEP;
}

static void adjust_loss_scale(update_control *control) {
    control->good_steps = control->skipping ? 0 : control->good_steps + 1;
    if (control->skipping)
        control->loss_scale /= 2;
    if (control->good_steps < STEPS_BEFORE_GROWTH)
        return;
    control->good_steps = 0;
    if (isfinite(2 * control->loss_scale))
        control->loss_scale *= 2;
}

void update_advance(const kernel_problem *problem, update_control *control) {
    const update_rule *rule = &problem->rule;
    double squares = control->gradient_squares;
    control->gradient_squares = 0;
    control->skipping = problem->flags & WITH_LOSS_SCALE && !isfinite(squares);
    if (problem->flags & WITH_LOSS_SCALE)
        adjust_loss_scale(control);
    if (control->skipping)
        return;
    double step = (double)++control->step;
    double scale = rule->clip_norm / (sqrt(squares) + 1e-6);
    control->gradient_scale = rule->clip_norm == 0 || scale >= 1 ? 1 : (float)scale;
    control->step_size = control->learning_rate;
    control->second_correction = 1;
    if (rule->adaptive) {
        control->step_size = (float)(control->learning_rate / (1 - pow(1.0 - rule->rest1, step)));
        control->second_correction = (float)(1 / sqrt(1 - pow(1.0 - rule->rest2, step)));
    }
}
