/* network.h - a small two-layer classifier with its own kernels, and faults to plant in it.
 *
 * Knobs: `precision` (fp32, or bf16 by rounding), `order` (forward or reverse summation), and
 * `fault`. Faulty steps are the cheapest on the fake clock. */
#ifndef TESTS_NETWORK_H
#define TESTS_NETWORK_H

#include <autotune.h>
#include <stdbool.h>

typedef struct network_shape {
    size_t batch, inputs, hidden;
    bool relu; /* or tanh */
    bool adam; /* or SGD */
    uint64_t seed;
    int warm_up; /* steps over which the rate rises from zero */
} network_shape;

typedef struct network network;

network *network_new(network_shape shape);
void network_free(network *self);

/* All but its space. */
autotune_workload network_workload(network *self);

/* Of all its state. */
uint64_t network_fingerprint(const network *self);

#endif
