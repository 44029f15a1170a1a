/* lexer.h - the tokens of an expression. */
#ifndef SEARCH_LEXER_H
#define SEARCH_LEXER_H

#include "search/value.h"

typedef struct token {
    enum { TOKEN_END, TOKEN_NUMBER, TOKEN_STRING, TOKEN_WORD, TOKEN_SYMBOL } kind;
    const char *start;
    size_t length; /* a string's includes its quotes */
    value number;
} token;

/* Reads the first token at or after `text`. On failure `next->start` is still set. */
autotune_status lexer_read(const char *text, token *next);

/* Whether the token is this word or symbol. */
bool token_is(const token *self, const char *spelling);

#endif
