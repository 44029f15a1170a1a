#include "ops/verify.h"

#include "base/array.h"
#include "base/element.h"
#include "base/error.h"
#include "kernels/reference.h"
#include "ops/operands.h"
#include "ops/tolerance.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static autotune_status compare_control(const update_control *got, const update_control *expected) {
    const double pairs[][2] = {{got->gradient_squares, expected->gradient_squares},
                               {(double)got->step, (double)expected->step},
                               {got->learning_rate, expected->learning_rate},
                               {got->gradient_scale, expected->gradient_scale},
                               {got->step_size, expected->step_size},
                               {got->second_correction, expected->second_correction},
                               {got->loss_scale, expected->loss_scale},
                               {got->good_steps, expected->good_steps},
                               {got->skipping, expected->skipping},
                               {got->seed, expected->seed},
                               {got->pass, expected->pass},
                               {got->share, expected->share}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (!(fabs(pairs[i][0] - pairs[i][1]) <= ARITHMETIC_ERROR * fabs(pairs[i][1])))
            return FAIL(AUTOTUNE_ERROR_DEVICE, "field %zu is %.9g, not %.9g", i, pairs[i][0],
                        pairs[i][1]);
    return AUTOTUNE_OK;
}

static autotune_status compare(const kernel *subject, const operand_shape *shape, size_t operand,
                               const void *got, const void *truth) {
    if (shape->holds == HOLDS_CONTROL)
        return compare_control(got, truth);
    if (shape->type == AUTOTUNE_BYTES)
        return memcmp(got, truth, operand_size(shape)) == 0
                   ? AUTOTUNE_OK
                   : FAIL(AUTOTUNE_ERROR_DEVICE, "its bytes are not those expected");
    const double *expected = truth;
    /* Operands are of size 1 or more, and a lone sum of them may cancel to nearly nothing. */
    double largest = shape->count < 16 ? LARGEST_OPERAND : 0;
    for (size_t i = 0; i < shape->count; i++)
        largest = fmax(largest, fabs(expected[i]));
    double common = shape->written ? tolerance_of_elements(subject, operand, largest) : 0;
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

/* Every operand whole on the host: as it was made or read back, and as the reference has it. */
typedef struct comparison {
    operand_set operands;
    void *got[MOST_OPERANDS], *truth[MOST_OPERANDS];
    size_t input_ends; /* the bytes of an input that are read back, at each end */
} comparison;

static autotune_status read_back(comparison *self, engine *on, size_t operand) {
    const operand_shape *shape = &self->operands.shapes[operand];
    char *got = self->got[operand];
    const char *stored = self->operands.device[operand];
    size_t size = operand_size(shape);
    size_t end = self->input_ends;
    if (shape->written || size / 2 <= end)
        return engine_read(on, got, stored, size);
    TRY(engine_read(on, got, stored, end));
    return engine_read(on, got + size - end, stored + size - end, end);
}

static autotune_status run_both(comparison *self, const kernel *subject) {
    TRY(operands_make(&self->operands, subject->engine, &subject->problem));
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        const operand_shape *shape = &self->operands.shapes[i];
        if (!shape->count)
            continue;
        self->got[i] = malloc(operand_size(shape));
        self->truth[i] = calloc(shape->count, sizeof(double));
        if (!self->got[i] || !self->truth[i])
            return OUT_OF_MEMORY("the reference");
        operands_recall(&self->operands, i, self->got[i]);
        if (shape->type == AUTOTUNE_BYTES)
            memcpy(self->truth[i], self->got[i], shape->count);
        else
            elements_load(shape->type, self->got[i], 0, shape->count, self->truth[i]);
    }
    reference_run(&subject->problem, self->truth);
    TRY(kernel_run(subject, self->operands.device));
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        if (self->got[i])
            TRY(read_back(self, subject->engine, i));
    return AUTOTUNE_OK;
}

/* Rounding may tip a result past zero, so its mask is held to the kernel's own result. */
static void expect_mask(const comparison *self, uint8_t *mask) {
    const operand_shape *y = &self->operands.shapes[0];
    memset(mask, 0, y->count / 8);
    for (size_t i = 0; i < y->count; i++) {
        double real = 0;
        elements_load(y->type, self->got[0], i, 1, &real);
        mask[i / 8] |= (uint8_t)((real > 0) << i % 8);
    }
}

/* An update may make much of a gradient's rounding, so it too is held to the kernel's own. This
 * follows the gradient's comparison. */
static void expect_update(const comparison *self, const kernel_problem *problem) {
    kernel_problem update = problem_update(problem);
    void *operands[MOST_OPERANDS];
    elements_load(AUTOTUNE_F32, self->got[0], 0, update.columns, self->truth[0]);
    problem_update_operands(self->truth, operands);
    reference_run(&update, operands);
}

/* What was read back of the inputs is compared too: a kernel must not write to them. */
static autotune_status compare_all(comparison *self, const kernel *subject) {
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        if (!self->truth[i])
            continue;
        const operand_shape *shape = &self->operands.shapes[i];
        if (shape->holds == HOLDS_BITS && shape->written)
            expect_mask(self, self->truth[i]);
        if (subject->problem.flags & WITH_UPDATE && i == UPDATE_OPERANDS)
            expect_update(self, &subject->problem);
        autotune_status status = compare(subject, shape, i, self->got[i], self->truth[i]);
        if (status != AUTOTUNE_OK)
            return FAIL_WITHIN(status, "operand %zu", i);
    }
    return AUTOTUNE_OK;
}

static autotune_status verify(const kernel *subject, size_t input_ends) {
    comparison self = {.input_ends = input_ends};
    autotune_status status = run_both(&self, subject);
    if (status == AUTOTUNE_OK)
        status = compare_all(&self, subject);
    operands_free(&self.operands);
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        free(self.got[i]);
        free(self.truth[i]);
    }
    return verify_blame(subject, status);
}

autotune_status verify_kernel(const kernel *subject) {
    return verify(subject, SIZE_MAX);
}

autotune_status verify_results(const kernel *subject) {
    return verify(subject, subject->engine->backend->is_accelerator ? 4096 : SIZE_MAX);
}

autotune_status verify_blame(const kernel *subject, autotune_status status) {
    char name[PROBLEM_NAME_SIZE];
    return status == AUTOTUNE_OK ? status
                                 : FAIL_WITHIN(status, "kernel '%s' for %s", subject->name,
                                               problem_name(&subject->problem, name));
}
