/* rules.h - which differences rounding can explain. docs/check.md gives the reason for each rule.
 */
#ifndef TUNER_RULES_H
#define TUNER_RULES_H

#include "tuner/calibration.h"

typedef enum rule {
    /* These two need no calibration, and no accident of rounding excuses them. */
    RULE_FINITE,
    RULE_TOLERANCE,
    RULE_ZERO_RUN,
    RULE_NORM,
    RULE_DISTANCE,
    RULE_ELEMENT,
    RULE_OUTLIER,
    RULE_UPDATE, /* about all state together; filed under the checkpoint's last buffer */
    RULES
} rule;

#define RULE_BIT(which) (1U << (which))
#define STRICT_RULES (RULE_BIT(RULE_FINITE) | RULE_BIT(RULE_TOLERANCE))
#define ALL_RULES (RULE_BIT(RULES) - 1)

/* One run before its judges. Cases are numbered as the reference's expectations are. */
typedef struct hearing {
    const reference *truth;
    const calibration *calibrations; /* one for each level */
    const difference *differences;
    level knob;          /* the precision that the configuration declares */
    level coarsest_type; /* among the compared buffers */
    int lenient;         /* 1 to judge as if everything were one level coarser */
} hearing;

/* The level whose probes a case is held to. It and LEVEL_FP32 must be calibrated for any rule
 * that is not strict. */
level rules_level(const hearing *h, size_t index);

/* Which of the `wanted` rules a case breaks, as a mask. */
unsigned rules_broken(const hearing *h, size_t index, unsigned wanted);

/* Whether a rule that two runs both broke was broken at the same element, where that matters. */
bool rules_same_place(const hearing *first, const hearing *second, size_t index, rule which);

/* Sets the last error to the reason why a case breaks a rule. */
void rules_explain(const hearing *h, size_t index, rule which);

/* The first-step output whose limit is so wide that zeros nearly pass, or NULL. */
const char *rules_weakest(const hearing *h, double *relative_limit);

#endif
