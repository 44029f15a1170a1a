#include "bench/support/traffic.h"

#include "base/element.h"

static size_t bytes_between_stages(const kernel_problem *p, const operand_shape *shapes) {
    if (p->op == KERNEL_ATTENTION_BACKWARD)
        return p->rows * p->layer.heads * p->layer.length * element_size(p->type) *
               (p->flags & WITH_CAUSAL ? 1 : 2);
    if (p->op == KERNEL_BATCH_NORM)
        return p->flags & (WITH_RUNNING | WITH_DEFERRED) ? 0 : operand_size(&shapes[NORM_X]);
    if (p->op != KERNEL_BATCH_NORM_BACKWARD || p->flags & WITH_FOLDED)
        return 0;
    bool kept_serves = p->flags & WITH_KEPT && (p->flags & WITH_MASK || !(p->flags & WITH_ADDEND) ||
                                                p->type == AUTOTUNE_F32);
    size_t makings = operand_size(&shapes[NORM_DY]) + operand_size(&shapes[NORM_BACKWARD_ADDEND]) +
                     operand_size(&shapes[NORM_BACKWARD_Y]);
    return operand_size(&shapes[NORM_BACKWARD_X]) +
           (kept_serves ? operand_size(&shapes[NORM_KEPT]) : makings);
}

double traffic_bytes(const kernel_problem *problem) {
    operand_shape shapes[MOST_OPERANDS];
    problem_operands(problem, shapes);
    size_t bytes = bytes_between_stages(problem, shapes);
    for (size_t i = 0; i < MOST_OPERANDS; i++)
        bytes += operand_size(&shapes[i]) * (shapes[i].read + shapes[i].written);
    return (double)bytes;
}

json_t *traffic_of_step(const program *step) {
    double flop = 0;
    double bytes = 0;
    for (size_t n = 0; n < step->instruction_count; n++) {
        flop += problem_flops(&step->instructions[n].problem);
        bytes += traffic_bytes(&step->instructions[n].problem);
    }
    return json_pack("{sI sf sf}", "ops", (json_int_t)step->instruction_count, "flop", flop,
                     "bytes", bytes);
}
