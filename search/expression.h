/* expression.h - constraints, in the syntax and with the meaning of Python's expressions. */
#ifndef SEARCH_EXPRESSION_H
#define SEARCH_EXPRESSION_H

#include "search/value.h"

enum { EXPRESSION_LONGEST = 65536, EXPRESSION_DEEPEST = 200, NO_NODE = -1 };

typedef enum node_kind {
    NODE_CONSTANT,
    NODE_NAME,
    NODE_BINARY,
    NODE_COMPARE, /* a chain: each later child has the operator that leads to it */
    NODE_NOT,
    NODE_AND,
    NODE_OR,
    NODE_CHOOSE, /* child 0 if child 1 else child 2 */
    NODE_LIST,
    NODE_MIN,
    NODE_MAX,
    NODE_ABS,
    NODE_INT
} node_kind;

typedef struct expression_node {
    node_kind kind;
    operation op, leading_op;
    value constant;
    char *text; /* a name, or the contents of a string */
    int knob;   /* of a name; set by whoever binds the expression to a space */
    int first_child, next_sibling;
    int column, height;
} expression_node;

typedef struct expression {
    char *source;
    expression_node *nodes;
    size_t node_count;
    int root;
} expression;

/* Errors start with the column. Free the expression in either case. */
autotune_status expression_parse(expression *self, const char *source);
void expression_free(expression *self);

/* `knobs` holds a value for each node's `knob`. */
autotune_status expression_evaluate(const expression *self, const value *knobs, value *result);
autotune_status expression_holds(const expression *self, const value *knobs, bool *holds);

#endif
