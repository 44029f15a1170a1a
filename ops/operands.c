#include "ops/operands.h"

#include "base/array.h"
#include "base/element.h"
#include "base/error.h"
#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { NOT_A_NUMBER = 0xFF }; /* in each byte, for every type */
enum { ALIGNMENT = 256 };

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

static void invent(const kernel_problem *problem, const operand_shape *shape, void *data,
                   random_stream *random) {
    if (shape->holds == HOLDS_CONTROL) {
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
        for (size_t i = 0; i < size_min(problem->rows, OPERAND_PERIOD); i++)
            ((int32_t *)data)[i] = (int32_t)random_below(random, problem_classes(problem));
    } else if (shape->holds == HOLDS_BITS) {
        for (size_t i = 0; i < size_min(shape->count, OPERAND_PERIOD); i++)
            ((uint8_t *)data)[i] = (uint8_t)random_below(random, UINT8_MAX + 1);
    } else {
        for (size_t i = 0; i < size_min(shape->count, OPERAND_PERIOD); i++)
            elements_store(shape->type, data, i, 1, &(double){invent_real(problem, shape, random)});
    }
}

static size_t period_size(const operand_shape *shape) {
    size_t unit = shape->holds == HOLDS_LABELS ? sizeof(int32_t) : element_size(shape->type);
    return size_min(operand_size(shape), OPERAND_PERIOD * unit);
}

/* At most one period crosses to the device, which then doubles it until the operand is full. */
static autotune_status make_input(operand_set *self, const kernel_problem *problem, size_t operand,
                                  random_stream *random) {
    const operand_shape *shape = &self->shapes[operand];
    char *memory = self->device[operand];
    size_t size = operand_size(shape);
    size_t filled = period_size(shape);
    self->periods[operand] = malloc(filled);
    if (!self->periods[operand])
        return OUT_OF_MEMORY("a kernel's operands");
    invent(problem, shape, self->periods[operand], random);
    TRY((filled < size ? engine_write_often : engine_write)(self->engine, memory,
                                                            self->periods[operand], filled));
    for (; filled < size; filled *= 2)
        TRY(engine_send(self->engine, memory + filled, memory, size_min(filled, size - filled)));
    return AUTOTUNE_OK;
}

static autotune_status find_room(operand_set *self, size_t operand, size_t size) {
    idle_memory lent = self->engine->lent;
    if (round_up(size, ALIGNMENT) <= lent.size - self->borrowed) {
        self->device[operand] = lent.first + self->borrowed;
        self->borrowed += round_up(size, ALIGNMENT);
        return AUTOTUNE_OK;
    }
    TRY(engine_allocate(self->engine, size, &self->owned[operand]));
    self->device[operand] = self->owned[operand];
    return AUTOTUNE_OK;
}

autotune_status operands_make(operand_set *self, engine *on, const kernel_problem *problem) {
    *self = (operand_set){.engine = on};
    random_stream random = {0};
    problem_operands(problem, self->shapes);
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        size_t size = operand_size(&self->shapes[i]);
        if (size == 0)
            continue;
        TRY(find_room(self, i, size));
        TRY(self->shapes[i].read
                ? make_input(self, problem, i, &random)
                : on->device.kind->fill(&on->device, self->device[i], NOT_A_NUMBER, size));
    }
    return AUTOTUNE_OK;
}

void operands_recall(const operand_set *self, size_t operand, void *host) {
    size_t size = operand_size(&self->shapes[operand]);
    size_t period = period_size(&self->shapes[operand]);
    if (!self->periods[operand])
        memset(host, NOT_A_NUMBER, size);
    for (size_t done = 0; self->periods[operand] && done < size; done += period)
        memcpy((char *)host + done, self->periods[operand], size_min(period, size - done));
}

void operands_free(operand_set *self) {
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        free(self->periods[i]);
        engine_release(self->engine, self->owned[i]);
    }
    if (self->borrowed) {
        device *on = &self->engine->device;
        on->kind->fill(on, self->engine->lent.first, NOT_A_NUMBER, self->borrowed);
    }
}
