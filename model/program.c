#include "model/program.h"

#include "base/array.h"

#include <stdlib.h>

int program_add_slot(program *self, home where, size_t offset) {
    slot *fresh = self->out_of_memory ? NULL : ARRAY_PUSH(self->slots, self->slot_count);
    self->out_of_memory = !fresh;
    if (!fresh)
        return NO_SLOT;
    *fresh = (slot){.home = where, .offset = offset};
    return (int)self->slot_count - 1;
}

int program_add_temporary(program *self, size_t size) {
    int made = program_add_slot(self, HOME_TEMPORARY, 0);
    if (!self->out_of_memory)
        self->slots[made].size = size;
    return made;
}

void program_nest_slot(program *self, int part, int whole, size_t offset) {
    if (self->out_of_memory)
        return;
    const slot *outer = &self->slots[whole];
    self->slots[part] = outer->home == HOME_TEMPORARY
                            ? (slot){HOME_TEMPORARY, offset, 0, true, whole}
                            : (slot){outer->home, outer->offset + offset};
}

int program_emit(program *self, kernel_problem problem, const int *operands, size_t count) {
    instruction made = {.problem = problem};
    operand_shape shapes[MOST_OPERANDS];
    problem_operands(&problem, shapes);
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        made.operands[i] = shapes[i].count && i < count ? operands[i] : NO_SLOT;
        if (made.operands[i] == NO_SLOT && shapes[i].count)
            made.operands[i] = program_add_temporary(self, operand_size(&shapes[i]));
    }
    instruction *fresh =
        self->out_of_memory ? NULL : ARRAY_PUSH(self->instructions, self->instruction_count);
    self->out_of_memory = !fresh;
    if (fresh)
        *fresh = made;
    return made.operands[0];
}

instruction *program_find_maker(instruction *first, const instruction *reader, int slot_index) {
    for (instruction *each = first; each < reader; each++)
        if (each->operands[0] == slot_index)
            return each;
    return NULL;
}

size_t *program_count_mentions(program *self) {
    size_t *mentions = calloc(self->slot_count + 1, sizeof *mentions);
    self->out_of_memory |= !mentions;
    for (size_t n = 0; mentions && n < self->instruction_count; n++)
        for (size_t i = 0; i < MOST_OPERANDS; i++)
            if (self->instructions[n].operands[i] != NO_SLOT)
                mentions[program_whole_of(self, self->instructions[n].operands[i])]++;
    return mentions;
}

autotune_status program_compile(program *self, const autotune_model *graph, const update_rule *rule,
                                recipe how, purpose goal, size_t samples) {
    *self = (program){.logits = NO_SLOT};
    if (how.compile != COMPILE_MAX_AUTOTUNE)
        how.optional_flags &= ~(unsigned)BOLD_FLAGS;
    if (goal == PURPOSE_RECAST)
        lower_recast(self, graph, how.precision->type);
    else if (goal != PURPOSE_UPDATE)
        lower_graph(self, graph, how, goal, samples);
    if (!self->out_of_memory && how.compile >= COMPILE_DEFAULT)
        fuse(self, how.optional_flags);
    if (!self->out_of_memory && how.compile >= COMPILE_DEFAULT && how.optional_flags & WITH_LINKS)
        join_chains(self);
    if (!self->out_of_memory && how.optional_flags & WITH_DEFERRED)
        defer_norms(self);
    if (!self->out_of_memory && how.optional_flags & WITH_MASK)
        keep_masks(self);
    if (!self->out_of_memory && how.optional_flags & WITH_FOLDED)
        fold_norms(self);
    if (!self->out_of_memory && how.recomputes && goal != PURPOSE_EVALUATE)
        recompute_activations(self);
    if (!self->out_of_memory && (goal == PURPOSE_TRAIN || goal == PURPOSE_UPDATE))
        lower_update(self, graph, rule, how);
    if (!self->out_of_memory)
        plan_memory(self, how.compile >= COMPILE_REDUCE_OVERHEAD || how.recomputes);
    return self->out_of_memory ? OUT_OF_MEMORY("a compiled step") : AUTOTUNE_OK;
}

void program_free(program *self) {
    free(self->instructions);
    free(self->slots);
    *self = (program){0};
}
