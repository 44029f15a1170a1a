/* optimizer.c - an optimizer's settings, and its update as kernel calls in each of three forms. */
#include "model/optimizer.h"

#include "base/array.h"
#include "base/element.h"
#include "base/sized.h"
#include "model/program.h"

#include <float.h>
#include <stdio.h>

static autotune_status validate(const autotune_optimizer *o) {
    bool sgd = o->kind == AUTOTUNE_SGD;
    const struct {
        const char *name;
        double value, below;
        bool applies;
    } fields[] = {{"learning_rate", o->learning_rate, FLT_MAX, true},
                  {"momentum", o->momentum, 1, sgd},
                  {"beta1", o->beta1, 1, !sgd},
                  {"beta2", o->beta2, 1, !sgd},
                  {"epsilon", o->epsilon, 1, !sgd},
                  {"weight_decay", o->weight_decay, FLT_MAX, true},
                  {"clip_norm", o->clip_norm, FLT_MAX, true}};
    if ((unsigned)o->kind > AUTOTUNE_SGD)
        return INVALID("optimizer.kind is %d, which is no autotune_optimizer_kind", (int)o->kind);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!(fields[i].value >= 0 && fields[i].value < fields[i].below))
            return INVALID("optimizer.%s is %g; it must be 0 or more, and below %g", fields[i].name,
                           fields[i].value, fields[i].below);
        if (fields[i].value != 0 && !fields[i].applies)
            return INVALID("optimizer.%s does not apply to %s", fields[i].name,
                           sgd ? "SGD" : "Adam");
    }
    return AUTOTUNE_OK;
}

static double or_default(double given, double usual) {
    return given != 0 ? given : usual;
}

autotune_status optimizer_read(const autotune_optimizer *given, update_rule *rule,
                               double *learning_rate) {
    autotune_optimizer o;
    TRY(sized_read(&o, sizeof o, given, "autotune_optimizer"));
    TRY(validate(&o));
    bool adaptive = o.kind != AUTOTUNE_SGD;
    double beta1 = adaptive ? or_default(o.beta1, 0.9) : o.momentum;
    double beta2 = or_default(o.beta2, 0.999);
    *learning_rate = or_default(o.learning_rate, 1e-3);
    *rule = (update_rule){
        .adaptive = adaptive,
        .beta1 = (float)beta1,
        .beta2 = (float)beta2,
        .rest1 = adaptive ? (float)(1 - beta1) : 1,
        .rest2 = (float)(1 - beta2),
        .epsilon = (float)or_default(o.epsilon, 1e-8),
        .gradient_decay = o.kind == AUTOTUNE_ADAMW ? 0 : (float)o.weight_decay,
        .weight_decay = o.kind == AUTOTUNE_ADAMW ? (float)o.weight_decay : 0,
        .clip_norm = (float)o.clip_norm,
    };
    return AUTOTUNE_OK;
}

const char *optimizer_describe(const update_rule *rule, char *text, size_t size) {
    const char *adam = rule->weight_decay != 0 ? "adamw" : "adam";
    const char *sgd = rule->beta1 != 0 ? "sgd+momentum" : "sgd";
    snprintf(text, size, "%s%s", rule->adaptive ? adam : sgd, rule->clip_norm != 0 ? "+clip" : "");
    return text;
}

/* A run of elements, at the same place in each of the trainer's flat buffers. */
typedef struct range {
    size_t offset, count;
    bool is_cast; /* the step reads some of it from the cast copy */
} range;

/* Each parameter in turn, or all of them at once: the padding between them stays zero. */
static bool next_range(const autotune_model *graph, recipe how, size_t *cursor, range *next) {
    *next = (range){0, graph->weights_count, true};
    if (how.form != FORM_PER_TENSOR)
        return (*cursor)++ == 0;
    while (*cursor < graph->node_count) {
        const graph_node *node = &graph->nodes[(*cursor)++];
        *next = (range){node->offset, node_elements(node), reads_cast_copy(how, node)};
        if (node->op == GRAPH_PARAMETER)
            return true;
    }
    return false;
}

static int floats_at(program *self, home where, range at) {
    return program_add_slot(self, where, at.offset * sizeof(float));
}

static int cast_at(program *self, autotune_type type, range at) {
    return program_add_slot(self, HOME_CAST_WEIGHTS, at.offset * element_size(type));
}

static kernel_problem over_range(kernel_op op, autotune_type out_type, range at) {
    return (kernel_problem){op, AUTOTUNE_F32, out_type, .rows = 1, .columns = at.count};
}

static void emit_cast(program *self, autotune_type type, range at) {
    if (type != AUTOTUNE_F32 && at.is_cast)
        EMIT(self, over_range(KERNEL_CAST, type, at), cast_at(self, type, at),
             floats_at(self, HOME_WEIGHTS, at));
}

static void emit_stages(program *self, const update_rule *rule, autotune_type type, range at,
                        unsigned stages) {
    kernel_problem update = over_range(KERNEL_UPDATE, stages & WITH_CAST ? type : AUTOTUNE_F32, at);
    update.flags = stages;
    update.rule = *rule;
    EMIT(self, update, floats_at(self, HOME_WEIGHTS, at), floats_at(self, HOME_GRADIENTS, at),
         program_add_slot(self, HOME_CONTROL, 0), floats_at(self, HOME_FIRST_MOMENTS, at),
         floats_at(self, HOME_SECOND_MOMENTS, at), cast_at(self, type, at));
}

static void emit_range(program *self, const update_rule *rule, recipe how, range at) {
    autotune_type type = how.precision->type;
    unsigned stages = update_stages(rule);
    if (how.form == FORM_FUSED) {
        emit_stages(self, rule, type, at, stages | (type == AUTOTUNE_F32 ? 0U : WITH_CAST));
        return;
    }
    if (how.form == FORM_PER_TENSOR)
        emit_stages(self, rule, type, at, stages);
    for (unsigned stage = 1; how.form == FORM_FOREACH && stage <= stages; stage *= 2)
        if (stages & stage)
            emit_stages(self, rule, type, at, stage);
    emit_cast(self, type, at);
}

/* The weights that no product takes on, and the gaps between, are updated at the end. */
static void update_early(program *self, const autotune_model *graph, const update_rule *rule,
                         recipe how) {
    autotune_type type = how.precision->type;
    size_t done = 0;
    move_last_to_front(self);
    for (const graph_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        range own = {node->offset, node->op == GRAPH_PARAMETER ? node_elements(node) : 0, true};
        instruction *product =
            own.count ? take_gradient_product(self, node, own.offset * element_size(type)) : NULL;
        if (!product)
            continue;
        size_t place = (size_t)(product - self->instructions);
        emit_range(self, rule, how, own);
        if (self->out_of_memory)
            return;
        product = &self->instructions[place];
        const instruction *update = &self->instructions[--self->instruction_count];
        product->problem.flags |= WITH_UPDATE;
        product->problem.rule = *rule;
        for (size_t i = 0; UPDATE_OPERANDS + i < MOST_OPERANDS; i++)
            product->operands[UPDATE_OPERANDS + i] = i == 1 ? NO_SLOT : update->operands[i];
        if (done < own.offset)
            emit_range(self, rule, how, (range){done, own.offset - done, true});
        done = own.offset + own.count;
    }
    if (done < graph->weights_count)
        emit_range(self, rule, how, (range){done, graph->weights_count - done, true});
}

void lower_update(program *self, const autotune_model *graph, const update_rule *rule, recipe how) {
    unsigned scaled = how.precision->flags & WITH_LOSS_SCALE;
    int control = program_add_slot(self, HOME_CONTROL, 0);
    bool is_early = can_update_early(self, rule, how);
    range at;
    for (size_t cursor = 0;
         (scaled || rule->clip_norm != 0) && next_range(graph, how, &cursor, &at);) {
        kernel_problem squares = over_range(KERNEL_SUM_SQUARES, AUTOTUNE_F32, at);
        squares.flags = scaled;
        EMIT(self, squares, control, floats_at(self, HOME_GRADIENTS, at));
    }
    kernel_problem advance = {KERNEL_ADVANCE, AUTOTUNE_F32, AUTOTUNE_F32, .flags = scaled,
                              .rule = *rule};
    EMIT(self, advance, control);
    if (is_early && !self->out_of_memory)
        update_early(self, graph, rule, how);
    for (size_t cursor = 0; !is_early && next_range(graph, how, &cursor, &at);)
        emit_range(self, rule, how, at);
}

void lower_recast(program *self, const autotune_model *graph, autotune_type type) {
    emit_cast(self, type, (range){0, graph->weights_count, true});
}
