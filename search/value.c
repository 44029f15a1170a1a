#include "search/value.h"

#include "base/error.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

#define TOO_LARGE() INVALID("a number is too large")

value value_of_integer(int64_t integer) {
    return (value){.kind = VALUE_INTEGER, .integer = integer, .real = (double)integer};
}

value value_of_knob(const char *text) {
    int64_t integer = 0;
    double real = 0;
    if (text_to_integer(text, &integer))
        return value_of_integer(integer);
    if (text_to_real(text, &real))
        return (value){.kind = VALUE_REAL, .real = real};
    if (strcmp(text, "True") == 0 || strcmp(text, "False") == 0)
        return value_of_integer(text[0] == 'T');
    return (value){.kind = VALUE_TEXT, .text = text};
}

bool value_is_true(value operand) {
    return operand.kind == VALUE_TEXT ? operand.text[0] != '\0' : operand.real != 0;
}

static autotune_status compare(operation op, value left, value right, value *result) {
    int order = 1; /* text never equals a number */
    if (left.kind == VALUE_TEXT && right.kind == VALUE_TEXT)
        order = strcmp(left.text, right.text);
    else if (left.kind == VALUE_INTEGER && right.kind == VALUE_INTEGER)
        order = (left.integer > right.integer) - (left.integer < right.integer);
    else if (left.kind != VALUE_TEXT && right.kind != VALUE_TEXT)
        order = (left.real > right.real) - (left.real < right.real);
    else if (op != OP_EQUAL && op != OP_NOT_EQUAL)
        return INVALID("cannot order the text '%s' and a number",
                       left.kind == VALUE_TEXT ? left.text : right.text);
    const bool answers[] = {order == 0, order != 0, order<0, order <= 0, order> 0, order >= 0};
    *result = value_of_integer(answers[op - OP_EQUAL]);
    return AUTOTUNE_OK;
}

static bool integer_power(int64_t base, int64_t exponent, int64_t *result) {
    *result = 1;
    for (; exponent; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result))
            return false;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base))
            return false;
    }
    return true;
}

static bool integer_floor_divide(int64_t a, int64_t b, int64_t *result) {
    if (b == -1)
        return !__builtin_sub_overflow((int64_t)0, a, result);
    *result = a / b - (a % b != 0 && (a < 0) != (b < 0));
    return true;
}

/* False on overflow. */
static bool on_integers(operation op, int64_t a, int64_t b, int64_t *result) {
    switch (op) {
    case OP_ADD:
        return !__builtin_add_overflow(a, b, result);
    case OP_SUBTRACT:
        return !__builtin_sub_overflow(a, b, result);
    case OP_MULTIPLY:
        return !__builtin_mul_overflow(a, b, result);
    case OP_FLOOR_DIVIDE:
        return integer_floor_divide(a, b, result);
    case OP_MODULO:
        *result = b == -1 ? 0 : a % b;
        *result += *result != 0 && (*result < 0) != (b < 0) ? b : 0;
        return true;
    case OP_POWER:
        return integer_power(a, b, result);
    case OP_SHIFT_LEFT:
        return integer_power(2, a ? b : 0, result) && !__builtin_mul_overflow(a, *result, result);
    case OP_SHIFT_RIGHT:
        *result = a >> (b < 63 ? b : 63);
        return true;
    case OP_BIT_AND:
        *result = a & b;
        return true;
    case OP_BIT_OR:
        *result = a | b;
        return true;
    default:
        *result = a ^ b;
        return true;
    }
}

static double real_modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double on_reals(operation op, double a, double b) {
    switch (op) {
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_DIVIDE:
        return a / b;
    case OP_FLOOR_DIVIDE:
        return round((a - real_modulo(a, b)) / b);
    case OP_MODULO:
        return real_modulo(a, b);
    default:
        return pow(a, b);
    }
}

static autotune_status calculate(operation op, value left, value right, value *result) {
    if (left.kind == VALUE_TEXT || right.kind == VALUE_TEXT)
        return INVALID("cannot do arithmetic on the text '%s'",
                       left.kind == VALUE_TEXT ? left.text : right.text);
    bool whole = left.kind == VALUE_INTEGER && right.kind == VALUE_INTEGER;
    if (op >= OP_DIVIDE && op <= OP_MODULO && right.real == 0)
        return INVALID("division by zero");
    if (op >= OP_SHIFT_LEFT && !whole)
        return INVALID("bit operations need integers");
    if ((op == OP_SHIFT_LEFT || op == OP_SHIFT_RIGHT) && right.integer < 0)
        return INVALID("negative shift count");
    if (whole && op != OP_DIVIDE && !(op == OP_POWER && right.integer < 0)) {
        int64_t integer = 0;
        if (!on_integers(op, left.integer, right.integer, &integer))
            return TOO_LARGE();
        *result = value_of_integer(integer);
        return AUTOTUNE_OK;
    }
    *result = (value){.kind = VALUE_REAL, .real = on_reals(op, left.real, right.real)};
    return isfinite(result->real) ? AUTOTUNE_OK : INVALID("a result is not a finite number");
}

autotune_status value_operate(operation op, value left, value right, value *result) {
    if (op < OP_EQUAL)
        return calculate(op, left, right, result);
    if (op < OP_IN)
        return compare(op, left, right, result);
    if (left.kind != VALUE_TEXT || right.kind != VALUE_TEXT)
        return INVALID("'in' needs a list on its right, or text on both sides");
    *result = value_of_integer((strstr(right.text, left.text) != NULL) == (op == OP_IN));
    return AUTOTUNE_OK;
}
