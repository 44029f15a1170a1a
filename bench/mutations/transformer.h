/* transformer.h - one block between an embedding and a classifier, and its gradients. */
#ifndef BENCH_MUTATIONS_TRANSFORMER_H
#define BENCH_MUTATIONS_TRANSFORMER_H

#include "bench/mutations/layers.h"

/* Each layer's bias follows it. */
enum { EMBEDDING, POSITIONS, NORM1, MIX = 4, PROJECT = 6, NORM2 = 8, UP = 10, DOWN = 12 };
enum { CLASSIFY = 14, PARAMETERS = 16 };

typedef struct parameter_form {
    const char *name;
    size_t rows, columns;
} parameter_form;

extern const parameter_form parameter_forms[PARAMETERS];

void transformer_initialize(parameter *all, uint64_t seed);

/* Writes the gradients of one step's micro-batches, and returns their loss. */
float transformer_gradients(arithmetic by, parameter *all, uint64_t seed, uint64_t step);

#endif
