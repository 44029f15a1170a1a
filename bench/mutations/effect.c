#include "bench/mutations/effect.h"

#include "bench/mutations/trainer.h"

#include <math.h>
#include <stdlib.h>

enum { STEPS = 16 };

static trainer *trained(arithmetic path, uint64_t seed, int steps) {
    trainer *self = trainer_new((setting){.seed = seed});
    trainer_switch(self, path);
    for (int i = 0; i < steps; i++)
        trainer_train(self);
    return self;
}

/* The keys' bias changes nothing, and Adam's steps on its noise would swell what rounding does. */
static double distance(const trainer *a, const trainer *b) {
    double squares = 0;
    for (size_t p = 0; p < PARAMETERS; p++)
        for (size_t i = 0; i < a->parameters[p].count; i++)
            if (p != MIX + 1 || i / WIDTH != 1)
                squares += pow(a->parameters[p].value[i] - b->parameters[p].value[i], 2);
    return sqrt(squares);
}

double effect_of(arithmetic path, uint64_t seed) {
    trainer *start = trained((arithmetic){0}, seed, 0);
    trainer *plain = trained((arithmetic){0}, seed, STEPS);
    trainer *other = trained(path, seed, STEPS);
    double share = distance(other, plain) / distance(start, plain);
    free(start);
    free(plain);
    free(other);
    return share;
}
