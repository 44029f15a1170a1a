/* recompute.c - trades time for memory. The forward pass is cut into segments, and only what passes
 * between them is kept. The backward pass runs a segment again when it first needs the rest, so the
 * step gives the same bits. */
#include "model/program.h"

#include <math.h>
#include <stdlib.h>

enum { KEPT = -1 };

typedef struct recomputer {
    program *code;
    const instruction *original;
    size_t forward_count;
    int *segments; /* of each instruction of the forward pass */
    int *owners;   /* for each original slot, the segment that remakes it, or KEPT */
    int *remade;   /* for each, where it is once that has run; else NO_SLOT */
} recomputer;

static bool writes(const instruction *at, size_t operand) {
    operand_shape shapes[MOST_OPERANDS];
    problem_operands(&at->problem, shapes);
    return at->operands[operand] != NO_SLOT && shapes[operand].written;
}

static double bytes_made(const program *code, const instruction *at) {
    double bytes = 0;
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        bytes += writes(at, i) ? (double)code->slots[at->operands[i]].size : 0;
    return bytes;
}

/* With the root of their number, one segment holds about as much as all the joints do. */
static void cut_segments(recomputer *r) {
    double total = 1;
    double so_far = 0;
    for (size_t n = 0; n < r->forward_count; n++)
        total += bytes_made(r->code, &r->original[n]);
    for (size_t n = 0; n < r->forward_count; n++) {
        r->segments[n] = (int)(sqrt((double)r->forward_count) * so_far / total);
        so_far += bytes_made(r->code, &r->original[n]);
    }
}

/* The last segment is needed again at once, so it stays as it is. */
static void find_owners(recomputer *r) {
    for (size_t i = 0; i < r->code->slot_count; i++) {
        r->owners[i] = KEPT;
        r->remade[i] = NO_SLOT;
    }
    for (size_t n = 0; n < r->forward_count; n++) {
        int segment = r->segments[n];
        for (size_t i = 0; i < MOST_OPERANDS; i++) {
            int at = r->original[n].operands[i];
            if (at == NO_SLOT || r->code->slots[at].home != HOME_TEMPORARY)
                continue;
            if (writes(&r->original[n], i) && segment != r->segments[r->forward_count - 1])
                r->owners[at] = segment;
            else if (r->owners[at] != segment)
                r->owners[at] = KEPT;
        }
    }
}

static bool is_needed_again(const recomputer *r, const instruction *at, int segment) {
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        if (writes(at, i) && r->owners[at->operands[i]] == segment)
            return true;
    return false;
}

/* Every result gets a new place, so running statistics do not move a second time. */
static void run_again(recomputer *r, int segment) {
    for (size_t n = 0; n < r->forward_count; n++) {
        if (r->segments[n] != segment || !is_needed_again(r, &r->original[n], segment))
            continue;
        instruction copy = r->original[n];
        for (size_t i = 0; i < MOST_OPERANDS; i++) {
            int at = copy.operands[i];
            if (writes(&r->original[n], i))
                copy.operands[i] = NO_SLOT;
            else if (at != NO_SLOT && r->owners[at] == segment)
                copy.operands[i] = r->remade[at];
        }
        program_emit(r->code, copy.problem, copy.operands, MOST_OPERANDS);
        for (size_t i = 0; i < MOST_OPERANDS && !r->code->out_of_memory; i++)
            if (writes(&r->original[n], i))
                r->remade[r->original[n].operands[i]] =
                    r->code->instructions[r->code->instruction_count - 1].operands[i];
    }
}

static void emit_all(recomputer *r, size_t count) {
    for (size_t n = 0; n < count && !r->code->out_of_memory; n++) {
        instruction next = r->original[n];
        for (size_t i = 0; i < MOST_OPERANDS && n >= r->forward_count; i++) {
            int at = next.operands[i];
            if (at == NO_SLOT || r->owners[at] == KEPT)
                continue;
            if (r->remade[at] == NO_SLOT)
                run_again(r, r->owners[at]);
            next.operands[i] = r->remade[at];
        }
        program_emit(r->code, next.problem, next.operands, MOST_OPERANDS);
    }
}

void recompute_activations(program *self) {
    instruction *original = self->instructions;
    size_t count = self->instruction_count;
    size_t loss = 0;
    while (loss < count && original[loss].problem.op != KERNEL_CROSS_ENTROPY)
        loss++;
    if (loss == count)
        return;
    recomputer r = {self,
                    original,
                    loss + 1,
                    calloc(loss + 1, sizeof(int)),
                    calloc(self->slot_count, sizeof(int)),
                    calloc(self->slot_count, sizeof(int))};
    self->instructions = NULL;
    self->instruction_count = 0;
    self->out_of_memory = !r.segments || !r.owners || !r.remade;
    if (!self->out_of_memory) {
        cut_segments(&r);
        find_owners(&r);
        emit_all(&r, count);
    }
    free(original);
    free(r.segments);
    free(r.owners);
    free(r.remade);
}
