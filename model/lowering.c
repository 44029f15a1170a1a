#include "model/lowering.h"

kernel_problem over(const lowering *l, kernel_op op, const graph_node *like) {
    bool parameter = like->op == GRAPH_PARAMETER;
    autotune_type type = parameter ? AUTOTUNE_F32 : l->type;
    size_t columns = like->is_image ? like->shape[0] : node_columns(like);
    size_t count = (parameter ? 1 : l->samples) * node_elements(like);
    return parameter ? (kernel_problem){op, type, type, 1, count, .flags = 0}
                     : (kernel_problem){op, type, type, count / columns, columns, .flags = 0};
}

/* Channels that do not fill whole blocks stay apart, as a first layer's three do. */
image_shape image_of(const lowering *l, const graph_node *node, bool as_image) {
    unsigned channels = (unsigned)node->shape[0];
    if (node->rank != 3 || node->shape[1] * node->shape[2] == 1)
        return (image_shape){channels, 1, 1, channels};
    image_shape shape = {channels, (unsigned)node->shape[1], (unsigned)node->shape[2], 1};
    if (as_image && l->how.layout == LAYOUT_NHWC)
        shape.block = channels;
    if (as_image && l->how.layout == LAYOUT_BLOCKED && channels % l->how.channel_block == 0)
        shape.block = l->how.channel_block;
    return shape;
}

int reorder(lowering *l, int slot_index, image_shape from, unsigned block) {
    if (from.block == block)
        return slot_index;
    image_geometry image = {(unsigned)l->samples, from, from};
    image.y.block = block;
    return EMIT(l->out, image_problem(KERNEL_REORDER, l->type, image), NO_SLOT, slot_index);
}

int value_as(lowering *l, const graph_node *node, bool as_image) {
    if (!node)
        return NO_SLOT;
    node_slots *own = slots_of(l, node);
    if (as_image == node->is_image || node->name)
        return own->value;
    if (own->reordered == NO_SLOT)
        own->reordered = reorder(l, own->value, image_of(l, node, node->is_image),
                                 image_of(l, node, as_image).block);
    return own->reordered;
}

int master_copy(const lowering *l, const graph_node *node) {
    if (!node)
        return NO_SLOT;
    return program_add_slot(l->out, node->op == GRAPH_STATISTIC ? HOME_STATISTICS : HOME_WEIGHTS,
                            node->offset * sizeof(float));
}

void accumulate(lowering *l, const graph_node *node, int gradient, bool as_image) {
    int *total = &slots_of(l, node)->gradient;
    if (!node->trained)
        return;
    if (as_image != node->is_image && !node->name)
        gradient = reorder(l, gradient, image_of(l, node, as_image),
                           image_of(l, node, node->is_image).block);
    *total = *total == NO_SLOT ? gradient
                               : EMIT(l->out, over(l, KERNEL_ADD, node), NO_SLOT, *total, gradient);
}

/* Biases stay fp32 unless the back end's products want them in their own type. */
bool reads_cast_copy(recipe how, const graph_node *parameter) {
    return how.precision->type != AUTOTUNE_F32 &&
           (parameter->rank > 1 || how.optional_flags & WITH_NARROW_BIAS);
}

static kernel_problem product(const lowering *l, size_t rows, size_t columns, size_t depth,
                              unsigned flags) {
    return (kernel_problem){
        KERNEL_MATMUL, l->type, flags & WITH_A_TRANSPOSED ? AUTOTUNE_F32 : l->type, rows,
        columns,       depth,   flags | (l->how.precision->flags & ROUNDING_FLAGS)};
}

int emit_linear(lowering *l, const graph_node *node, size_t rows, bool as_image) {
    const graph_node *weight = source(l, node, 1);
    kernel_problem problem =
        product(l, rows, weight->shape[0], weight->shape[1], WITH_B_TRANSPOSED);
    const graph_node *bias = source(l, node, 2);
    if (bias)
        problem.flags |= WITH_BIAS | (reads_cast_copy(l->how, bias) ? WITH_NARROW_BIAS : 0U);
    int x = value_as(l, source(l, node, 0), as_image);
    return EMIT(l->out, problem, NO_SLOT, x, value_as(l, weight, false), value_as(l, bias, false));
}

void emit_linear_backward(lowering *l, const graph_node *node, size_t rows, bool as_image,
                          int gradient) {
    const graph_node *x = source(l, node, 0);
    const graph_node *weight = source(l, node, 1);
    size_t out = weight->shape[0];
    size_t in = weight->shape[1];
    kernel_problem sum = {KERNEL_COLUMN_SUM, l->type, l->type, rows, out, .flags = 0};
    if (source(l, node, 2))
        accumulate(l, source(l, node, 2), EMIT(l->out, sum, NO_SLOT, gradient), false);
    accumulate(l, weight,
               EMIT(l->out, product(l, out, in, rows, WITH_A_TRANSPOSED), NO_SLOT, gradient,
                    value_as(l, x, as_image)),
               false);
    if (x->trained)
        accumulate(l, x,
                   EMIT(l->out, product(l, rows, in, out, 0), NO_SLOT, gradient,
                        value_as(l, weight, false)),
                   as_image);
}
