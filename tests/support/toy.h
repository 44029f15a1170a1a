/* toy.h - the least trainer that can be tuned, with planted costs. It fails its test if the
 * library calls it in an order that the contract rules out. */
#ifndef TESTS_TOY_H
#define TESTS_TOY_H

#include "base/random.h"
#include "tests/support/sandbox.h"

#include <stdbool.h>

enum { TOY_WIDTH = 100 };

typedef struct toy_state {
    float weights[TOY_WIDTH];
    uint64_t steps;
} toy_state;

typedef struct toy {
    toy_state state;
    float gradient[TOY_WIDTH];
    int a, b, c, use_amp; /* the knobs; 0 if absent */
    int applies, steps;
    bool apply_failed;
    random_stream noise;

    /* All optional. */
    double (*cost_ms)(struct toy *self); /* 10 - a - 4 * use_amp by default */
    int (*on_apply)(struct toy *self);
    int (*on_step)(struct toy *self); /* between the gradient and the update */
    void (*on_buffers)(struct toy *self, autotune_buffers *list);

    autotune_space *space;
    autotune_workload work;
    autotune_options options;
} toy;

/* The one toy of a test, with knob `a` unless `values` is NULL. */
toy *toy_start(const char *values);

/* Also asserts that the state comes back bit for bit. */
autotune_status toy_try(toy *self, json_t **result);
/* The same, and asserts that it succeeds. */
json_t *toy_search(toy *self);

#endif
