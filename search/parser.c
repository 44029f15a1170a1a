/* parser.c - text to an expression tree, by precedence climbing. */
#include "search/expression.h"

#include "base/array.h"
#include "base/error.h"
#include "search/lexer.h"

#include <stdlib.h>
#include <string.h>

typedef enum precedence {
    BINDS_CHOOSE,
    BINDS_OR,
    BINDS_AND,
    BINDS_NOT,
    BINDS_COMPARE,
    BINDS_BIT_OR,
    BINDS_BIT_XOR,
    BINDS_BIT_AND,
    BINDS_SHIFT,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_SIGN,
    BINDS_POWER
} precedence;

typedef struct infix {
    const char *spelling;
    precedence binds;
    node_kind kind;
    operation op;
} infix;

static const infix infixes[] = {
    {"if", BINDS_CHOOSE, NODE_CHOOSE, OP_ADD},
    {"or", BINDS_OR, NODE_OR, OP_ADD},
    {"and", BINDS_AND, NODE_AND, OP_ADD},
    {"==", BINDS_COMPARE, NODE_COMPARE, OP_EQUAL},
    {"!=", BINDS_COMPARE, NODE_COMPARE, OP_NOT_EQUAL},
    {"<", BINDS_COMPARE, NODE_COMPARE, OP_LESS},
    {"<=", BINDS_COMPARE, NODE_COMPARE, OP_LESS_EQUAL},
    {">", BINDS_COMPARE, NODE_COMPARE, OP_GREATER},
    {">=", BINDS_COMPARE, NODE_COMPARE, OP_GREATER_EQUAL},
    {"in", BINDS_COMPARE, NODE_COMPARE, OP_IN},
    {"not", BINDS_COMPARE, NODE_COMPARE, OP_NOT_IN},
    {"|", BINDS_BIT_OR, NODE_BINARY, OP_BIT_OR},
    {"^", BINDS_BIT_XOR, NODE_BINARY, OP_BIT_XOR},
    {"&", BINDS_BIT_AND, NODE_BINARY, OP_BIT_AND},
    {"<<", BINDS_SHIFT, NODE_BINARY, OP_SHIFT_LEFT},
    {">>", BINDS_SHIFT, NODE_BINARY, OP_SHIFT_RIGHT},
    {"+", BINDS_SUM, NODE_BINARY, OP_ADD},
    {"-", BINDS_SUM, NODE_BINARY, OP_SUBTRACT},
    {"*", BINDS_PRODUCT, NODE_BINARY, OP_MULTIPLY},
    {"/", BINDS_PRODUCT, NODE_BINARY, OP_DIVIDE},
    {"//", BINDS_PRODUCT, NODE_BINARY, OP_FLOOR_DIVIDE},
    {"%", BINDS_PRODUCT, NODE_BINARY, OP_MODULO},
    {"**", BINDS_POWER, NODE_BINARY, OP_POWER},
};

typedef struct parser {
    expression *tree;
    token next;
    int depth;
} parser;

static autotune_status parse(parser *p, precedence least, int *result);

static autotune_status advance(parser *p) {
    return lexer_read(p->next.start + p->next.length, &p->next);
}

static autotune_status expected(const parser *p, const char *what) {
    if (p->next.kind == TOKEN_END)
        return INVALID("expected %s, but the expression ends", what);
    return INVALID("expected %s, found '%.*s'", what, (int)size_min(p->next.length, 40),
                   p->next.start);
}

static autotune_status skip(parser *p, const char *spelling) {
    return token_is(&p->next, spelling) ? advance(p) : expected(p, spelling);
}

static int column(const parser *p) {
    return (int)(p->next.start - p->tree->source) + 1;
}

static autotune_status add_node(parser *p, node_kind kind, int *index) {
    expression_node *node = ARRAY_PUSH(p->tree->nodes, p->tree->node_count);
    if (!node)
        return OUT_OF_MEMORY("an expression");
    *node = (expression_node){
        .kind = kind, .first_child = NO_NODE, .next_sibling = NO_NODE, .column = column(p)};
    *index = (int)p->tree->node_count - 1;
    return AUTOTUNE_OK;
}

static autotune_status add_constant(parser *p, value constant, int *index) {
    TRY(add_node(p, NODE_CONSTANT, index));
    p->tree->nodes[*index].constant = constant;
    return AUTOTUNE_OK;
}

static autotune_status too_deep(void) {
    return INVALID("the expression nests more than %d deep", EXPRESSION_DEEPEST);
}

static autotune_status attach(parser *p, int parent, int child) {
    expression_node *nodes = p->tree->nodes;
    int *link = &nodes[parent].first_child;
    while (*link != NO_NODE)
        link = &nodes[*link].next_sibling;
    *link = child;
    if (nodes[parent].height <= nodes[child].height)
        nodes[parent].height = nodes[child].height + 1;
    return nodes[parent].height > EXPRESSION_DEEPEST ? too_deep() : AUTOTUNE_OK;
}

static autotune_status parse_child(parser *p, precedence least, int parent) {
    int child = NO_NODE;
    TRY(parse(p, least, &child));
    return attach(p, parent, child);
}

/* The items after an opening bracket. `commas` tells (x) from (x,). */
static autotune_status parse_items(parser *p, const char *closer, int parent, int *items,
                                   int *commas) {
    TRY(advance(p));
    for (*items = *commas = 0; !token_is(&p->next, closer) && *items == *commas; ++*items) {
        TRY(parse_child(p, BINDS_CHOOSE, parent));
        if (token_is(&p->next, ",")) {
            ++*commas;
            TRY(advance(p));
        }
    }
    return skip(p, closer);
}

static autotune_status parse_brackets(parser *p, int *result) {
    bool round = token_is(&p->next, "(");
    const char *closer = token_is(&p->next, "[") ? "]" : "}";
    int items = 0;
    int commas = 0;
    TRY(add_node(p, NODE_LIST, result));
    TRY(parse_items(p, round ? ")" : closer, *result, &items, &commas));
    if (round && items == 1 && commas == 0)
        *result = p->tree->nodes[*result].first_child;
    return AUTOTUNE_OK;
}

static autotune_status parse_call(parser *p, const token *name, int call) {
    static const char *const functions[] = {"min", "max", "abs", "int"};
    size_t f = 0;
    while (f < COUNT_OF(functions) && !token_is(name, functions[f]))
        f++;
    if (f == COUNT_OF(functions)) {
        p->next = *name;
        return expected(p, "one of the functions min, max, abs and int");
    }
    node_kind kind = (node_kind)(NODE_MIN + f);
    p->tree->nodes[call].kind = kind;
    int items = 0;
    int commas = 0;
    TRY(parse_items(p, ")", call, &items, &commas));
    if (kind >= NODE_ABS ? items == 1 : items >= 2)
        return AUTOTUNE_OK;
    p->next = *name;
    return INVALID("%s() takes %s", functions[f],
                   kind >= NODE_ABS ? "one argument" : "two or more arguments");
}

static autotune_status parse_word(parser *p, int *result) {
    static const char *const keywords[] = {"and", "or", "not", "in", "if", "else", "is"};
    token word = p->next;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (token_is(&word, keywords[i]))
            return expected(p, "a value");
    if (token_is(&word, "True") || token_is(&word, "False")) {
        TRY(add_constant(p, value_of_integer(token_is(&word, "True")), result));
        return advance(p);
    }
    TRY(add_node(p, NODE_NAME, result));
    TRY(advance(p));
    if (token_is(&p->next, "("))
        return parse_call(p, &word, *result);
    p->tree->nodes[*result].text = strndup(word.start, word.length);
    return p->tree->nodes[*result].text ? AUTOTUNE_OK : OUT_OF_MEMORY("an expression");
}

static autotune_status parse_string(parser *p, int *result) {
    TRY(add_node(p, NODE_CONSTANT, result));
    char *text = calloc(p->next.length, 1);
    if (!text)
        return OUT_OF_MEMORY("an expression");
    p->tree->nodes[*result].text = text;
    p->tree->nodes[*result].constant = (value){.kind = VALUE_TEXT, .text = text};
    for (size_t i = 1; i + 1 < p->next.length; i++) {
        i += p->next.start[i] == '\\';
        *text++ = p->next.start[i];
    }
    return advance(p);
}

/* +x, -x and ~x are 0 + x, 0 - x and -1 ^ x. */
static autotune_status parse_sign(parser *p, int *result) {
    bool invert = token_is(&p->next, "~");
    operation op = token_is(&p->next, "-") ? OP_SUBTRACT : OP_ADD;
    int left = NO_NODE;
    TRY(add_constant(p, value_of_integer(invert ? -1 : 0), &left));
    TRY(add_node(p, NODE_BINARY, result));
    p->tree->nodes[*result].op = invert ? OP_BIT_XOR : op;
    TRY(attach(p, *result, left));
    TRY(advance(p));
    return parse_child(p, BINDS_SIGN, *result);
}

static autotune_status parse_operand(parser *p, precedence least, int *result) {
    const token *next = &p->next;
    if (token_is(next, "not") && least <= BINDS_NOT) {
        TRY(add_node(p, NODE_NOT, result));
        TRY(advance(p));
        return parse_child(p, BINDS_NOT, *result);
    }
    if (token_is(next, "+") || token_is(next, "-") || token_is(next, "~"))
        return parse_sign(p, result);
    if (token_is(next, "(") || token_is(next, "[") || token_is(next, "{"))
        return parse_brackets(p, result);
    if (next->kind == TOKEN_WORD)
        return parse_word(p, result);
    if (next->kind == TOKEN_STRING)
        return parse_string(p, result);
    if (next->kind != TOKEN_NUMBER)
        return expected(p, "a value");
    TRY(add_constant(p, next->number, result));
    return advance(p);
}

static const infix *next_infix(const parser *p) {
    for (size_t i = 0; i < COUNT_OF(infixes); i++)
        if (token_is(&p->next, infixes[i].spelling))
            return &infixes[i];
    return NULL;
}

/* Comparisons, `and` and `or` each gather a whole run of operands under one node. */
static autotune_status parse_run(parser *p, const infix *first, int parent) {
    for (const infix *in = first; in && in->kind == first->kind; in = next_infix(p)) {
        int child = NO_NODE;
        TRY(advance(p));
        if (in->op == OP_NOT_IN)
            TRY(skip(p, "in"));
        TRY(parse(p, in->binds + 1, &child));
        p->tree->nodes[child].leading_op = in->op;
        TRY(attach(p, parent, child));
    }
    return AUTOTUNE_OK;
}

static autotune_status parse_right_side(parser *p, const infix *in, int parent) {
    if (in->kind != NODE_BINARY && in->kind != NODE_CHOOSE)
        return parse_run(p, in, parent);
    TRY(advance(p));
    TRY(parse_child(p, in->op == OP_POWER ? BINDS_SIGN : in->binds + 1, parent));
    if (in->kind == NODE_BINARY)
        return AUTOTUNE_OK;
    TRY(skip(p, "else"));
    return parse_child(p, BINDS_CHOOSE, parent);
}

static autotune_status parse(parser *p, precedence least, int *result) {
    if (++p->depth > EXPRESSION_DEEPEST)
        return too_deep();
    TRY(parse_operand(p, least, result));
    for (const infix *in = next_infix(p); in && in->binds >= least; in = next_infix(p)) {
        int left = *result;
        TRY(add_node(p, in->kind, result));
        p->tree->nodes[*result].op = in->op;
        TRY(attach(p, *result, left));
        TRY(parse_right_side(p, in, *result));
    }
    p->depth--;
    return AUTOTUNE_OK;
}

static autotune_status parse_whole(parser *p) {
    TRY(advance(p));
    TRY(parse(p, BINDS_CHOOSE, &p->tree->root));
    return p->next.kind == TOKEN_END ? AUTOTUNE_OK : expected(p, "an operator");
}

autotune_status expression_parse(expression *self, const char *source) {
    *self = (expression){0};
    if (strlen(source) > EXPRESSION_LONGEST)
        return INVALID("longer than %d characters", EXPRESSION_LONGEST);
    self->source = strdup(source);
    if (!self->source)
        return OUT_OF_MEMORY("an expression");
    parser p = {.tree = self, .next = {.start = self->source}};
    autotune_status status = parse_whole(&p);
    return status == AUTOTUNE_OK ? status : FAIL_WITHIN(status, "column %d", column(&p));
}

void expression_free(expression *self) {
    for (size_t i = 0; i < self->node_count; i++)
        free(self->nodes[i].text);
    free(self->nodes);
    free(self->source);
    *self = (expression){0};
}
