#include "ops/verify.h"

#include "base/array.h"
#include "base/element.h"
#include "base/error.h"
#include "kernels/reference.h"
#include "ops/operands.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* fp32 arithmetic, relative to an operand's largest element. A narrower type adds half a unit in
 * its last place, relative to each element. */
static const double arithmetic_error = 4e-6;

static autotune_status compare_control(const update_control *got, const update_control *expected) {
    const double pairs[][2] = {{got->gradient_squares, expected->gradient_squares},
                               {(double)got->step, (double)expected->step},
                               {got->learning_rate, expected->learning_rate},
                               {got->gradient_scale, expected->gradient_scale},
                               {got->step_size, expected->step_size},
                               {got->second_correction, expected->second_correction}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (!(fabs(pairs[i][0] - pairs[i][1]) <= arithmetic_error * fabs(pairs[i][1])))
            return FAIL(AUTOTUNE_ERROR_DEVICE, "field %zu is %.9g, not %.9g", i, pairs[i][0],
                        pairs[i][1]);
    return AUTOTUNE_OK;
}

static autotune_status compare(const operand_shape *shape, const void *got, const void *truth) {
    if (shape->holds == HOLDS_CONTROL)
        return compare_control(got, truth);
    if (shape->holds == HOLDS_LABELS)
        return memcmp(got, truth, operand_size(shape)) == 0
                   ? AUTOTUNE_OK
                   : FAIL(AUTOTUNE_ERROR_DEVICE, "the labels changed");
    const double *expected = truth;
    /* Operands are of size 1 or more, and a lone sum of them may cancel to nearly nothing. */
    double largest = shape->count < 16 ? 4 : 0;
    for (size_t i = 0; i < shape->count; i++)
        largest = fmax(largest, fabs(expected[i]));
    for (size_t i = 0; i < shape->count; i++) {
        double real = 0;
        elements_load(shape->type, got, i, 1, &real);
        double limit = arithmetic_error * largest + element_ulp(shape->type, real) / 2;
        if (!isfinite(real) || fabs(real - expected[i]) > limit)
            return FAIL(AUTOTUNE_ERROR_DEVICE, "element %zu is %.9g, not %.9g", i, real,
                        expected[i]);
    }
    return AUTOTUNE_OK;
}

static autotune_status run_both(const kernel *subject, operand_set *operands, void **truth) {
    TRY(operands_make(operands, subject->engine, &subject->problem));
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        const operand_shape *shape = &operands->shapes[i];
        if (!operands->host[i])
            continue;
        truth[i] = calloc(shape->count, sizeof(double));
        if (!truth[i])
            return OUT_OF_MEMORY("the reference");
        if (shape->type == AUTOTUNE_BYTES)
            memcpy(truth[i], operands->host[i], shape->count);
        else
            elements_load(shape->type, operands->host[i], 0, shape->count, truth[i]);
    }
    reference_run(&subject->problem, truth);
    return kernel_run(subject, operands->device);
}

/* Inputs are compared too: a kernel must not write to them. */
static autotune_status compare_all(operand_set *operands, void *const *truth) {
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        const operand_shape *shape = &operands->shapes[i];
        if (!truth[i])
            continue;
        TRY(engine_read(operands->engine, operands->host[i], operands->device[i],
                        operand_size(shape)));
        autotune_status status = compare(shape, operands->host[i], truth[i]);
        if (status != AUTOTUNE_OK)
            return FAIL_WITHIN(status, "operand %zu", i);
    }
    return AUTOTUNE_OK;
}

autotune_status verify_kernel(const kernel *subject) {
    operand_set operands;
    void *truth[MOST_OPERANDS] = {0};
    autotune_status status = run_both(subject, &operands, truth);
    if (status == AUTOTUNE_OK)
        status = compare_all(&operands, truth);
    operands_free(&operands);
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        free(truth[i]);
    char name[PROBLEM_NAME_SIZE];
    return status == AUTOTUNE_OK ? status
                                 : FAIL_WITHIN(status, "kernel '%s' for %s", subject->variant->name,
                                               problem_name(&subject->problem, name));
}

static autotune_status visit_updates(kernel_problem update, autotune_type type,
                                     problem_visitor *visit, void *context) {
    const update_rule rules[] = {
        {.rest1 = 1, .gradient_decay = 0.1F},
        {.beta1 = 0.9F, .rest1 = 1, .clip_norm = 1},
        {true, 0.9F, 0.99F, 0.1F, 0.01F, 1e-3F, .gradient_decay = 0.1F},
        {true, 0.9F, 0.99F, 0.1F, 0.01F, 1e-3F, .weight_decay = 0.1F, .clip_norm = 1},
    };
    update.type = update.out_type = AUTOTUNE_F32;
    for (size_t r = 0; r < COUNT_OF(rules); r++) {
        unsigned stages = update_stages(&rules[r]);
        update.rule = rules[r];
        update.out_type = type;
        update.flags = stages | (type == AUTOTUNE_F32 ? 0 : WITH_CAST);
        TRY(visit(context, &update));
        for (update.flags = WITH_FIRST_MOMENT; update.flags <= WITH_STEP; update.flags *= 2)
            if (stages & update.flags)
                TRY(visit(context, &update));
        kernel_problem advance = {KERNEL_ADVANCE, AUTOTUNE_F32, AUTOTUNE_F32, .rule = rules[r]};
        TRY(visit(context, &advance));
    }
    return AUTOTUNE_OK;
}

autotune_status verify_each_problem(autotune_type type, size_t rows, size_t columns, size_t depth,
                                    problem_visitor *visit, void *context) {
    const autotune_type f32 = AUTOTUNE_F32;
    const kernel_problem forms[] = {
        {KERNEL_MATMUL, type, type, .flags = 0},
        {KERNEL_MATMUL, type, f32, .flags = WITH_A_TRANSPOSED},
        {KERNEL_MATMUL, type, type, .flags = WITH_B_TRANSPOSED},
        {KERNEL_MATMUL, type, type, .flags = WITH_B_TRANSPOSED | WITH_BIAS},
        {KERNEL_MATMUL, type, type, .flags = WITH_B_TRANSPOSED | WITH_RELU},
        {KERNEL_MATMUL, type, type, .flags = WITH_B_TRANSPOSED | WITH_BIAS | WITH_RELU},
        {KERNEL_CAST, f32, type, .flags = 0},
        {KERNEL_RELU, type, type, .flags = 0},
        {KERNEL_GELU, type, type, .flags = 0},
        {KERNEL_ADD, type, type, .flags = 0},
        {KERNEL_ADD, type, type, .flags = WITH_RELU},
        {KERNEL_RELU_BACKWARD, type, type, .flags = 0},
        {KERNEL_RELU_BACKWARD, type, type, .flags = WITH_COLUMN_SUM},
        {KERNEL_GELU_BACKWARD, type, type, .flags = 0},
        {KERNEL_GELU_BACKWARD, type, type, .flags = WITH_COLUMN_SUM},
        {KERNEL_COLUMN_SUM, type, type, .flags = 0},
        {KERNEL_CROSS_ENTROPY, type, type, .flags = 0},
        {KERNEL_CROSS_ENTROPY, type, type, .flags = WITH_GRADIENT},
        {KERNEL_CROSS_ENTROPY_BACKWARD, type, type, .flags = 0},
        {KERNEL_SUM_SQUARES, f32, f32, .flags = 0},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        kernel_problem problem = forms[i];
        problem.rows = rows;
        problem.columns = columns;
        problem.depth = problem.op == KERNEL_MATMUL ? depth : 0;
        TRY(visit(context, &problem));
    }
    kernel_problem update = {.op = KERNEL_UPDATE, .rows = rows, .columns = columns};
    return visit_updates(update, type, visit, context);
}
