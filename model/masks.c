/* masks.c - a batch norm's gradient reads its ReLU's result twice, and only for the sign. One bit
 * for each element, which the forward pass leaves, serves as well. */
#include "model/program.h"

void keep_masks(program *self) {
    for (instruction *each = self->instructions;
         each < self->instructions + self->instruction_count; each++) {
        if (each->problem.op != KERNEL_BATCH_NORM_BACKWARD || !problem_takes_mask(&each->problem))
            continue;
        instruction *norm =
            program_find_maker(self->instructions, each, each->operands[NORM_BACKWARD_Y]);
        if (!norm || norm->problem.op != KERNEL_BATCH_NORM || !problem_takes_mask(&norm->problem))
            continue;
        operand_shape shapes[MOST_OPERANDS];
        norm->problem.flags |= WITH_MASK;
        each->problem.flags |= WITH_MASK;
        problem_operands(&norm->problem, shapes);
        norm->operands[NORM_MASK] = each->operands[NORM_BACKWARD_Y] =
            program_add_temporary(self, operand_size(&shapes[NORM_MASK]));
    }
}
