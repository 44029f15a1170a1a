/* fusion.c - folds an instruction into an earlier one that already has its data in registers.
 *
 * Each slot is written once before the update, so making a result earlier is always safe. */
#include "model/program.h"

#include <stdlib.h>

typedef struct usage {
    instruction *writer; /* of operand 0 */
    size_t mentions;     /* by any instruction, the writer too */
} usage;

static bool fold_relu(program *self, usage *uses, const instruction *relu) {
    int input = relu->operands[1];
    instruction *producer = uses[input].writer;
    if (!producer || uses[input].mentions != 2 || input == self->logits ||
        (producer->problem.op != KERNEL_MATMUL && producer->problem.op != KERNEL_ADD))
        return false;
    producer->problem.flags |= WITH_RELU;
    producer->operands[0] = relu->operands[0];
    self->slots[input].size = 0;
    return true;
}

static bool fold_column_sum(const usage *uses, const instruction *sum) {
    instruction *producer = uses[sum->operands[1]].writer;
    if (!producer || producer->problem.flags & WITH_COLUMN_SUM ||
        (producer->problem.op != KERNEL_RELU_BACKWARD &&
         producer->problem.op != KERNEL_GELU_BACKWARD))
        return false;
    producer->problem.flags |= WITH_COLUMN_SUM;
    producer->operands[3] = sum->operands[0];
    return true;
}

static bool fold_loss_gradient(instruction *previous, const instruction *backward) {
    if (!previous || previous->problem.op != KERNEL_CROSS_ENTROPY ||
        previous->operands[1] != backward->operands[1])
        return false;
    previous->problem.flags |= WITH_GRADIENT;
    previous->operands[3] = backward->operands[0];
    return true;
}

static bool fold(program *self, usage *uses, instruction *previous, const instruction *next) {
    switch (next->problem.op) {
    case KERNEL_RELU:
        return fold_relu(self, uses, next);
    case KERNEL_COLUMN_SUM:
        return fold_column_sum(uses, next);
    case KERNEL_CROSS_ENTROPY_BACKWARD:
        return fold_loss_gradient(previous, next);
    default:
        return false;
    }
}

void fuse(program *self) {
    usage *uses = calloc(self->slot_count + 1, sizeof *uses);
    if (!uses) {
        self->out_of_memory = true;
        return;
    }
    for (size_t n = 0; n < self->instruction_count; n++)
        for (size_t i = 0; i < MOST_OPERANDS; i++)
            if (self->instructions[n].operands[i] != NO_SLOT)
                uses[self->instructions[n].operands[i]].mentions++;
    size_t kept = 0;
    for (size_t n = 0; n < self->instruction_count; n++) {
        instruction next = self->instructions[n];
        if (fold(self, uses, kept ? &self->instructions[kept - 1] : NULL, &next))
            continue;
        uses[next.operands[0]].writer = &self->instructions[kept];
        self->instructions[kept++] = next;
    }
    self->instruction_count = kept;
    free(uses);
}
