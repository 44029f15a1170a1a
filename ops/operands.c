#include "ops/operands.h"

#include "base/array.h"
#include "base/element.h"
#include "base/error.h"
#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PERIOD = 65521 }; /* a prime, so that no row or tile of a large operand repeats another */

static double invent_real(const kernel_problem *problem, const operand_shape *shape,
                          random_stream *random) {
    if (shape->holds == HOLDS_CHOICES)
        return (double)random_below(random, (size_t)problem->image.window_height *
                                                problem->image.window_width);
    double real = random_signed(random);
    if (shape->holds == HOLDS_FRACTIONS)
        real = 0.55 + 0.45 * real;
    else if (shape->holds != HOLDS_SMALL_REALS)
        real *= LARGEST_OPERAND;
    real = shape->holds == HOLDS_SQUARES ? 0.1 + real * real : real;
    /* Algorithms round to TF32 in different ways. */
    return problem->flags & WITH_TF32 ? round(real * 256) / 256 : real;
}

static void invent(const kernel_problem *problem, const operand_shape *shape, char *data,
                   random_stream *random) {
    if (!shape->read) {
        memset(data, 0xFF, operand_size(shape));
    } else if (shape->holds == HOLDS_CONTROL) {
        update_control control = {.gradient_squares = 9,
                                  .step = 2,
                                  .learning_rate = 0.25F,
                                  .loss_scale = 8,
                                  .seed = 7,
                                  .pass = 1,
                                  .share = 0.25F};
        update_advance(problem, &control);
        control.gradient_squares = 4;
        memcpy(data, &control, sizeof control);
    } else if (shape->holds == HOLDS_LABELS) {
        for (size_t i = 0; i < problem->rows; i++)
            ((int32_t *)data)[i] = (int32_t)random_below(random, problem_classes(problem));
    } else {
        size_t size = element_size(shape->type);
        for (size_t i = 0; i < size_min(shape->count, PERIOD); i++)
            elements_store(shape->type, data, i, 1, &(double){invent_real(problem, shape, random)});
        for (size_t i = PERIOD; i < shape->count; i += PERIOD)
            memcpy(data + i * size, data, size_min(PERIOD, shape->count - i) * size);
    }
}

autotune_status operands_make(operand_set *self, engine *on, const kernel_problem *problem) {
    *self = (operand_set){.engine = on};
    random_stream random = {0};
    problem_operands(problem, self->shapes);
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        size_t size = operand_size(&self->shapes[i]);
        if (size == 0)
            continue;
        self->host[i] = malloc(size);
        if (!self->host[i])
            return OUT_OF_MEMORY("a kernel's operands");
        invent(problem, &self->shapes[i], self->host[i], &random);
        TRY(engine_allocate(on, size, &self->device[i]));
        TRY(engine_write(on, self->device[i], self->host[i], size));
    }
    return AUTOTUNE_OK;
}

void operands_free(operand_set *self) {
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        free(self->host[i]);
        engine_release(self->engine, self->device[i]);
    }
}
