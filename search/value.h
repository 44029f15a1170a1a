/* value.h - the values of constraint expressions, and Python's operators on them. */
#ifndef SEARCH_VALUE_H
#define SEARCH_VALUE_H

#include <autotune.h>
#include <stdbool.h>

/* Booleans are the integers 0 and 1, as in Python. */
typedef struct value {
    enum { VALUE_INTEGER, VALUE_REAL, VALUE_TEXT } kind;
    int64_t integer;
    double real;
    const char *text; /* borrowed */
} value;

typedef enum operation {
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_BIT_AND,
    OP_BIT_OR,
    OP_BIT_XOR,
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_IN, /* here, for a substring; the evaluator handles lists */
    OP_NOT_IN
} operation;

/* A knob's value is a number, True or False if it reads as one, and otherwise text. */
value value_of_knob(const char *text);
value value_of_integer(int64_t integer);
bool value_is_true(value operand);

/* Fails where Python would raise, and where an integer outgrows 64 bits. */
autotune_status value_operate(operation op, value left, value right, value *result);

#endif
