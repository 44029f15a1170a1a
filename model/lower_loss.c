/* lower_loss.c - the loss, and the layer that makes its logits if they come a chunk at a time. */
#include "model/lowering.h"

#include "base/array.h"
#include "base/element.h"

static size_t rows_of_loss(const autotune_model *graph, size_t samples) {
    const graph_node *logits = graph_logits(graph);
    return samples * node_elements(logits) / node_columns(logits);
}

bool can_chunk_loss(const autotune_model *graph, size_t samples, size_t rows) {
    const graph_node *logits = graph_logits(graph);
    return rows && rows < rows_of_loss(graph, samples) && logits->op == GRAPH_LINEAR &&
           !graph->nodes[logits->inputs[0]].is_image;
}

static kernel_problem loss_problem(const lowering *l, kernel_op op, size_t rows) {
    size_t columns = node_columns(graph_logits(l->graph));
    size_t all = rows_of_loss(l->graph, l->samples);
    kernel_problem problem = {op,   l->type, l->type,
                              rows, columns, columns == l->graph->classes ? 0 : l->graph->classes};
    problem.all_rows = rows < all ? all : 0;
    problem.flags = op == KERNEL_CROSS_ENTROPY ? 0 : l->how.precision->flags & WITH_LOSS_SCALE;
    return problem;
}

static int emit_loss(lowering *l, size_t rows, int logits, int labels) {
    return EMIT(l->out, loss_problem(l, KERNEL_CROSS_ENTROPY, rows), NO_SLOT, logits, labels);
}

static int emit_gradient(lowering *l, size_t rows, int logits, int labels) {
    return EMIT(l->out, loss_problem(l, KERNEL_CROSS_ENTROPY_BACKWARD, rows), NO_SLOT, logits,
                labels, NO_SLOT, l->control);
}

/* Each chunk goes forward and back before the next, with its rows of x standing for the whole. */
static int emit_chunks(lowering *l) {
    const graph_node *layer = l->chunked;
    const graph_node *x = source(l, layer, 0);
    node_slots *of_x = slots_of(l, x);
    size_t all = rows_of_loss(l->graph, l->samples);
    size_t row_size = source(l, layer, 1)->shape[1] * element_size(l->type);
    kernel_problem add = {KERNEL_ADD, AUTOTUNE_F32, AUTOTUNE_F32, 1, 1, .flags = 0};
    int whole = of_x->value;
    int gradient = x->trained ? program_add_temporary(l->out, all * row_size) : NO_SLOT;
    int total = NO_SLOT;
    for (size_t first = 0; first < all && !l->out->out_of_memory; first += l->how.loss_chunk) {
        size_t rows = size_min(l->how.loss_chunk, all - first);
        int labels = program_add_slot(l->out, HOME_LABELS, first * sizeof(int32_t));
        of_x->value = program_add_temporary(l->out, 0);
        of_x->gradient = NO_SLOT;
        program_nest_slot(l->out, of_x->value, whole, first * row_size);
        int logits = emit_linear(l, layer, rows, false);
        int loss = emit_loss(l, rows, logits, labels);
        emit_linear_backward(l, layer, rows, false, emit_gradient(l, rows, logits, labels));
        if (x->trained)
            program_nest_slot(l->out, of_x->gradient, gradient, first * row_size);
        total = total == NO_SLOT ? loss : EMIT(l->out, add, NO_SLOT, total, loss);
    }
    of_x->value = whole;
    of_x->gradient = gradient;
    return total;
}

int loss_forward(lowering *l, const graph_node *node) {
    if (l->chunked)
        return emit_chunks(l);
    return emit_loss(l, rows_of_loss(l->graph, l->samples),
                     value_as(l, source(l, node, 0), node->is_image), l->labels);
}

void loss_backward(lowering *l, const graph_node *node, int gradient) {
    (void)gradient; /* it is 1, or the loss scale */
    const graph_node *logits = source(l, node, 0);
    if (!l->chunked)
        accumulate(l, logits,
                   emit_gradient(l, rows_of_loss(l->graph, l->samples),
                                 value_as(l, logits, node->is_image), l->labels),
                   node->is_image);
}
