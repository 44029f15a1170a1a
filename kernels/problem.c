#include "kernels/problem.h"

#include "base/element.h"
#include "kernels/operand_shapes.h"

#include <math.h>
#include <string.h>

const precision precisions[PRECISIONS] = {{"fp32", AUTOTUNE_F32, 0},
                                          {"tf32", AUTOTUNE_F32, WITH_TF32},
                                          {"bf16", AUTOTUNE_BF16, 0},
                                          {"fp16", AUTOTUNE_F16, WITH_LOSS_SCALE},
                                          {"int16", AUTOTUNE_F32, WITH_INT16}};

const precision *precision_named(const char *name) {
    for (const precision *each = precisions; each < precisions + PRECISIONS; each++)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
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
    if (p->flags & (WITH_RESIDUAL | WITH_GELU_SLOPE))
        shapes[4] = input(shapes[0].count, p->out_type);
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
        layer_operands(p, shapes);
    }
    if (p->flags & WITH_UPDATE) {
        kernel_problem update = problem_update(p);
        update_operands(&update, shapes + UPDATE_OPERANDS);
        shapes[UPDATE_OPERANDS + 1].count = 0;
    }
}

size_t operand_size(const operand_shape *shape) {
    return shape->count ? shape->count * element_size(shape->type) : 0;
}

bool problem_works_in_place(const kernel_problem *problem, size_t output, size_t input) {
    if (problem->op == KERNEL_CROSS_ENTROPY || problem->op == KERNEL_CROSS_ENTROPY_BACKWARD)
        return output == (problem->op == KERNEL_CROSS_ENTROPY ? 3 : 0) && input == 1;
    if (problem->op == KERNEL_EMBEDDING_BACKWARD)
        return output == 0 && input == 2;
    return output == 0 && (input == 1 || input == 2) && problem->op >= KERNEL_RELU &&
           problem->op <= KERNEL_GELU_BACKWARD;
}

size_t problem_classes(const kernel_problem *problem) {
    return problem->depth ? problem->depth : problem->columns;
}

product_shape product_shape_of(const kernel_problem *problem) {
    const image_geometry *g = &problem->image;
    if (problem->op == KERNEL_CONVOLUTION_FILTER)
        return (product_shape){problem->columns, problem->depth, problem->rows};
    if (problem->op == KERNEL_CONVOLUTION_DATA)
        return (product_shape){g->samples * image_pixels(&g->x), g->x.channels,
                               problem->depth / g->x.channels * problem->columns};
    return (product_shape){problem->rows, problem->columns, problem->depth};
}

double problem_flops(const kernel_problem *problem) {
    double outputs = (double)problem->rows * (double)problem->columns;
    if (problem->op == KERNEL_MATMUL || problem_is_convolution(problem))
        return 2 * outputs * (double)problem->depth;
    if (problem->op == KERNEL_ATTENTION || problem->op == KERNEL_ATTENTION_BACKWARD)
        return (problem->op == KERNEL_ATTENTION ? 4 : 10) * outputs * problem->layer.length;
    return 0;
}

unsigned update_stages(const update_rule *rule) {
    return (rule->adaptive || rule->beta1 != 0 ? WITH_FIRST_MOMENT : 0U) |
           (rule->adaptive ? WITH_SECOND_MOMENT : 0U) |
           (rule->weight_decay != 0 ? WITH_DECAY : 0U) | WITH_STEP;
}

kernel_problem problem_update(const kernel_problem *problem) {
    size_t count =
        problem->columns * (problem->op == KERNEL_MATMUL ? problem->rows : problem->depth);
    unsigned cast = problem->type == AUTOTUNE_F32 ? 0 : WITH_CAST;
    return (kernel_problem){KERNEL_UPDATE,
                            AUTOTUNE_F32,
                            problem->type,
                            1,
                            count,
                            .flags = update_stages(&problem->rule) | cast,
                            .rule = problem->rule};
}

void problem_update_operands(void *const *operands, void *of_update[MOST_OPERANDS]) {
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        of_update[i] = UPDATE_OPERANDS + i < MOST_OPERANDS ? operands[UPDATE_OPERANDS + i] : NULL;
    of_update[1] = operands[0];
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
