/* embedding.c - rows looked up in a table, and their gradients added back. */
#include "kernels/cpu/vector/vector.h"

static double look_up_part(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    const int32_t *tokens = at->operands[1];
    size_t width = p->columns;
    span mine = span_of(p->rows, 1, at->part, at->parts);
    for (size_t i = mine.begin; i < mine.end; i++) {
        size_t place = i % p->layer.length;
        for (size_t j = 0; j < width; j += LANES) {
            floats value = load(at->operands[2], p->type, tokens[i] * width + j, width - j);
            if (p->flags & WITH_POSITIONS)
                value += load(at->operands[3], p->type, place * width + j, width - j);
            store(at->operands[0], p->type, i * width + j, width - j, value);
        }
    }
    return 0;
}

/* Each thread owns some rows of the table, so the order of a row's terms is fixed. Without tokens,
 * a row of dy goes to its place in the sample. */
static void add_rows(const job *at, float *table, size_t count, const float *start,
                     const int32_t *tokens) {
    const kernel_problem *p = &at->kernel->problem;
    size_t width = p->columns;
    span mine = span_of(count, 1, at->part, at->parts);
    if (start && start != table)
        memcpy(table + mine.begin * width, start + mine.begin * width,
               length(mine) * width * sizeof(float));
    else if (!start)
        memset(table + mine.begin * width, 0, length(mine) * width * sizeof(float));
    for (size_t i = 0; i < p->rows; i++) {
        size_t row = tokens ? (size_t)tokens[i] : i % p->layer.length;
        for (size_t j = 0; row >= mine.begin && row < mine.end && j < width; j += LANES)
            store(table, AUTOTUNE_F32, row * width + j, width - j,
                  load(table, AUTOTUNE_F32, row * width + j, width - j) +
                      load(at->operands[1], p->type, i * width + j, width - j));
    }
}

static double add_back_part(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    add_rows(at, at->operands[0], p->depth, p->flags & WITH_ADDEND ? at->operands[2] : NULL,
             at->operands[3]);
    if (p->flags & WITH_POSITIONS)
        add_rows(at, at->operands[4], p->layer.places, NULL, NULL);
    return 0;
}

void NAMED(embedding)(const kernel *self, void *const *operands) {
    const kernel_problem *p = &self->problem;
    run_parts(self, operands, parts_for(self, (p->rows + p->depth) * p->columns),
              p->op == KERNEL_EMBEDDING ? look_up_part : add_back_part);
}
