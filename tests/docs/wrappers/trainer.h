/* trainer.h - the reader's trainer, as the manual imagines it. */
#ifndef TESTS_DOCS_TRAINER_H
#define TESTS_DOCS_TRAINER_H

#include "expect.h"

enum { WEIGHTS = 64 };

typedef struct trainer_state {
    float weights[WEIGHTS], gradient[WEIGHTS];
    size_t count;
    int block, steps;
} trainer_state;

static inline int set_precision(trainer_state *t, const char *precision) {
    (void)t;
    return precision == NULL;
}

static inline int train_step(trainer_state *t) {
    for (size_t i = 0; i < t->count; i++) {
        t->gradient[i] = t->weights[i] - (float)(i + 1);
        t->weights[i] -= 0.01F * t->gradient[i];
    }
    t->steps++;
    return 0;
}

static inline void expect_tuned(const trainer_state *t) {
    EXPECT(t->steps == 0 && t->weights[0] == 0);
    EXPECT(system("autotune-db inspect --json | grep -q config") == 0);
}

#endif
