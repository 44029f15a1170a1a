/* number.h - numbers as programs print them: 1.5e-3, 12,345.6, 0,25, nan and -inf. */
#ifndef COMMAND_NUMBER_H
#define COMMAND_NUMBER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct number {
    double value;
    double last_place; /* what a unit of its last digit is worth */
    int digits;        /* that are significant */
    /* As in 1,012, which is read as a thousand and twelve; and in 0,987 or 12,5. */
    bool has_doubtful_comma, has_decimal_comma;
} number;

/* Reads the number that starts at `text`, up to `end` at most. Returns its length, or 0. */
size_t number_read(const char *text, const char *end, number *found);

#endif
