/* autotune/strategy.h - the search alone, for a caller that runs and times its own trials: ask for
 * a configuration, measure it, tell the cost. Nothing is checked or cached. docs/search.md is the
 * guide. A strategy is for one thread at a time. */
#ifndef AUTOTUNE_STRATEGY_H
#define AUTOTUNE_STRATEGY_H

#include <autotune.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct autotune_strategy autotune_strategy;

typedef struct autotune_strategy_options {
    size_t size;
    /* "auto" by default; or "exhaustive", "random", "local", "genetic" or "surrogate". */
    const char *name;
    uint64_t seed;   /* the same seed and costs give the same configurations */
    uint64_t trials; /* how many to hand out; by default, until more are unlikely to pay */
    const char *pin; /* "knob=value" pins and "knob!=value" bans */
} autotune_strategy_options;

/* Copies the space. `options` may be NULL. Fails if no configuration meets the constraints. */
AUTOTUNE_API autotune_status autotune_strategy_new(const autotune_space *space,
                                                   const autotune_strategy_options *options,
                                                   autotune_strategy **strategy);
AUTOTUNE_API void autotune_strategy_free(autotune_strategy *strategy);

/* Before the first ask: what a configuration, written "knob=value,knob=value", cost somewhere else.
 * Costs are compared only within one `source`, such as another GPU. Priors order the trials, and
 * are never an answer. A knob that is left out, or has a value that this space lacks, is taken at
 * its first value; a knob that this space lacks is ignored. */
AUTOTUNE_API autotune_status autotune_strategy_prior(autotune_strategy *strategy,
                                                     const char *source, const char *config,
                                                     double cost);

/* A configuration that has not been handed out, the baseline first; or NULL when the search is
 * over. It lives as long as the strategy. Several may be out at once. */
AUTOTUNE_API autotune_status autotune_strategy_ask(autotune_strategy *strategy,
                                                   const autotune_config **config);

/* The cost of a configuration from autotune_strategy_ask(): above 0 and lower is better, or
 * INFINITY if it failed. Telling again replaces the cost. */
AUTOTUNE_API autotune_status autotune_strategy_tell(autotune_strategy *strategy,
                                                    const autotune_config *config, double cost);

/* The cheapest configuration told so far, or NULL if none has worked. */
AUTOTUNE_API const autotune_config *autotune_strategy_best(const autotune_strategy *strategy);

#ifdef __cplusplus
}
#endif

#endif
