/* chains.c - joins neighbouring elementwise instructions, so that a value passes from one to the
 * next in registers. It goes to memory only if something else reads it. */
#include "model/program.h"

#include <stdlib.h>

static bool can_grow(const instruction *head) {
    kernel_chain chain = problem_chain(&head->problem);
    return problem_is_elementwise(&head->problem) && !chain.sums;
}

static bool works_on_result(const instruction *head, const instruction *next) {
    return next->problem.type == head->problem.out_type && next->problem.op != KERNEL_CAST &&
           next->problem.rows == head->problem.rows &&
           next->problem.columns == head->problem.columns;
}

/* Gives a slot the first free place among the operands, and returns that; 0 if there is none. */
static unsigned char add_operand(instruction *joined, int slot_index) {
    for (int i = 2; i < MOST_OPERANDS; i++) {
        if (joined->operands[i] == NO_SLOT) {
            joined->operands[i] = slot_index;
            return (unsigned char)i;
        }
    }
    return 0;
}

/* A chain loads before it stores, so it cannot read back what one of its links keeps. */
static bool is_kept_by(const instruction *joined, int slot_index) {
    for (size_t i = 0; i < joined->problem.chain.length; i++) {
        unsigned char store = joined->problem.chain.links[i].store;
        if (store && joined->operands[store] == slot_index)
            return true;
    }
    return false;
}

static bool add_sums(instruction *joined, int slot_index) {
    joined->problem.chain.sums = add_operand(joined, slot_index);
    return joined->problem.chain.sums;
}

/* `wanted_later`: something other than `next` reads the result so far. */
static bool add_link(instruction *joined, const instruction *next, bool wanted_later) {
    kernel_chain *chain = &joined->problem.chain;
    kernel_chain own = problem_chain(&next->problem);
    chain_link link = own.links[0];
    int result = joined->operands[0];
    int first = next->operands[1];
    int second = next->operands[2];
    if (link.op == KERNEL_ADD && second == result) {
        second = first;
        first = result;
    }
    if (first != result || chain->length == LONGEST_CHAIN || is_kept_by(joined, second))
        return false;
    bool reads_memory = link.other && second != result;
    link.other = reads_memory ? add_operand(joined, second) : 0;
    unsigned char store = wanted_later ? add_operand(joined, result) : 0;
    chain->links[chain->length - 1].store = store;
    chain->links[chain->length++] = link;
    joined->operands[0] = next->operands[0];
    return (link.other || !reads_memory) && (store || !wanted_later) &&
           (!own.sums || add_sums(joined, next->operands[own.sums]));
}

static bool join(program *self, const size_t *mentions, instruction *head,
                 const instruction *next) {
    if (!can_grow(head) || !works_on_result(head, next))
        return false;
    int result = head->operands[0];
    size_t reads = (next->operands[1] == result) + (next->operands[2] == result);
    bool wanted_later = mentions[result] > 1 + reads || result == self->logits;
    instruction joined = *head;
    joined.problem.chain = problem_chain(&head->problem);
    joined.problem.op = KERNEL_CHAIN;
    joined.problem.flags = WITH_LINKS;
    bool sums = next->problem.op == KERNEL_COLUMN_SUM;
    if (sums ? !reads || !add_sums(&joined, next->operands[0])
             : !problem_is_elementwise(&next->problem) || !add_link(&joined, next, wanted_later))
        return false;
    *head = joined;
    if (!sums && !wanted_later)
        self->slots[result].size = 0;
    return true;
}

void join_chains(program *self) {
    size_t *mentions = program_count_mentions(self);
    if (!mentions)
        return;
    size_t kept = 0;
    for (size_t n = 0; n < self->instruction_count; n++)
        if (kept == 0 ||
            !join(self, mentions, &self->instructions[kept - 1], &self->instructions[n]))
            self->instructions[kept++] = self->instructions[n];
    self->instruction_count = kept;
    free(mentions);
}
