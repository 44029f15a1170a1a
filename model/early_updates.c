/* early_updates.c - a weight's update joins the product that makes its gradient. The optimizer's
 * pass waits on memory and the product on arithmetic, so together they take little more than one.
 */
#include "model/program.h"

#include <string.h>

enum { SMALLEST_WEIGHT = 1 << 14 };

static bool mentions(const program *self, const instruction *at, home where, size_t offset) {
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        if (at->operands[i] != NO_SLOT && self->slots[at->operands[i]].home == where &&
            self->slots[at->operands[i]].offset == offset)
            return true;
    return false;
}

bool can_update_early(const program *self, const update_rule *rule, recipe how) {
    for (size_t n = 0; n < self->instruction_count; n++)
        if (mentions(self, &self->instructions[n], HOME_CONTROL, 0))
            return false; /* dropout goes by the step's number, which must not have advanced */
    return how.optional_flags & WITH_UPDATE && how.compile == COMPILE_MAX_AUTOTUNE &&
           how.form == FORM_FUSED && rule->clip_norm == 0 && self->instruction_count;
}

instruction *take_gradient_product(program *self, const graph_node *weight, size_t cast_offset) {
    instruction *product = NULL;
    instruction *last = NULL;
    size_t offset = weight->offset * sizeof(float);
    if (node_elements(weight) < SMALLEST_WEIGHT)
        return NULL;
    for (instruction *each = self->instructions;
         each < self->instructions + self->instruction_count; each++) {
        if (mentions(self, each, HOME_GRADIENTS, offset))
            product = last = each;
        if (mentions(self, each, HOME_WEIGHTS, offset) ||
            mentions(self, each, HOME_CAST_WEIGHTS, cast_offset))
            last = each;
    }
    if (!product ||
        (product->problem.op != KERNEL_MATMUL && product->problem.op != KERNEL_CONVOLUTION_FILTER))
        return NULL;
    instruction moved = *product;
    memmove(product, product + 1, (size_t)(last - product) * sizeof *product);
    *last = moved;
    return last;
}

void move_last_to_front(program *self) {
    instruction moved = self->instructions[self->instruction_count - 1];
    memmove(self->instructions + 1, self->instructions,
            (self->instruction_count - 1) * sizeof moved);
    self->instructions[0] = moved;
}
