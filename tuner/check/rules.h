/* rules.h - which differences rounding can explain. docs/check.md gives the reason for each rule.
 */
#ifndef TUNER_CHECK_RULES_H
#define TUNER_CHECK_RULES_H

#include "tuner/check/calibration.h"

typedef enum rule {
    /* These two need no calibration, and no accident of rounding excuses them. */
    RULE_FINITE,
    RULE_TOLERANCE,
    RULE_ZERO_RUN,
    RULE_NORM,
    RULE_DISTANCE,
    RULE_DECAY,
    RULE_ELEMENT,
    RULE_OUTLIER,
    RULE_UPDATE, /* about all state together; filed under the last row */
    RULES
} rule;

#define RULE_BIT(which) (1U << (which))
#define STRICT_RULES (RULE_BIT(RULE_FINITE) | RULE_BIT(RULE_TOLERANCE))
#define ALL_RULES (RULE_BIT(RULES) - 1)

/* A result, and all that the rules hold it to. */
typedef struct judgement {
    size_t width;
    const expectation *expected;
    const difference *differences;
    /* One for each level. A level without probes takes a finer one's, or has its floors alone. */
    const calibration *calibrations;
    const spread *first_probes; /* of fp32 from the saved state, or NULL: they show what is noise */
    level declared;             /* by the configuration or the baseline */
    int lenient;                /* 1 to judge as if everything were one level coarser */
    int lead;                   /* steps of the candidate alone, to the shared state */
    int steps;                  /* that ran from the shared state */
    /* From rules_prepare(). */
    level coarsest_type;
    double typical_output; /* their rms; scalars such as the loss have a scale of their own */
} judgement;

void rules_prepare(judgement *of);

/* The level whose probes a row is held to. */
level rules_level(const judgement *of, size_t row);

/* The share of its norm by which a row may be off at a level, whatever the probes show. */
double rules_distance_floor(level precision);

/* Whether an output is so much smaller than the others that their rounding could account for it. */
bool rules_is_negligible(const judgement *of, size_t row);

/* Which of the `wanted` rules a row breaks, as a mask. */
unsigned rules_broken(const judgement *of, size_t row, unsigned wanted);

/* Whether a rule that two results both broke was broken at the same element, where that matters. */
bool rules_same_place(const judgement *first, const judgement *second, size_t row, rule which);

/* Sets the last error to the reason why a row breaks a rule. */
void rules_explain(const judgement *of, size_t row, rule which);

#endif
