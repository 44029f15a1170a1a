/* tokens.h - one file as a run of tokens: 16-bit ones, with llm.c's header or with none as nanoGPT
 * writes them; or any text, with a token a byte. */
#ifndef FORMATS_TOKENS_H
#define FORMATS_TOKENS_H

#include <autotune.h>

typedef struct token_file {
    size_t count;
    char *text;    /* or: */
    void *mapping; /* of the whole file, since data sets may be larger than memory */
    size_t mapped_size, header_size;
} token_file;

/* Fails unless every token is below `vocabulary`. Free the file in any case. */
autotune_status token_file_read(token_file *self, const char *path, size_t vocabulary);
void token_file_free(token_file *self);

void token_file_fetch(const token_file *self, size_t first, size_t count, int32_t *tokens);

#endif
