/* evaluate.c - the value of an expression tree. */
#include "search/expression.h"

#include "base/error.h"

#include <math.h>

typedef struct scope {
    const expression_node *nodes;
    const value *knobs;
} scope;

static autotune_status evaluate(const scope *s, int index, value *result);

static autotune_status placed(const expression_node *node, autotune_status status) {
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "column %d", node->column);
}

static autotune_status list_contains(const scope *s, int list, value wanted, value *found) {
    *found = value_of_integer(0);
    int i = s->nodes[list].first_child;
    for (; i != NO_NODE && !found->integer; i = s->nodes[i].next_sibling) {
        value item;
        TRY(evaluate(s, i, &item));
        TRY(value_operate(OP_EQUAL, wanted, item, found));
    }
    return AUTOTUNE_OK;
}

static autotune_status evaluate_chain(const scope *s, const expression_node *node, value left,
                                      value *result) {
    *result = value_of_integer(1);
    int i = s->nodes[node->first_child].next_sibling;
    for (; i != NO_NODE && result->integer; i = s->nodes[i].next_sibling) {
        const expression_node *operand = &s->nodes[i];
        operation op = operand->leading_op;
        if (op >= OP_IN && operand->kind == NODE_LIST && operand->next_sibling == NO_NODE) {
            TRY(list_contains(s, i, left, result));
            *result = value_of_integer(result->integer == (op == OP_IN));
            break;
        }
        value right;
        TRY(evaluate(s, i, &right));
        TRY(placed(node, value_operate(op, left, right, result)));
        left = right;
    }
    return AUTOTUNE_OK;
}

/* `result` starts as the first argument. */
static autotune_status evaluate_extreme(const scope *s, const expression_node *node,
                                        value *result) {
    operation beats = node->kind == NODE_MIN ? OP_LESS : OP_GREATER;
    for (int i = s->nodes[node->first_child].next_sibling; i != NO_NODE;
         i = s->nodes[i].next_sibling) {
        value item;
        value better;
        TRY(evaluate(s, i, &item));
        TRY(placed(node, value_operate(beats, item, *result, &better)));
        if (better.integer)
            *result = item;
    }
    return AUTOTUNE_OK;
}

static autotune_status truncate_value(value *number) {
    if (number->kind == VALUE_TEXT || fabs(number->real) >= 0x1p63)
        return INVALID("int() needs a number that fits 64 bits");
    if (number->kind == VALUE_REAL)
        *number = value_of_integer((int64_t)number->real);
    return AUTOTUNE_OK;
}

/* Finishes a node whose first child's value is in `result`. */
static autotune_status evaluate_rest(const scope *s, const expression_node *node, value *result) {
    int next = s->nodes[node->first_child].next_sibling;
    value right;
    switch (node->kind) {
    case NODE_BINARY:
        TRY(evaluate(s, next, &right));
        return placed(node, value_operate(node->op, *result, right, result));
    case NODE_COMPARE:
        return evaluate_chain(s, node, *result, result);
    case NODE_NOT:
        *result = value_of_integer(!value_is_true(*result));
        return AUTOTUNE_OK;
    case NODE_AND:
    case NODE_OR:
        for (; next != NO_NODE && value_is_true(*result) == (node->kind == NODE_AND);
             next = s->nodes[next].next_sibling)
            TRY(evaluate(s, next, result));
        return AUTOTUNE_OK;
    case NODE_ABS:
        return placed(node, value_operate(result->real < 0 ? OP_SUBTRACT : OP_ADD,
                                          value_of_integer(0), *result, result));
    case NODE_INT:
        return placed(node, truncate_value(result));
    default:
        return evaluate_extreme(s, node, result);
    }
}

static autotune_status evaluate(const scope *s, int index, value *result) {
    const expression_node *node = &s->nodes[index];
    *result = node->kind == NODE_NAME ? s->knobs[node->knob] : node->constant;
    if (node->kind == NODE_NAME || node->kind == NODE_CONSTANT)
        return AUTOTUNE_OK;
    if (node->kind == NODE_LIST)
        return placed(node, INVALID("a list may only follow 'in'"));
    if (node->kind == NODE_CHOOSE) {
        int condition = s->nodes[node->first_child].next_sibling;
        TRY(evaluate(s, condition, result));
        int taken = value_is_true(*result) ? node->first_child : s->nodes[condition].next_sibling;
        return evaluate(s, taken, result);
    }
    TRY(evaluate(s, node->first_child, result));
    return evaluate_rest(s, node, result);
}

autotune_status expression_evaluate(const expression *self, const value *knobs, value *result) {
    return evaluate(&(scope){self->nodes, knobs}, self->root, result);
}

autotune_status expression_holds(const expression *self, const value *knobs, bool *holds) {
    value result;
    TRY(expression_evaluate(self, knobs, &result));
    *holds = value_is_true(result);
    return AUTOTUNE_OK;
}
