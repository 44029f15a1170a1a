#include "command/number.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NUMBER = 400 }; /* the largest double, by %f */

typedef struct scanner {
    const char *at, *end;
    char plain[LONGEST_NUMBER + 1]; /* as strtod() takes it */
    size_t length;
    int digits;
} scanner;

static size_t digits_at(const scanner *self, const char *at) {
    size_t count = 0;
    while (at + count < self->end && isdigit((unsigned char)at[count]))
        count++;
    return count;
}

static bool is_at(const scanner *self, const char *at, const char *set) {
    return at < self->end && *at && strchr(set, *at);
}

static void take(scanner *self, size_t count) {
    memcpy(self->plain + self->length, self->at, count);
    self->length += count;
    self->at += count;
}

static size_t take_digits(scanner *self) {
    size_t count = digits_at(self, self->at);
    for (size_t i = 0; i < count; i++)
        self->digits += self->digits || self->at[i] != '0';
    take(self, count);
    return count;
}

static size_t take_whole_part(scanner *self) {
    size_t count = take_digits(self);
    while (count <= 3 && self->digits && is_at(self, self->at, ",_'") &&
           digits_at(self, self->at + 1) == 3) {
        self->at++;
        take_digits(self);
    }
    return count;
}

/* A comma is a decimal one only between two runs of digits that stand alone. */
static size_t take_fraction(scanner *self, bool has_whole_part) {
    size_t count = digits_at(self, self->at + 1);
    const char *after = self->at + 1 + count;
    bool is_a_list = is_at(self, after, ".,") && digits_at(self, after + 1);
    if (!count || !is_at(self, self->at, has_whole_part && !is_a_list ? ".," : "."))
        return 0;
    self->at++;
    self->plain[self->length++] = '.';
    return take_digits(self);
}

static double take_exponent(scanner *self) {
    size_t sign = is_at(self, self->at + 1, "+-");
    size_t count = digits_at(self, self->at + 1 + sign);
    if (!count || !is_at(self, self->at, "eE"))
        return 0;
    size_t start = self->length + 1;
    take(self, 1 + sign + count);
    return strtod(self->plain + start, NULL);
}

static bool take_word(scanner *self, const char *word) {
    size_t length = strlen(word);
    if (self->at + length > self->end || strncasecmp(self->at, word, length) != 0 ||
        isalpha((unsigned char)self->at[length]))
        return false;
    take(self, length);
    return true;
}

size_t number_read(const char *text, const char *end, number *found) {
    scanner scan = {text, end - text > LONGEST_NUMBER ? text + LONGEST_NUMBER : end};
    double place = 0;
    bool is_doubtful = false;
    bool is_decimal = false;
    take(&scan, is_at(&scan, text, "+-"));
    if (!take_word(&scan, "nan") && !take_word(&scan, "inf") && !take_word(&scan, "infinity")) {
        const char *start = scan.at;
        size_t whole = take_whole_part(&scan);
        const char *point = scan.at;
        size_t decimals = take_fraction(&scan, whole > 0);
        is_doubtful = !decimals && point == start + whole + 4 && start[whole] == ',';
        is_decimal = decimals && *point == ',';
        if (whole + decimals == 0)
            return 0;
        place = take_exponent(&scan) - (double)decimals;
    }
    *found =
        (number){strtod(scan.plain, NULL), pow(10, place), scan.digits, is_doubtful, is_decimal};
    return (size_t)(scan.at - text);
}
