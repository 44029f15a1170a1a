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

/* The error that every element of an operand may have, given the largest. */
static double common_error(const kernel *subject, size_t operand, double largest) {
    const kernel_problem *p = &subject->problem;
    double error = arithmetic_error * largest;
    if (p->op != KERNEL_MATMUL || !subject->engine->backend->is_accelerator ||
        (p->type == AUTOTUNE_F32 && !(p->flags & WITH_TF32)))
        return error;
    /* Tensor cores truncate as they accumulate, so their error grows with the depth. */
    error += 0x1p-26 * (double)p->depth * largest;
    /* An epilogue may be a second kernel, on a product that has been rounded once already. That
     * product is within a bias of the result, and GELU's slope is at most 1.13. */
    if (p->out_type != AUTOTUNE_F32 && p->flags & (WITH_BIAS | WITH_GELU))
        error += 1.13 * element_ulp(p->out_type, largest + LARGEST_OPERAND) / 2;
    /* Its GELU takes tanh from hardware that is good to 2^-11. */
    return error + (p->flags & WITH_GELU && operand == 0 ? 0x1p-11 * largest : 0);
}

static autotune_status compare_control(const update_control *got, const update_control *expected) {
    const double pairs[][2] = {{got->gradient_squares, expected->gradient_squares},
                               {(double)got->step, (double)expected->step},
                               {got->learning_rate, expected->learning_rate},
                               {got->gradient_scale, expected->gradient_scale},
                               {got->step_size, expected->step_size},
                               {got->second_correction, expected->second_correction},
                               {got->loss_scale, expected->loss_scale},
                               {got->good_steps, expected->good_steps},
                               {got->skipping, expected->skipping}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (!(fabs(pairs[i][0] - pairs[i][1]) <= arithmetic_error * fabs(pairs[i][1])))
            return FAIL(AUTOTUNE_ERROR_DEVICE, "field %zu is %.9g, not %.9g", i, pairs[i][0],
                        pairs[i][1]);
    return AUTOTUNE_OK;
}

static autotune_status compare(const kernel *subject, const operand_set *operands, size_t operand,
                               const void *truth) {
    const operand_shape *shape = &operands->shapes[operand];
    const void *got = operands->host[operand];
    if (shape->holds == HOLDS_CONTROL)
        return compare_control(got, truth);
    if (shape->holds == HOLDS_LABELS)
        return memcmp(got, truth, operand_size(shape)) == 0
                   ? AUTOTUNE_OK
                   : FAIL(AUTOTUNE_ERROR_DEVICE, "the labels changed");
    const double *expected = truth;
    /* Operands are of size 1 or more, and a lone sum of them may cancel to nearly nothing. */
    double largest = shape->count < 16 ? LARGEST_OPERAND : 0;
    for (size_t i = 0; i < shape->count; i++)
        largest = fmax(largest, fabs(expected[i]));
    double common = shape->written ? common_error(subject, operand, largest) : 0;
    for (size_t i = 0; i < shape->count; i++) {
        double real = 0;
        elements_load(shape->type, got, i, 1, &real);
        double limit = common + element_ulp(shape->type, real) / 2;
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
static autotune_status compare_all(const kernel *subject, operand_set *operands,
                                   void *const *truth) {
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        const operand_shape *shape = &operands->shapes[i];
        if (!truth[i])
            continue;
        TRY(engine_read(operands->engine, operands->host[i], operands->device[i],
                        operand_size(shape)));
        autotune_status status = compare(subject, operands, i, truth[i]);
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
        status = compare_all(subject, &operands, truth);
    operands_free(&operands);
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        free(truth[i]);
    char name[PROBLEM_NAME_SIZE];
    return status == AUTOTUNE_OK ? status
                                 : FAIL_WITHIN(status, "kernel '%s' for %s", subject->variant->name,
                                               problem_name(&subject->problem, name));
}

/* Keeps the remainder, on which the choice of vector width and algorithm depends. */
static size_t shrunk(size_t size, size_t about) {
    return size > 2 * about ? about + size % 64 : size;
}

autotune_status verify_problem(engine *on, const kernel_problem *problem) {
    kernel_problem smaller = *problem;
    smaller.rows = shrunk(problem->rows, 128);
    smaller.depth = shrunk(problem->depth, 128);
    smaller.columns = shrunk(problem->columns, problem->rows == 1 ? 1 << 16 : 512);
    kernel subject;
    TRY(kernel_open(&subject, on, &smaller, DEFAULT_VARIANT));
    autotune_status status = verify_kernel(&subject);
    kernel_close(&subject);
    return status;
}
