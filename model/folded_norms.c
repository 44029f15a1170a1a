/* folded_norms.c - the gradient of a batch norm whose input is a product, x = a W'.
 *
 * From its incoming gradient g, the norm would make dx = A (g - mean g) + B (x - mean x), with an A
 * and a B for each channel. That is linear in g and a, so the product's two gradients follow from
 * g'a and a'a, and neither x nor dx need pass through memory. It pays where a is much narrower. */
#include "model/program.h"

#include "base/element.h"

#include <stdlib.h>

enum { A = 1, B = 2, BIAS = 3, RESIDUAL = 4 }; /* a product's operands */

typedef struct fold {
    const instruction *norm;
    instruction *of_weight, *of_input; /* the products that read dx */
    size_t rows, wide, narrow;
} fold;

/* Three passes over x are spared, for six over a and about two dozen over the weight. The parts of
 * FOLD_FACTORS must be aligned, and in fp16 B would underflow. */
static bool pays(const fold *of) {
    return of->norm->problem.type == AUTOTUNE_BF16 && of->narrow % 16 == 0 &&
           3 * of->wide * of->rows > 6 * of->narrow * (of->rows + 4 * of->wide);
}

static bool is_product(const instruction *at, int a, unsigned flags) {
    return at->problem.op == KERNEL_MATMUL && at->operands[A] == a &&
           (at->problem.flags & ~(flags ? 0U : WITH_RESIDUAL)) == flags;
}

static bool find_fold(instruction *all, size_t count, const instruction *norm, fold *found) {
    const kernel_problem *p = &norm->problem;
    if (p->op != KERNEL_BATCH_NORM_BACKWARD || !problem_has_narrow_vectors(p) ||
        (p->flags && !(p->flags & WITH_MASK)))
        return false;
    instruction *reader = all;
    while (reader + 1 < all + count &&
           !is_product(reader, norm->operands[NORM_DX], WITH_A_TRANSPOSED))
        reader++;
    if (reader + 1 == all + count || !is_product(reader + 1, norm->operands[NORM_DX], 0))
        return false;
    *found = (fold){norm, reader, reader + 1, p->rows, p->columns, reader->problem.columns};
    const instruction *maker = program_find_maker(all, norm, norm->operands[NORM_BACKWARD_X]);
    return maker && is_product(maker, reader->operands[B], WITH_B_TRANSPOSED) &&
           maker->problem.columns == found->wide && pays(found);
}

static kernel_problem product(autotune_type type, autotune_type out_type, size_t rows,
                              size_t columns, size_t depth, unsigned flags) {
    return (kernel_problem){KERNEL_MATMUL, type, out_type, rows, columns, depth, flags};
}

static int sum_columns(program *self, int sums, int of, size_t rows, size_t columns) {
    kernel_problem sum = {KERNEL_COLUMN_SUM, AUTOTUNE_BF16, AUTOTUNE_BF16, rows, columns};
    return EMIT(self, sum, sums, of);
}

/* The sums of its gradient, if an earlier norm over the same channels has stored it; or NO_SLOT. */
static int known_sums(const program *self, const fold *of) {
    int gradient = of->norm->operands[NORM_DY];
    for (size_t n = 0; n < self->instruction_count; n++) {
        const instruction *each = &self->instructions[n];
        if (each->problem.op == KERNEL_BATCH_NORM_BACKWARD && each->problem.columns == of->wide &&
            problem_has_narrow_vectors(&each->problem) &&
            each->operands[each->problem.flags & WITH_FOLDED ? NORM_DX : NORM_KEPT] == gradient)
            return each->operands[NORM_DSHIFT];
    }
    return NO_SLOT;
}

/* Returns g, and leaves its sums as the shift's gradient. */
static int emit_gradient(program *self, const fold *of) {
    instruction gate = *of->norm;
    int *at = gate.operands;
    if (gate.problem.flags) {
        at[NORM_DX] = at[NORM_KEPT];
        gate.problem.flags = (gate.problem.flags & ~(unsigned)WITH_KEPT) | WITH_FOLDED;
        return program_emit(self, gate.problem, at, MOST_OPERANDS);
    }
    int known = known_sums(self, of);
    if (known == NO_SLOT)
        sum_columns(self, at[NORM_DSHIFT], at[NORM_DY], of->rows, of->wide);
    else
        EMIT(self, ((kernel_problem){KERNEL_CAST, AUTOTUNE_F32, AUTOTUNE_F32, 1, of->wide}),
             at[NORM_DSHIFT], known);
    return at[NORM_DY];
}

/* Makes the gradients of the weight and the scale, and returns FOLD_FACTORS. */
static int emit_factors(program *self, const fold *of, int g) {
    const autotune_type bf16 = AUTOTUNE_BF16;
    const autotune_type f32 = AUTOTUNE_F32;
    const int *norm = of->norm->operands;
    int a = of->of_weight->operands[B];
    int at[MOST_OPERANDS] = {[FOLD_DWEIGHT] = of->of_weight->operands[0],
                             [FOLD_G_SUMS] = norm[NORM_DSHIFT],
                             [FOLD_SCALE] = norm[NORM_BACKWARD_SCALE],
                             [FOLD_SAVED] = norm[NORM_BACKWARD_SAVED],
                             [FOLD_DSCALE] = norm[NORM_DSCALE]};
    at[FOLD_WEIGHT] =
        program_add_slot(self, HOME_WEIGHTS, 2 * self->slots[of->of_input->operands[B]].offset);
    at[FOLD_G_BY_A] = EMIT(self, of->of_weight->problem, NO_SLOT, g, a);
    at[FOLD_A_SUMS] = sum_columns(self, NO_SLOT, a, of->rows, of->narrow);
    int gram = EMIT(self, product(bf16, f32, of->narrow, of->narrow, of->rows, WITH_A_TRANSPOSED),
                    NO_SLOT, a, a);
    at[FOLD_X_BY_A] = EMIT(self, product(f32, f32, of->wide, of->narrow, of->narrow, 0), NO_SLOT,
                           at[FOLD_WEIGHT], gram);
    kernel_problem factors = {KERNEL_FOLD_NORM, bf16,     f32,        of->wide,
                              of->narrow,       of->rows, WITH_FOLDED};
    operand_shape shapes[MOST_OPERANDS];
    problem_operands(&factors, shapes);
    at[FOLD_FACTORS] = program_add_temporary(self, shapes[FOLD_FACTORS].count * element_size(bf16));
    program_emit(self, factors, at, MOST_OPERANDS);
    return at[FOLD_FACTORS];
}

static int part_of(program *self, int whole, size_t offset) {
    int part = program_add_temporary(self, 0);
    program_nest_slot(self, part, whole, offset);
    return part;
}

/* The two products that are still to come make da = (a M + bias) + g (A W), where M = (B W)' W. */
static void emit_fold(program *self, const fold *of) {
    const autotune_type bf16 = AUTOTUNE_BF16;
    size_t weight_size = 2 * of->wide * of->narrow;
    int weight = of->of_input->operands[B];
    int g = emit_gradient(self, of);
    int factors = emit_factors(self, of, g);
    instruction of_a = *of->of_input;
    of_a.problem.depth = of->narrow;
    of_a.problem.flags |= WITH_BIAS | WITH_NARROW_BIAS;
    of_a.operands[0] = program_add_temporary(self, 2 * of->rows * of->narrow);
    of_a.operands[A] = of->of_weight->operands[B];
    of_a.operands[B] =
        EMIT(self, product(bf16, bf16, of->narrow, of->narrow, of->wide, WITH_A_TRANSPOSED),
             NO_SLOT, part_of(self, factors, weight_size), weight);
    of_a.operands[BIAS] = EMIT(self, product(bf16, bf16, 1, of->narrow, of->wide, 0), NO_SLOT,
                               part_of(self, factors, 2 * weight_size), weight);
    *of->of_weight = of_a;
    of->of_input->problem.flags = WITH_RESIDUAL;
    of->of_input->operands[A] = g;
    of->of_input->operands[B] = factors;
    of->of_input->operands[RESIDUAL] = of_a.operands[0];
    self->slots[of->norm->operands[NORM_DX]].size = 0;
}

void fold_norms(program *self) {
    size_t *mentions = program_count_mentions(self);
    instruction *original = self->instructions;
    size_t count = self->instruction_count;
    self->instructions = NULL;
    self->instruction_count = 0;
    for (instruction *each = original; mentions && each < original + count; each++) {
        fold found;
        if (find_fold(original, count, each, &found) && mentions[each->operands[NORM_DX]] == 3 &&
            self->slots[found.of_input->operands[B]].home == HOME_CAST_WEIGHTS)
            emit_fold(self, &found);
        else
            program_emit(self, each->problem, each->operands, MOST_OPERANDS);
    }
    free(original);
    free(mentions);
}
