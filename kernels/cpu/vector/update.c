/* update.c - the optimizers: any run of an update's stages in one pass, and the gradient's norm. */
#include "kernels/cpu/vector/update.h"

enum { ADAM = WITH_FIRST_MOMENT | WITH_SECOND_MOMENT | WITH_STEP, SQUARES_AT_ONCE = 1024 };

static double sum_squares_part(const job *at) {
    const kernel_problem *p = &at->kernel->problem;
    span mine = span_of(p->rows * p->columns, 64, at->part, at->parts);
    double total = 0;
    for (size_t first = mine.begin; first < mine.end; first += SQUARES_AT_ONCE) {
        floats squares = {0};
        for (size_t i = first; i < size_min(mine.end, first + SQUARES_AT_ONCE); i += LANES) {
            floats gradient = load(at->operands[1], AUTOTUNE_F32, i, mine.end - i);
            squares += gradient * gradient;
        }
        total += lane_sum(squares);
    }
    return total;
}

void NAMED(sum_squares)(const kernel *self, void *const *operands) {
    int parts = parts_for(self, self->problem.rows * self->problem.columns);
    ((update_control *)operands[0])->gradient_squares +=
        run_parts(self, operands, parts, sum_squares_part);
}

INLINE void update_vector(unsigned stages, bool adaptive, const update_pass *p, size_t i,
                          size_t left) {
    const update_rule *rule = &p->rule;
    bool has_first = adaptive || rule->beta1 != 0;
    floats weight = load(p->weights, AUTOTUNE_F32, i, left);
    floats gradient = {0};
    floats first = {0};
    floats second = {0};
    if (stages & (WITH_FIRST_MOMENT | WITH_SECOND_MOMENT) || (stages & WITH_STEP && !has_first))
        gradient = load(p->gradients, AUTOTUNE_F32, i, left) * p->control.gradient_scale +
                   rule->gradient_decay * weight;
    if (has_first && stages & (WITH_FIRST_MOMENT | WITH_STEP))
        first = load(p->first, AUTOTUNE_F32, i, left);
    if (adaptive && stages & (WITH_SECOND_MOMENT | WITH_STEP))
        second = load(p->second, AUTOTUNE_F32, i, left);

    if (stages & WITH_FIRST_MOMENT) {
        first = rule->beta1 * first + rule->rest1 * gradient;
        store(p->first, AUTOTUNE_F32, i, left, first);
    }
    if (stages & WITH_SECOND_MOMENT) {
        second = rule->beta2 * second + rule->rest2 * gradient * gradient;
        store(p->second, AUTOTUNE_F32, i, left, second);
    }
    if (stages & WITH_DECAY)
        weight -= p->control.learning_rate * rule->weight_decay * weight;
    if (stages & WITH_STEP) {
        floats direction = has_first ? first : gradient;
        if (adaptive)
            direction /= square_root(second) * p->control.second_correction + rule->epsilon;
        weight -= p->control.step_size * direction;
    }
    if (stages & (WITH_DECAY | WITH_STEP))
        store(p->weights, AUTOTUNE_F32, i, left, weight);
    if (stages & WITH_CAST)
        store(p->cast, AUTOTUNE_BF16, i, left, weight);
}

INLINE void update_as(unsigned stages, bool adaptive, const update_pass *given, span mine) {
    const update_pass p = *given;
    size_t i = mine.begin;
    for (; i + LANES <= mine.end; i += LANES)
        update_vector(stages, adaptive, &p, i, LANES);
    if (i < mine.end)
        update_vector(stages, adaptive, &p, i, mine.end - i);
}

/* The usual passes get loops of their own, free of tests. */
static __attribute__((noinline)) void run_stages(const update_pass *p, span mine) {
    if (p->stages == (ADAM | WITH_DECAY | WITH_CAST))
        update_as(ADAM | WITH_DECAY | WITH_CAST, true, p, mine);
    else if (p->stages == (ADAM | WITH_DECAY))
        update_as(ADAM | WITH_DECAY, true, p, mine);
    else if (p->stages == (ADAM | WITH_CAST))
        update_as(ADAM | WITH_CAST, true, p, mine);
    else if (p->stages == ADAM)
        update_as(ADAM, true, p, mine);
    else
        update_as(p->stages, p->rule.adaptive, p, mine);
}

/* A dead unit's moments decay into subnormals, which cost some processors a hundred cycles each. */
void NAMED(update_span)(const update_pass *pass, span elements) {
#if defined(__x86_64__)
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    run_stages(pass, elements);
    _mm_setcsr(mode);
#else
    run_stages(pass, elements);
#endif
}

static double update_part(const job *at) {
    const kernel_problem *problem = &at->kernel->problem;
    update_pass pass = update_pass_of(problem, at->operands);
    NAMED(update_span)(&pass, span_of(problem->rows * problem->columns, 64, at->part, at->parts));
    return 0;
}

void NAMED(update)(const kernel *self, void *const *operands) {
    run_parts(self, operands, parts_for(self, self->problem.rows * self->problem.columns),
              update_part);
}
