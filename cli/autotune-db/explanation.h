/* explanation.h - why an entry's winner won, worked out from its trials. docs/autotune-db.md
 * describes the JSON. */
#ifndef CLI_EXPLANATION_H
#define CLI_EXPLANATION_H

#include "cli/cache.h"

/* Whether it passed its check and has a time. */
bool is_timed(const json_t *trial);

/* Gives each entry `contributions` and `step_parts`. With `keep_trials`, its `trials` become the
 * list in place of the count. */
autotune_status explain_entries(const cache_view *cache, json_t *entries, bool keep_trials);

/* contributions.c: gives an entry `contributions`, one for each knob that the winner changed. */
autotune_status explain_knobs(json_t *entry, const json_t *trials, const json_t *findings);
const char *describe_basis(const json_t *contribution);
/* Why the contributions should not be read closely, or NULL. */
const char *doubt_about_contributions(const json_t *entry);
/* What is left of the entry's speedup once all of those are divided out. */
double unexplained_speedup(const json_t *entry);

/* live_run.c: gives an entry `live`, if its trials hold a live run. */
autotune_status explain_live_run(json_t *entry, const json_t *trials);
const char *describe_event(const json_t *entry, const json_t *event, char *text, size_t size);

/* parts_gain.c: for each of the winner's parts that was timed, the finding; NULL without memory. */
json_t *winning_parts(const json_t *entry, const json_t *trials);
/* Against its first value. */
double part_saving_ms(const json_t *finding);
/* Gives an entry that has its contributions `over_switches`, if it has parts and every switch on
 * was timed. */
autotune_status explain_parts_gain(json_t *entry, const json_t *trials);

/* step_parts.c: gives an entry `step_parts`. */
autotune_status explain_step(json_t *entry, const json_t *trials, const json_t *findings);

#endif
