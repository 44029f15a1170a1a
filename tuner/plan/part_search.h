/* part_search.h - searches all the parts of one configuration side by side. In each round every
 * part takes a value, and one step gives a sample for each. */
#ifndef TUNER_PLAN_PART_SEARCH_H
#define TUNER_PLAN_PART_SEARCH_H

#include "tuner/plan/part_times.h"

typedef struct part_search {
    const autotune_space *space;
    part_model model;
    int *start, *point; /* the configuration that it began with, and the latest round's */
    part_times times;
} part_search;

/* `start` is a valid configuration. `winners` is as for the model. Close it in any case. */
autotune_status part_search_open(part_search *self, const autotune_space *space,
                                 const json_t *start, const json_t *winners);
void part_search_close(part_search *self);

/* Sets `point`. If it no longer `explores`, the leaders race. Not `is_wanted`: all is settled. */
autotune_status part_search_next(part_search *self, bool explores, bool *is_wanted);
/* As a workload's `time_parts` gives them. */
void part_search_tell(part_search *self, const double *ms);

/* Leaves the best values in `point`, and lists for each part that was timed its `knob`, `value`,
 * `ms`, and the `first_ms` of its first choice. */
autotune_status part_search_conclude(part_search *self, json_t **findings);

#endif
