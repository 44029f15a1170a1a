#include "model/executor.h"

#include "base/error.h"
#include "model/rounding.h"

#include <stdlib.h>

const char *executor_op_name(const kernel_problem *problem, char name[PROBLEM_NAME_SIZE]) {
    kernel_problem plain = *problem;
    plain.flags &= ~(unsigned)WITH_UPDATE;
    return problem_name(&plain, name);
}

static autotune_status bind_memory(executor *self, void *const *homes) {
    if (self->code.arena_size)
        TRY(engine_allocate(self->engine, self->code.arena_size, &self->arena));
    for (size_t i = 0; i < self->code.slot_count; i++) {
        const slot *each = &self->code.slots[i];
        char *base = each->home == HOME_TEMPORARY ? self->arena : homes[each->home];
        if (base)
            self->addresses[i] = base + each->offset;
    }
    return AUTOTUNE_OK;
}

typedef struct binding {
    executor *executor;
    const json_t *variants;
} binding;

static void close_kernels(executor *self) {
    for (size_t n = 0; self->launches && n < self->code.instruction_count; n++)
        kernel_close(&self->launches[n].kernel);
}

static autotune_status open_kernels(void *user) {
    const binding *asked = user;
    executor *self = asked->executor;
    close_kernels(self);
    for (size_t n = 0; n < self->code.instruction_count; n++) {
        const instruction *each = &self->code.instructions[n];
        char name[PROBLEM_NAME_SIZE];
        const char *variant = json_text_at(asked->variants, executor_op_name(&each->problem, name));
        TRY(kernel_open(&self->launches[n].kernel, self->engine, &each->problem,
                        *variant ? variant : DEFAULT_VARIANT));
        for (size_t i = 0; i < MOST_OPERANDS; i++)
            if (each->operands[i] != NO_SLOT)
                self->launches[n].operands[i] = self->addresses[each->operands[i]];
    }
    return AUTOTUNE_OK;
}

autotune_status executor_bind(executor *self, engine *on, void *const *homes,
                              const json_t *variants) {
    self->engine = on;
    self->addresses = calloc(self->code.slot_count + 1, sizeof *self->addresses);
    self->launches = calloc(self->code.instruction_count + 1, sizeof *self->launches);
    if (!self->addresses || !self->launches)
        return OUT_OF_MEMORY("a compiled step");
    TRY(bind_memory(self, homes));
    return engine_open_together(self->engine, open_kernels, &(binding){self, variants});
}

/* A product's or attention's inputs, or the logits, where the step has made them. With no loss
 * scale, gradients would underflow in fp16, so those stay as they are. */
static autotune_status round_operands(const executor *self, size_t number, bool is_past_loss) {
    const instruction *each = &self->code.instructions[number];
    kernel_op op = each->problem.op;
    bool multiplies =
        op == KERNEL_MATMUL || op == KERNEL_ATTENTION || op == KERNEL_ATTENTION_BACKWARD;
    bool may_underflow = is_past_loss && self->rounds_to == AUTOTUNE_F16;
    if (op != KERNEL_CROSS_ENTROPY && (!multiplies || may_underflow))
        return AUTOTUNE_OK;
    operand_shape shapes[MOST_OPERANDS];
    problem_operands(&each->problem, shapes);
    for (size_t i = 1; i <= 2; i++)
        if (shapes[i].read && shapes[i].type == AUTOTUNE_F32 &&
            self->code.slots[each->operands[i]].home == HOME_TEMPORARY)
            TRY(round_in_place(self->engine, self->launches[number].operands[i], shapes[i].count,
                               self->rounds_to));
    return AUTOTUNE_OK;
}

static autotune_status queue_kernels(void *user) {
    const executor *self = user;
    bool is_past_loss = false;
    for (size_t n = 0; n < self->code.instruction_count; n++) {
        if (self->rounds_to)
            TRY(round_operands(self, n, is_past_loss));
        is_past_loss |= self->code.instructions[n].problem.op == KERNEL_CROSS_ENTROPY;
        TRY(kernel_run(&self->launches[n].kernel, self->launches[n].operands));
    }
    return AUTOTUNE_OK;
}

static autotune_status queue_watched(void *user, size_t number) {
    const executor *self = user;
    const kernel *other = self->watch.instead[number];
    const launch *own = &self->launches[number];
    return kernel_run(other && other->variant ? other : &own->kernel, own->operands);
}

/* The first run goes kernel by kernel, so that libraries do their lazy set-up outside a capture. */
autotune_status executor_run(executor *self) {
    const step_recorder *recorder = self->engine->backend->recorder;
    if (self->watch.ms)
        return self->engine->backend->time_launches(
            self->engine, &(launch_list){queue_watched, self, self->code.instruction_count},
            self->watch.ms);
    if (self->rounds_to)
        return queue_kernels(self);
    if (self->recording)
        return recorder->replay(self->engine, self->recording);
    TRY(queue_kernels(self));
    return self->wants_recording && recorder
               ? recorder->record(self->engine, queue_kernels, self, &self->recording)
               : AUTOTUNE_OK;
}

void executor_list_scratch(const executor *self, autotune_buffers *list) {
    if (self->arena)
        autotune_buffers_add(list, "arena", self->arena, self->code.arena_size, AUTOTUNE_BYTES,
                             AUTOTUNE_SCRATCH);
}

void executor_free(executor *self) {
    if (self->recording)
        self->engine->backend->recorder->forget(self->engine, self->recording);
    close_kernels(self);
    engine_release(self->engine, self->arena);
    free((void *)self->addresses);
    free(self->launches);
    program_free(&self->code);
    *self = (executor){0};
}
