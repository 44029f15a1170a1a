/* memory_plan.c - lays all temporaries out in one arena. A tensor takes over the memory of the one
 * that died last, which is the likeliest to be still in cache. A loose plan does what a caching
 * allocator would, and reuses memory only for the same size. A tight one also works in place, and
 * joins and cuts what is vacant. */
#include "model/program.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256 };

typedef struct region {
    size_t offset, size;
    size_t busy_until; /* the last instruction that mentions its present tenant */
} region;

typedef struct planner {
    program *code;
    size_t *last_use; /* for each slot */
    region *regions;
    size_t region_count;
    bool tight;
} planner;

/* An input that dies here can be overwritten by an op that works element by element. */
static bool is_spent_input(const planner *p, const instruction *at, size_t now, size_t output,
                           size_t size, const region *candidate) {
    for (size_t i = 1; i <= 2 && p->tight; i++) {
        if (at->operands[i] == NO_SLOT || !problem_works_in_place(&at->problem, output, i))
            continue;
        const slot *input = &p->code->slots[at->operands[i]];
        if (input->home == HOME_TEMPORARY && input->offset == candidate->offset &&
            input->size == size && candidate->busy_until == now)
            return true;
    }
    return false;
}

/* Makes regions [first, end) into one of `size`, and a vacant one of what is left. */
static region *recut(planner *p, size_t first, size_t end, size_t size) {
    region *made = &p->regions[first];
    region last = p->regions[end - 1];
    size_t rest = last.offset + last.size - made->offset - size;
    size_t count = rest ? 2 : 1;
    memmove(made + count, p->regions + end, (p->region_count - end) * sizeof *made);
    p->region_count += count - (end - first);
    made->size = size;
    if (rest)
        made[1] = (region){made->offset + size, rest, last.busy_until};
    return made;
}

/* The backward pass asks for other sizes than it frees. The regions are in order of offset. */
static region *join_vacant(planner *p, size_t now, size_t size) {
    for (size_t first = 0, i = 0; i < p->region_count; i++) {
        const region *last = &p->regions[i];
        if (last->busy_until >= now)
            first = i + 1;
        else if (last->offset + last->size - p->regions[first].offset >= size)
            return recut(p, first, i + 1, size);
    }
    return NULL;
}

static region *find_region(planner *p, size_t now, size_t operand, size_t size) {
    const instruction *at = &p->code->instructions[now];
    region *best = NULL;
    for (region *each = p->regions; each < p->regions + p->region_count; each++) {
        bool vacant = each->busy_until < now || is_spent_input(p, at, now, operand, size, each);
        /* A small tensor must not keep a large region from those that need it. */
        bool fits =
            each->size >= size && each->size / (p->tight ? 2 : 1) <= round_up(size, ALIGNMENT);
        if (vacant && fits && (!best || each->busy_until > best->busy_until))
            best = each;
    }
    if (!best && p->tight)
        best = join_vacant(p, now, round_up(size, ALIGNMENT));
    if (best)
        return best;
    best = &p->regions[p->region_count++];
    *best = (region){p->code->arena_size, round_up(size, ALIGNMENT), 0};
    p->code->arena_size += best->size;
    return best;
}

static void place_outputs(planner *p, size_t now) {
    const instruction *at = &p->code->instructions[now];
    operand_shape shapes[MOST_OPERANDS];
    problem_operands(&at->problem, shapes);
    for (size_t i = 0; i < MOST_OPERANDS; i++) {
        if (at->operands[i] == NO_SLOT || !shapes[i].written)
            continue;
        int whole = program_whole_of(p->code, at->operands[i]);
        slot *output = &p->code->slots[whole];
        if (output->home != HOME_TEMPORARY || p->code->slots[at->operands[i]].offset > 0)
            continue; /* a whole gets its place with its first part */
        region *chosen = find_region(p, now, i, output->size);
        chosen->busy_until = p->last_use[whole];
        output->offset = chosen->offset;
    }
}

void plan_memory(program *self, bool tight) {
    planner p = {self, calloc(self->slot_count + 1, sizeof(size_t)),
                 calloc(self->slot_count + 1, sizeof(region)), 0, tight};
    self->arena_size = 0;
    self->out_of_memory = !p.last_use || !p.regions;
    if (!self->out_of_memory) {
        for (size_t n = 0; n < self->instruction_count; n++)
            for (size_t i = 0; i < MOST_OPERANDS; i++)
                if (self->instructions[n].operands[i] != NO_SLOT)
                    p.last_use[program_whole_of(self, self->instructions[n].operands[i])] = n;
        if (self->logits != NO_SLOT)
            p.last_use[self->logits] = self->instruction_count;
        for (size_t n = 0; n < self->instruction_count; n++)
            place_outputs(&p, n);
        for (slot *each = self->slots; each < self->slots + self->slot_count; each++)
            each->offset += each->is_within ? self->slots[each->whole].offset : 0;
    }
    free(p.last_use);
    free(p.regions);
}
