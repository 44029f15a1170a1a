/* order.h - what the planner asks of a runner, and what it is told. */
#ifndef TUNER_PLAN_ORDER_H
#define TUNER_PLAN_ORDER_H

#include "tuner/plan/ledger.h"

typedef enum order_kind {
    ORDER_STOP,
    ORDER_NARROW,  /* spend up to `seconds` on the space's choices, and then open the proposals */
    ORDER_PREPARE, /* the waiting trials come next */
    ORDER_UNTRACE, /* change to a timer that does not trace */
    ORDER_TIME_PARTS, /* step a trial with the parts of `config`, compiled in `seconds` */
    ORDER_STEP,       /* run `steps` of a trial */
    ORDER_CHECK       /* compare a trial with the baseline; for the baseline, keep its first step */
} order_kind;

/* The runner writes every step that it runs to the ledger. */
typedef struct order {
    order_kind kind;
    size_t trial;
    purpose why;
    size_t steps;
    bool continues; /* the last block; otherwise a new one starts from the saved state */
    size_t checkpoint;
    int probes;
    double seconds;
    bool is_essential; /* so the budget does not stop it */
    const json_t *config;
} order;

typedef struct order_outcome {
    trial_status status; /* TRIAL_OK, or what became of the trial */
    const char *reason;  /* for that, or for a doubt */
    /* Of a check. */
    int checked_steps; /* 0 if the baseline itself cannot be followed that far */
    bool needed_probes;
    bool is_excused;        /* it broke a rule, and not again from another state */
    bool shows_strength;    /* it is a check that could lift a doubt */
    bool is_doubted;        /* and the checks so far would pass a wrong result too */
    bool is_unrepeatable;   /* the baseline differs from itself, so nothing can be checked */
    double idle_seconds;    /* on copying and comparing, for each time that the step was run */
    const double *parts_ms; /* of ORDER_TIME_PARTS, until the next order */
} order_outcome;

#endif
