/* deaths.h - a search's claim and guard, and what it makes of earlier processes' deaths. */
#ifndef TUNER_DEATHS_H
#define TUNER_DEATHS_H

#include "tuner/cache/claim.h"
#include "tuner/plan/plan.h"
#include "tuner/request.h"

/* Start from {0}. */
typedef struct vigil {
    claim claim;
    int notebook;   /* the supervisor's, or -1; while the guard is armed */
    json_t *deaths; /* of earlier processes, in this search */
} vigil;

/* Waits for any other process that is on the same search. `cache` is its path, or NULL. */
claim_outcome vigil_claim(vigil *self, request *asked, const char *cache, const char *key);

/* Reads `deaths`, and arms the runner's guard. */
void vigil_begin(vigil *self, runner *run, guard *enclosing, const json_t *entry,
                 const char *identity);
void vigil_end(vigil *self, guard *armed, bool finished, bool ruined);

/* Whether a configuration has ended a process for good. If so, the last error says how. */
bool deaths_include(const vigil *self, const json_t *config);
/* Adds a trial for each configuration that a process died in. */
autotune_status deaths_add_trials(const vigil *self, plan *to);
bool deaths_are_too_many(const vigil *self);

#endif
