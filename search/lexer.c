#include "search/lexer.h"

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_word_character(char c) {
    bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (unsigned char)c >= 0x80;
    return letter || is_digit(c) || c == '_';
}

static bool convert_number(const char *digits, value *number) {
    static const char prefixes[] = "xXoObB";
    static const int bases[] = {16, 8, 2};
    const char *prefix = digits[0] == '0' && digits[1] ? strchr(prefixes, digits[1]) : NULL;
    if (!prefix) {
        *number = value_of_knob(digits);
        bool overflowed = number->kind == VALUE_REAL && !strpbrk(digits, ".eE");
        return number->kind != VALUE_TEXT && !overflowed;
    }
    char *end = NULL;
    errno = 0;
    *number = value_of_integer(strtoll(digits + 2, &end, bases[(prefix - prefixes) / 2]));
    return end != digits + 2 && !*end && errno == 0;
}

static autotune_status read_number(token *next) {
    const char *text = next->start;
    bool hexadecimal = text[0] == '0' && (text[1] == 'x' || text[1] == 'X');
    char digits[64];
    size_t used = 0;
    for (;; next->length++) {
        char c = text[next->length];
        bool exponent_sign =
            (c == '+' || c == '-') && !hexadecimal && strchr("eE", text[next->length - 1]);
        if (!is_word_character(c) && c != '.' && !exponent_sign)
            break;
        if (used + 1 == sizeof digits)
            return INVALID("the number is too long");
        if (c != '_')
            digits[used++] = c;
    }
    digits[used] = '\0';
    next->kind = TOKEN_NUMBER;
    if (!convert_number(digits, &next->number))
        return INVALID("'%.*s' is not a 64-bit number", (int)next->length, text);
    return AUTOTUNE_OK;
}

static autotune_status read_string(token *next) {
    const char *text = next->start;
    size_t i = 1;
    for (; text[i] != text[0]; i++) {
        if (!text[i])
            return INVALID("the quote is never closed");
        if (text[i] == '\\' && (!text[++i] || !strchr("\\'\"", text[i])))
            return INVALID("only a quote or a backslash may follow a backslash");
    }
    next->kind = TOKEN_STRING;
    next->length = i + 1;
    return AUTOTUNE_OK;
}

static autotune_status read_symbol(token *next) {
    static const char *const pairs[] = {"**", "//", "<<", ">>", "<=", ">=", "==", "!=", NULL};
    const char pair[] = {next->start[0], next->start[1], '\0'};
    next->kind = TOKEN_SYMBOL;
    next->length = text_index(pairs, pair) >= 0 ? 2 : 1;
    if (strcmp(pair, "&&") == 0 || strcmp(pair, "||") == 0)
        return INVALID("write '%s' for '%s'", pair[0] == '&' ? "and" : "or", pair);
    if (next->length == 2 || strchr("+-*/%&|^~<>()[]{},", pair[0]))
        return AUTOTUNE_OK;
    if (pair[0] == '=' || pair[0] == '!')
        return INVALID("write '%s' for '%c'", pair[0] == '=' ? "==" : "not", pair[0]);
    return INVALID("unexpected '%c'", pair[0]);
}

autotune_status lexer_read(const char *text, token *next) {
    text += strspn(text, " \t\r\n");
    while (*text == '#') {
        text += strcspn(text, "\n");
        text += strspn(text, " \t\r\n");
    }
    *next = (token){.kind = TOKEN_END, .start = text};
    if (!*text)
        return AUTOTUNE_OK;
    if (is_digit(text[0]) || (text[0] == '.' && is_digit(text[1])))
        return read_number(next);
    if (*text == '\'' || *text == '"')
        return read_string(next);
    if (!is_word_character(*text))
        return read_symbol(next);
    next->kind = TOKEN_WORD;
    while (is_word_character(text[next->length]))
        next->length++;
    return AUTOTUNE_OK;
}

bool token_is(const token *self, const char *spelling) {
    return (self->kind == TOKEN_WORD || self->kind == TOKEN_SYMBOL) &&
           strlen(spelling) == self->length && strncmp(self->start, spelling, self->length) == 0;
}
