/* fusion.c - folds an instruction into an earlier one that already has its data in registers.
 *
 * Each slot is written once before the update, so making a result earlier is always safe. */
#include "model/program.h"

#include <stdlib.h>

typedef struct fuser {
    program *code;
    unsigned optional_flags;
    size_t *mentions;
    instruction **writers; /* of each slot, as their operand 0; NULL for a fused result */
    instruction *previous;
} fuser;

static bool fold_relu(fuser *f, const instruction *relu) {
    int input = relu->operands[1];
    instruction *producer = f->writers[input];
    if (!producer || f->mentions[input] != 2 || input == f->code->logits ||
        (producer->problem.op != KERNEL_MATMUL && producer->problem.op != KERNEL_ADD))
        return false;
    producer->problem.flags |= WITH_RELU;
    producer->operands[0] = relu->operands[0];
    f->code->slots[input].size = 0;
    return true;
}

/* The GELU of a product's epilogue is an approximation that only 16-bit results hide, and it keeps
 * its input only in rows of whole vectors. */
static bool fold_gelu(fuser *f, const instruction *gelu) {
    instruction *producer = f->writers[gelu->operands[1]];
    if (!(f->optional_flags & WITH_GELU) || !producer || producer->problem.op != KERNEL_MATMUL ||
        gelu->problem.type == AUTOTUNE_F32 || gelu->problem.columns % 8 != 0)
        return false;
    producer->problem.flags |= WITH_GELU;
    producer->operands[4] = producer->operands[0];
    producer->operands[0] = gelu->operands[0];
    f->writers[gelu->operands[1]] = NULL;
    return true;
}

static bool fold_column_sum(const fuser *f, const instruction *sum) {
    instruction *producer = f->writers[sum->operands[1]];
    if (!producer || producer->problem.flags & WITH_COLUMN_SUM ||
        (producer->problem.op != KERNEL_RELU_BACKWARD &&
         producer->problem.op != KERNEL_GELU_BACKWARD))
        return false;
    producer->problem.flags |= WITH_COLUMN_SUM;
    producer->operands[3] = sum->operands[0];
    return true;
}

/* A bias's gradient, in the product that makes its weight's. */
static bool fold_into_sum(const fuser *f, const instruction *product) {
    instruction *sum = f->previous;
    if (!(f->optional_flags & WITH_A_SUM) || !sum || sum->problem.op != KERNEL_COLUMN_SUM ||
        !(product->problem.flags & WITH_A_TRANSPOSED) || product->operands[1] != sum->operands[1])
        return false;
    int sums = sum->operands[0];
    *sum = *product;
    sum->problem.flags |= WITH_A_SUM;
    sum->operands[4] = sums;
    f->writers[sums] = NULL;
    return true;
}

static bool fold_loss_gradient(const fuser *f, const instruction *backward) {
    instruction *loss = f->previous;
    if (!loss || loss->problem.op != KERNEL_CROSS_ENTROPY ||
        loss->operands[1] != backward->operands[1])
        return false;
    loss->problem.flags |= WITH_GRADIENT | backward->problem.flags;
    loss->operands[3] = backward->operands[0];
    loss->operands[4] = backward->operands[4];
    return true;
}

static bool fold(fuser *f, const instruction *next) {
    switch (next->problem.op) {
    case KERNEL_RELU:
        return fold_relu(f, next);
    case KERNEL_GELU:
        return fold_gelu(f, next);
    case KERNEL_COLUMN_SUM:
        return fold_column_sum(f, next);
    case KERNEL_MATMUL:
        return fold_into_sum(f, next);
    case KERNEL_CROSS_ENTROPY_BACKWARD:
        return fold_loss_gradient(f, next);
    default:
        return false;
    }
}

static void fold_all(fuser *f) {
    program *self = f->code;
    size_t kept = 0;
    for (size_t n = 0; n < self->instruction_count; n++) {
        instruction next = self->instructions[n];
        if (fold(f, &next))
            continue;
        f->previous = f->writers[next.operands[0]] = &self->instructions[kept++];
        *f->previous = next;
    }
    self->instruction_count = kept;
}

void fuse(program *self, unsigned optional_flags) {
    fuser f = {self, optional_flags, program_count_mentions(self),
               calloc(self->slot_count + 1, sizeof(instruction *))};
    if (f.mentions && f.writers)
        fold_all(&f);
    else
        self->out_of_memory = true;
    free(f.mentions);
    free((void *)f.writers);
}
